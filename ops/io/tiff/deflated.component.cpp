#include "ops/io/tiff/deflated.hpp"

#include <algorithm>

#include "backends/host_loops.hpp"
#include "core/error.hpp"
#include "ops/io/byte_order.hpp"
#include "ops/io/deflate.hpp"

namespace foveal::tiff {
namespace {

void inflate(File& file, Index piece, std::span<std::uint8_t> rows, Index row_bytes) {
  const auto size = static_cast<std::uint64_t>(file.bytes().size());
  const std::uint64_t start = std::min(TIFFGetStrileOffset(file.get(), piece), size);
  const auto bytes = static_cast<Index>(std::min(TIFFGetStrileByteCount(file.get(), piece), size - start));
  const Buffer buffer = Context::of(Backend::serial).allocate(bytes);
  auto* const stream = static_cast<std::uint8_t*>(buffer.get());
  file.bytes().seek(static_cast<Index>(start));
  file.bytes().read(stream, bytes);
  if (file.tag<std::uint16_t>(TIFFTAG_FILLORDER, FILLORDER_MSB2LSB) == FILLORDER_LSB2MSB)
    TIFFReverseBits(stream, bytes);
  Inflater inflater({stream, stream + bytes});
  inflater.read(rows.data(), std::ssize(rows));
  // A last strip may be padded to the height of the others.
  inflater.finish(std::min<Index>(file.tag<std::uint32_t>(TIFFTAG_ROWSPERSTRIP, 0), 1 << 16) * row_bytes);
}

template <class T>
void add_up(std::uint8_t* row, Index bytes, Index channels) {
  T* const values = reinterpret_cast<T*>(row);
  const Index count = bytes / Index{sizeof(T)};
  for (Index channel = 0; channel < channels; ++channel) {
    T sum = 0;
#pragma GCC unroll 4
    for (Index i = channel; i < count; i += channels) values[i] = sum += values[i];
  }
}

void undo_predictor(const File& file, std::span<std::uint8_t> rows, Index row_bytes) {
  const auto predictor = file.tag<std::uint16_t>(TIFFTAG_PREDICTOR, PREDICTOR_NONE);
  const int bits = file.tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE, 1);
  const bool is_whole = bits % 8 == 0;
  const int width = is_whole ? bits / 8 : 1;
  if (TIFFIsByteSwapped(file.get()) != 0 && predictor != PREDICTOR_FLOATINGPOINT)
    swap_bytes(rows.data(), width, std::ssize(rows) / width);
  if (predictor == PREDICTOR_NONE) return;
  if (!is_whole || (predictor != PREDICTOR_HORIZONTAL && predictor != PREDICTOR_FLOATINGPOINT))
    throw InputError("has the predictor {}, which cannot be undone for {}-bit samples", predictor, bits);

  const bool is_planar = file.tag<std::uint16_t>(TIFFTAG_PLANARCONFIG, 1) == PLANARCONFIG_SEPARATE;
  const Index channels = is_planar ? 1 : file.tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1);
  const auto add = width == 1   ? add_up<std::uint8_t>
                   : width == 2 ? add_up<std::uint16_t>
                   : width == 4 ? add_up<std::uint32_t>
                                : add_up<std::uint64_t>;
  HostScratch scratch;
  auto* const planes = scratch.take<std::uint8_t>(row_bytes);  // the most significant first
  const Index count = row_bytes / width;
  for (std::uint8_t* row = rows.data(); row != std::to_address(rows.end()); row += row_bytes) {
    if (predictor == PREDICTOR_HORIZONTAL) {
      add(row, row_bytes, channels);
    } else {
      std::copy_n(row, row_bytes, planes);
      add_up<std::uint8_t>(planes, row_bytes, channels);
      join_byte_planes(planes + row_bytes - count, -count, row, width, count);
    }
  }
}

}  // namespace

bool is_deflated(const File& file) {
  const auto compression = file.tag<std::uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE);
  return compression == COMPRESSION_ADOBE_DEFLATE || compression == COMPRESSION_DEFLATE;
}

void read_deflated(File& file, Index piece, std::span<std::uint8_t> rows, Index row_bytes, bool strict) {
  try {
    inflate(file, piece, rows, row_bytes);
  } catch (const InputError& error) {
    if (strict)
      throw InputError("the TIFF is damaged in {} {}: {}", TIFFIsTiled(file.get()) != 0 ? "tile" : "strip",
                       piece + 1, error.what());
  }
  undo_predictor(file, rows, row_bytes);
}

}  // namespace foveal::tiff
