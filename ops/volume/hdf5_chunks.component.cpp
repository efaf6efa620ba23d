#include "ops/volume/hdf5_chunks.hpp"

#include <cstring>

#include "ops/io/byte_order.hpp"
#include "ops/io/deflate.hpp"
#include "ops/io/lone_file.hpp"

namespace foveal::hdf5 {
namespace {

#if H5_VERS_MAJOR >= 2
constexpr auto read_chunk = H5Dread_chunk1;
#else
constexpr auto read_chunk = H5Dread_chunk;
#endif

bool has_filter(hid_t creation, int number, H5Z_filter_t filter, int width) {
  std::size_t count = 1;
  unsigned first = 0;
  return H5Pget_filter2(creation, number, nullptr, &count, &first, 0, nullptr, nullptr) == filter &&
         (filter != H5Z_FILTER_SHUFFLE || std::cmp_equal(first, width));
}

}  // namespace

std::optional<DeflatedChunks> DeflatedChunks::read(hid_t dataset, const Tensor& values, Index file_bytes) {
  const Id creation(H5Dget_create_plist(dataset));
  const int filters = H5Pget_nfilters(creation);
  const int width = size_of(values.dtype);
  DeflatedChunks chunks;
  chunks.is_shuffled_ = filters == 2 && has_filter(creation, 0, H5Z_FILTER_SHUFFLE, width);
  std::array<hsize_t, H5S_MAX_RANK> numbers{};
  unsigned options = 0;
  if ((filters != 1 && !chunks.is_shuffled_) ||
      !has_filter(creation, filters - 1, H5Z_FILTER_DEFLATE, width) ||
      H5Pget_chunk(creation, numbers.size(), numbers.data()) != values.rank() ||
      H5Pget_chunk_opts(creation, &options) < 0 || options != 0)
    return {};
  Index count = 1;
  double cells = 1;
  for (int axis = 0; axis < values.rank(); ++axis) {
    cells *= static_cast<double>(numbers[axis]);
    if (cells < 1 || cells > 0x1p32) return {};
    chunks.shape_.push_back(static_cast<Index>(numbers[axis]));
    count *= divide_up(values.shape[axis], chunks.shape_[axis]);
  }

  const Index room = static_cast<Index>(std::min<hsize_t>(H5Dget_storage_size(dataset), file_bytes));
  chunks.stored_ = Context::of(Backend::serial).allocate(room);
  for (Index number = 0; number < count; ++number) {
    std::ranges::copy(chunks.corner_of(number, values), numbers.begin());
    const Index start = chunks.starts_.back();
    hsize_t bytes = 0;
    std::uint32_t skipped_filters = 0;
    if (H5Dget_chunk_storage_size(dataset, numbers.data(), &bytes) < 0 || bytes == 0 ||
        std::cmp_greater(bytes, room - start) ||
        read_chunk(dataset, H5P_DEFAULT, numbers.data(), &skipped_filters,
                   static_cast<char*>(chunks.stored_.get()) + start) < 0 ||
        skipped_filters != 0)
      return {};
    chunks.starts_.push_back(start + static_cast<Index>(bytes));
  }
  return chunks;
}

void DeflatedChunks::inflate(const Tensor& values, const Context& context) const {
  const int width = size_of(values.dtype);
  const Index cells = shape_.product();
  const auto* const stored = static_cast<const std::uint8_t*>(stored_.get());
  for_each_part(context, std::ssize(starts_) - 1, values.bytes(), [&](Index begin, Index end) {
    const Buffer buffer = Context::of(Backend::serial).allocate(cells * width * (is_shuffled_ ? 2 : 1));
    auto* const chunk = static_cast<std::uint8_t*>(buffer.get());
    auto* const inflated = is_shuffled_ ? chunk + cells * width : chunk;
    for (Index number = begin; number < end; ++number) {
      Inflater inflater({stored + starts_[number], stored + starts_[number + 1]});
      inflater.read(inflated, cells * width);
      inflater.finish(0);
      if (is_shuffled_) join_byte_planes(inflated, cells, chunk, width, cells);
      put(chunk, corner_of(number, values), values);
    }
  });
}

Dims DeflatedChunks::corner_of(Index number, const Tensor& values) const {
  Dims corner = shape_;
  for (int axis = values.rank() - 1; axis >= 0; --axis) {
    const Index across = divide_up(values.shape[axis], shape_[axis]);
    corner[axis] *= number % across;
    number /= across;
  }
  return corner;
}

// A plane of the last two axes at a time. What hangs over the dataset's edge is left out.
void DeflatedChunks::put(const std::uint8_t* chunk, const Dims& corner, const Tensor& values) const {
  const int x = values.rank() - 1;
  const int y = x - 1;
  const Index width = size_of(values.dtype);
  const Index rows = std::min(shape_[y], values.shape[y] - corner[y]);
  const Index row_bytes = std::min(shape_[x], values.shape[x] - corner[x]) * width;
  const Index planes = shape_.product() / (shape_[y] * shape_[x]);
  for (Index plane = 0; plane < planes; ++plane, chunk += shape_[y] * shape_[x] * width) {
    Index offset = corner[y] * values.shape[x] + corner[x];
    bool is_within = true;
    for (Index axis = y - 1, rest = plane; axis >= 0; rest /= shape_[axis--]) {
      const Index place = corner[axis] + rest % shape_[axis];
      is_within = is_within && place < values.shape[axis];
      offset += place * values.strides[axis];
    }
    for (Index row = 0; is_within && row < rows; ++row)
      std::memcpy(values.as<char>() + (offset + row * values.shape[x]) * width,
                  chunk + row * shape_[x] * width, row_bytes);
  }
}

}  // namespace foveal::hdf5
