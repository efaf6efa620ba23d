// Rearranges pixels on the host with byte shuffles: splits, joins, swaps and reverses channels of any dtype.
#pragma once

#include "backends/host_loops.hpp"

namespace foveal {

/// Gives to[pixel * lanes + lane] = from[pixel * pixel_stride + lane * lane_stride]. It reads nothing below
/// the lowest of those elements or above the highest.
class PixelShuffle {
 public:
  PixelShuffle(HostScratch& scratch, int element_bytes, int lanes, Index pixel_stride, Index lane_stride);

  void operator()(const std::byte* from, std::byte* to, Index pixels) const;

 private:
  // The pattern repeats after as many pixels as 16 bytes hold elements. Each 16 bytes of such a period are
  // put together from a few windows of the source.
  struct Window {
    std::uint8_t picks[16];  // 0x80 where another window gives the byte
    Index offset;
  };
  struct Block {
    const Window* windows;
    int count;
  };

  template <class Count>
  void fill_block(const Window* windows, Count count, const std::byte* from, std::byte* to,
                  Index pixels) const;

  Index element_bytes_;
  int lanes_;
  Index pixel_bytes_;  // the strides, in bytes
  Index lane_bytes_;
  Index period_;
  Block* blocks_;
};

}  // namespace foveal
