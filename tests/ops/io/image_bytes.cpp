#include "tests/ops/io/image_bytes.hpp"

#include <cstdio>
#include <cstdlib>
//
#include <jpeglib.h>
#include <zlib.h>

#include "tests/support/tensors.hpp"

namespace foveal::test {
namespace {

std::string number(std::uint64_t value, int bytes, bool big_endian = true) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(value >> 8 * (big_endian ? bytes - 1 - i : i));
  return text;
}

const Bytef* bytes_of(const std::string& text) { return reinterpret_cast<const Bytef*>(text.data()); }

// Each row starts with a zero, for no filter.
std::string packed_rows(const Tensor& samples, int depth) {
  const std::vector<double> values = values_of(samples);
  const Index row_samples = samples.shape[1] * samples.shape[2];
  std::string rows;
  for (Index y = 0; y < samples.shape[0]; ++y) {
    rows += '\0';
    for (Index bit = 0; bit < row_samples * depth; ++bit) {
      if (bit % 8 == 0) rows += '\0';
      const auto value = static_cast<int>(values[y * row_samples + bit / depth]);
      rows.back() =
          static_cast<char>(rows.back() | (value >> (depth - 1 - bit % depth) & 1) << (7 - bit % 8));
    }
  }
  return rows;
}

}  // namespace

std::string jpeg_bytes(const Tensor& image, JpegKind kind) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct info{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* data = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &data, &size);
  info.image_height = image.shape[0];
  info.image_width = image.shape[1];
  info.input_components = static_cast<int>(image.shape[2]);
  info.in_color_space = std::array{JCS_GRAYSCALE, JCS_UNKNOWN, JCS_RGB, JCS_CMYK}.at(image.shape[2] - 1);
  jpeg_set_defaults(&info);
  if (kind == JpegKind::rgb) jpeg_set_colorspace(&info, JCS_RGB);
  if (kind == JpegKind::ycck) jpeg_set_colorspace(&info, JCS_YCCK);
  if (kind == JpegKind::cmyk_without_marker) info.write_Adobe_marker = FALSE;
  if (kind == JpegKind::progressive) jpeg_simple_progression(&info);
  if (kind == JpegKind::restarts) info.restart_in_rows = 1;
  jpeg_set_quality(&info, 100, TRUE);
  for (int i = 0; i < info.num_components; ++i) {
    info.comp_info[i].h_samp_factor = info.comp_info[i].v_samp_factor = 1;
  }
  jpeg_start_compress(&info, TRUE);
  for (Index y = 0; y < image.shape[0]; ++y) {
    JSAMPROW row = image.as<JSAMPLE>() + y * image.strides[0];
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(data, data + size);
  std::free(data);
  return file;
}

std::string with_app1(const std::string& jpeg, const std::string& content) {
  return jpeg.substr(0, 2) + "\xFF\xE1" + number(content.size() + 2, 2) + content + jpeg.substr(2);
}

std::string orientation_tags(int orientation, bool big_endian) {
  const auto field = [&](int value, int bytes) { return number(value, bytes, big_endian); };
  const std::string entry = field(0x112, 2) + field(3, 2) + field(1, 4) + field(orientation, 2) + field(0, 2);
  return (big_endian ? "MM" : "II") + field(42, 2) + field(8, 4) + field(1, 2) + entry + field(0, 4);
}

std::string png_chunk(const std::string& type, const std::string& content) {
  const std::string body = type + content;
  return number(content.size(), 4) + body + number(crc32(0, bytes_of(body), body.size()), 4);
}

std::string zlib_stream(const std::string& content, int level, bool as_gzip) {
  z_stream stream{};
  deflateInit2(&stream, level, Z_DEFLATED, MAX_WBITS + (as_gzip ? 16 : 0), 8, Z_DEFAULT_STRATEGY);
  std::array<Bytef, 6> text{"field"};
  gz_header header{};
  header.extra = header.name = header.comment = text.data();
  header.extra_len = text.size();
  if (as_gzip) deflateSetHeader(&stream, &header);
  std::string deflated(deflateBound(&stream, content.size()), '\0');
  stream.next_in = const_cast<Bytef*>(bytes_of(content));
  stream.avail_in = content.size();
  stream.next_out = reinterpret_cast<Bytef*>(deflated.data());
  stream.avail_out = deflated.size();
  deflate(&stream, Z_FINISH);
  deflated.resize(stream.total_out);
  deflateEnd(&stream);
  return deflated;
}

std::string png_bytes(const Tensor& samples, int depth, int color_type, const std::string& before,
                      const std::string& after) {
  const std::string header = number(samples.shape[1], 4) + number(samples.shape[0], 4) + number(depth, 1) +
                             number(color_type, 1) + number(0, 3);
  return "\x89PNG\r\n\x1a\n" + png_chunk("IHDR", header) + before +
         png_chunk("IDAT", zlib_stream(packed_rows(samples, depth), 6)) + after + png_chunk("IEND", "");
}

}  // namespace foveal::test
