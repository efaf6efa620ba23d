// Checks on the GPU that a JPEG file's Huffman codes spell just the blocks that its image has. libjpeg finds
// damage that way as it decodes, but nvJPEG gives wrong pixels without a word.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/context.hpp"

namespace foveal {

/// A canonical Huffman code, for reading 16 bits at a time.
struct HuffmanTable {
  std::int32_t limits[16];   // codes of up to n + 1 bits, followed by any others, are below limits[n]
  std::int32_t offsets[16];  // from a code of n + 1 bits to its place in `symbols`
  std::uint8_t symbols[256];

  /// `counts[n]` codes have n + 1 bits.
  static HuffmanTable from(std::span<const std::uint8_t, 16> counts,
                           std::span<const std::uint8_t, 256> symbols);
};

/// The one scan of a baseline file with three components. A unit has one block of each chroma.
struct ScanLayout {
  HuffmanTable tables[3][2];  // DC and AC
  int luma_blocks;            // in a unit
  int units;
  int restart_units;  // 0 without restart markers
};

/// A scan in device memory.
struct Scan {
  const ScanLayout* layout;
  const std::uint8_t* bytes;  // without stuffing or markers; aligned to 4, and 16 more may be read
  const int* ends;            // of its restart intervals, in bytes
  int intervals;
  Buffer owner;
};

/// `data` starts after the scan's header. Nothing unless the markers in it are its restarts, in order, and
/// then the end of the image. Any thread may call it.
std::optional<Scan> upload_scan(const ScanLayout& layout, std::span<const std::uint8_t> data,
                                Context& context);

/// Whether each is whole, in one launch on a GPU context.
std::vector<bool> check_scans(std::span<const Scan> scans, Context& context);

}  // namespace foveal
