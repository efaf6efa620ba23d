// Makes JPEG and PNG files for tests, without Foveal's encoders.
#pragma once

#include <string>

#include "core/tensor.hpp"

namespace foveal::test {

enum class JpegKind : std::uint8_t { baseline, progressive, restarts, rgb, ycck, cmyk_without_marker };

/// From u8 HWC, at quality 100 with full chroma. Four channels are inks as the file stores them.
std::string jpeg_bytes(const Tensor& image, JpegKind kind = JpegKind::baseline);

/// Adds an APP1 segment at the start.
std::string with_app1(const std::string& jpeg, const std::string& content);

/// A TIFF structure with just this tag.
std::string orientation_tags(int orientation, bool big_endian = true);

/// A gzip header has an extra field, a name and a comment.
std::string zlib_stream(const std::string& content, int level, bool as_gzip = false);

std::string png_chunk(const std::string& type, const std::string& content);

/// From HWC samples, which are packed at `depth` bits. `before` and `after` are chunks around the pixels.
std::string png_bytes(const Tensor& samples, int depth, int color_type, const std::string& before = "",
                      const std::string& after = "");

}  // namespace foveal::test
