#include "ops/io/exif.hpp"

#include <libexif/exif-data.h>

#include <memory>

namespace foveal {

int exif_orientation(std::string_view tags) {
  if (tags.empty()) return 1;
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(exif_data_new(), exif_data_unref);
  if (!data) throw std::bad_alloc();
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);  // it would add missing tags
  const std::string segment = std::string(exif_signature).append(tags);
  exif_data_load_data(data.get(), reinterpret_cast<const unsigned char*>(segment.data()),
                      static_cast<unsigned>(segment.size()));
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr) return 1;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  ExifLong value = 1;
  if (entry->format == EXIF_FORMAT_SHORT && entry->size >= 2) value = exif_get_short(entry->data, order);
  if (entry->format == EXIF_FORMAT_LONG && entry->size >= 4) value = exif_get_long(entry->data, order);
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

Tensor upright_view(Tensor stored, int orientation) {
  const auto reverse = [&](int axis) {
    stored.data =
        stored.as<std::byte>() + (stored.shape[axis] - 1) * stored.strides[axis] * size_of(stored.dtype);
    stored.strides[axis] = -stored.strides[axis];
  };
  if (reverses_rows(orientation)) reverse(0);
  if (reverses_columns(orientation)) reverse(1);
  if (orientation >= 5) {
    std::swap(stored.shape[0], stored.shape[1]);
    std::swap(stored.strides[0], stored.strides[1]);
  }
  return stored;
}

}  // namespace foveal
