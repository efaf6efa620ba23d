#include "ops/io/tiff/checksum.hpp"

#include <zlib.h>

#include <algorithm>

#include "backends/host_loops.hpp"

namespace foveal::tiff {
namespace {

template <class T>
uLong checksum_of_differences(std::span<const std::uint8_t> decoded, Index row_bytes, Index pixel_values) {
  HostScratch scratch;
  const Index count = row_bytes / Index{sizeof(T)};
  T* const differences = scratch.take<T>(count);
  uLong sum = 1;
  for (Index start = 0; start < std::ssize(decoded); start += row_bytes) {
    const T* const row = reinterpret_cast<const T*>(&decoded[start]);
    std::copy_n(row, pixel_values, differences);
    for (Index i = pixel_values; i < count; ++i)
      differences[i] = static_cast<T>(row[i] - row[i - pixel_values]);
    sum = adler32_z(sum, reinterpret_cast<const Bytef*>(differences), row_bytes);
  }
  return sum;
}

// What the stream ends with, if it was made in one of the usual ways.
uLong likely_checksum(const File& file, std::span<const std::uint8_t> decoded, Index row_bytes) {
  if (file.tag<std::uint16_t>(TIFFTAG_PREDICTOR, PREDICTOR_NONE) == PREDICTOR_HORIZONTAL) {
    const bool is_planar = file.tag<std::uint16_t>(TIFFTAG_PLANARCONFIG, 1) == PLANARCONFIG_SEPARATE;
    const Index values = is_planar ? 1 : file.tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1);
    const int bits = file.tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE, 1);
    if (bits == 8) return checksum_of_differences<std::uint8_t>(decoded, row_bytes, values);
    if (bits == 16) return checksum_of_differences<std::uint16_t>(decoded, row_bytes, values);
  }
  return adler32_z(1, decoded.data(), decoded.size());
}

// Whether the next `bytes` of `input` start with a whole stream that holds at most `most`.
bool inflates(InputFile& input, Index bytes, Index most) {
  constexpr Index block = Index{64} << 10;
  z_stream stream{};
  if (inflateInit(&stream) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> ending(&stream, inflateEnd);
  HostScratch scratch;
  auto* const in = scratch.take<Bytef>(block);
  auto* const out = scratch.take<Bytef>(block);
  int status = Z_OK;
  while (status == Z_OK && static_cast<Index>(stream.total_out) <= most) {
    if (stream.avail_in == 0) {
      stream.next_in = in;
      stream.avail_in = std::min(block, bytes - static_cast<Index>(stream.total_in));
      input.read(in, stream.avail_in);
    }
    stream.next_out = out;
    stream.avail_out = block;
    status = inflate(&stream, Z_NO_FLUSH);
  }
  return status == Z_STREAM_END;
}

}  // namespace

bool is_deflated(const File& file) {
  const auto compression = file.tag<std::uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE);
  return compression == COMPRESSION_ADOBE_DEFLATE || compression == COMPRESSION_DEFLATE;
}

bool passes_checksum(File& file, Index piece, std::span<const std::uint8_t> decoded, Index row_bytes) {
  if (!is_deflated(file)) return true;
  if (file.tag<std::uint16_t>(TIFFTAG_FILLORDER, FILLORDER_MSB2LSB) != FILLORDER_MSB2LSB) return true;
  const auto start = static_cast<Index>(TIFFGetStrileOffset(file.get(), piece));
  const auto bytes = static_cast<Index>(TIFFGetStrileByteCount(file.get(), piece));
  if (bytes < 4) return false;
  file.bytes().seek(start + bytes - 4);
  uLong stored = 0;
  for (const char byte : file.bytes().read_up_to(4)) stored = stored << 8 | static_cast<std::uint8_t>(byte);
  if (stored == likely_checksum(file, decoded, row_bytes)) return true;
  // Inflating again is several times slower. A last strip may be padded to the height of the others.
  const Index rows = file.tag<std::uint32_t>(TIFFTAG_ROWSPERSTRIP, 0);
  file.bytes().seek(start);
  return inflates(file.bytes(), bytes, std::ssize(decoded) + std::min<Index>(rows, 1 << 16) * row_bytes);
}

}  // namespace foveal::tiff
