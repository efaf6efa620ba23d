// Between JPEG or PNG bytes in memory and HWC tensors on the host.
#pragma once

#include <span>
#include <string>

#include "core/tensor.hpp"
#include "ops/io/jpeg_scan.hpp"

namespace foveal {

using Bytes = std::span<const std::uint8_t>;

inline constexpr std::array<std::string_view, 7> image_extensions{".png",  ".jpg", ".jpeg", ".jpe",
                                                                  ".jfif", ".tif", ".tiff"};
inline constexpr auto jpeg_extensions = std::span(image_extensions).subspan<1, 4>();
inline constexpr auto tiff_extensions = std::span(image_extensions).subspan<5>();

enum class ReadColor : std::uint8_t { rgb, bgr, gray, unchanged };

struct DecodeOptions {
  ReadColor color = ReadColor::rgb;
  bool exif = true;
  bool strict = true;
  Index max_pixels = Index{1} << 28;
  bool fills_16_bits = false;  // scales depths of 9 to 15 bits to the range of u16
};

/// As it is stored, not yet upright.
struct StoredImage {
  Tensor pixels;
  std::string exif{};  // the TIFF structure that holds the tags; empty if absent or not asked for
};

/// Both decode into host memory from `context`, print nothing, and throw InputError.
StoredImage decode_jpeg(Bytes file, const DecodeOptions& options, Context& context);
StoredImage decode_png(Bytes file, const DecodeOptions& options, Context& context);

/// At 1 / `reduction` of its size, rounded up: 2, 4 or 8.
StoredImage decode_reduced_jpeg(Bytes file, const DecodeOptions& options, Context& context, int reduction);

struct JpegHeader {
  Index height;
  Index width;
  Index channels;  // as decoded
  std::string exif;

  /// Where it is decoded to three channels from one baseline scan of YCbCr 4:4:4, 4:2:2 or 4:2:0.
  std::optional<ScanLayout> scan{};
  Bytes scan_data{};  // to the end of the file
};

/// Throws InputError, also for too many pixels.
JpegHeader read_jpeg_header(Bytes file, const DecodeOptions& options);

/// `image` is dense HWC and not empty: u8 with 1 or 3 channels.
std::string encode_jpeg(const Tensor& image, int quality);

/// `image` is dense HWC and not empty: u8 or u16 with 1 to 4 channels.
std::string encode_png(const Tensor& image);

}  // namespace foveal
