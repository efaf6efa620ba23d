// Encodes PNG. Every row has the filter "up": trying the others would take most of the time, and gain little.
#include "backends/host_loops.hpp"
#include "ops/io/byte_order.hpp"
#include "ops/io/codec_support.hpp"
#include "ops/io/deflate.hpp"

namespace foveal {
namespace {

std::string big_endian(std::size_t number) {
  return {static_cast<char>(number >> 24), static_cast<char>(number >> 16), static_cast<char>(number >> 8),
          static_cast<char>(number)};
}

void add_chunk(std::string& file, std::string_view type, std::string_view content) {
  file.append(big_endian(content.size())).append(type).append(content);
  file += big_endian(crc32_of(std::as_bytes(std::span(file).last(type.size() + content.size()))));
}

void filter_row(const Tensor& image, Index y, Index bytes, std::uint8_t* __restrict to) {
  constexpr std::uint8_t up = 2;
  *to++ = up;
  const std::uint8_t* row = row_of(image, y);
  if (y == 0) {
    std::copy_n(row, bytes, to);
  } else {
    for (Index i = 0; i < bytes; ++i) to[i] = static_cast<std::uint8_t>(row[i] - row[i - bytes]);
  }
  swap_bytes(to, size_of(image.dtype), bytes / size_of(image.dtype));
}

}  // namespace

std::string encode_png(const Tensor& image) {
  constexpr std::array<char, 4> color_types{0, 4, 2, 6};  // grey, grey and alpha, RGB, RGBA
  const Index height = image.shape[0];
  const auto depth = static_cast<char>(8 * size_of(image.dtype));
  std::string file = "\x89PNG\r\n\x1A\n";
  file.reserve(image.bytes());  // growing would copy, and pages that are never touched cost nothing
  add_chunk(file, "IHDR",
            big_endian(image.shape[1]) + big_endian(height) +
                std::string{depth, color_types.at(image.shape[2] - 1), 0, 0, 0});

  const Index pitch = 1 + image.bytes() / height;
  const Index block_rows = std::clamp<Index>((Index{256} << 10) / pitch, 1, height);
  HostScratch scratch;
  auto* const block = scratch.take<std::uint8_t>(block_rows * pitch);
  Deflater deflater(Wrapper::zlib, [&](std::string_view bytes) { add_chunk(file, "IDAT", bytes); });
  for (Index first = 0; first < height; first += block_rows) {
    const Index rows = std::min(block_rows, height - first);
    for (Index i = 0; i < rows; ++i) filter_row(image, first + i, pitch - 1, block + i * pitch);
    deflater.add({reinterpret_cast<const char*>(block), static_cast<std::size_t>(rows * pitch)},
                 first + rows == height);
  }
  add_chunk(file, "IEND", {});
  return file;
}

}  // namespace foveal
