// Copies runs of bytes on the host. Not for *.kokkos.cpp files.
#pragma once

#include <array>
#include <cstring>

#include "backends/portable.hpp"
#include "backends/simd.hpp"

namespace foveal {

template <Index Bytes>
HWY_INLINE void copy_block(std::byte* to, const std::byte* from) {
  if constexpr (Bytes == lane_count<std::uint8_t>) {
    const Lanes<std::uint8_t> lanes;
    simd::StoreU(simd::LoadU(lanes, reinterpret_cast<const std::uint8_t*>(from)), lanes,
                 reinterpret_cast<std::uint8_t*>(to));
  } else {
    std::memcpy(to, from, Bytes);
  }
}

/// Copies from Bytes to twice as many bytes.
template <Index Bytes>
HWY_INLINE void copy_ends(std::byte* to, const std::byte* from, Index bytes) {
  copy_block<Bytes>(to, from);
  copy_block<Bytes>(to + bytes - Bytes, from + bytes - Bytes);
}

/// For at most 64 bytes.
HWY_INLINE void copy_short_run(std::byte* to, const std::byte* from, Index bytes) {
  if (bytes >= 16) return bytes < 32 ? copy_ends<16>(to, from, bytes) : copy_ends<32>(to, from, bytes);
  if (bytes >= 4) return bytes < 8 ? copy_ends<4>(to, from, bytes) : copy_ends<8>(to, from, bytes);
  if (bytes >= 2) return copy_ends<2>(to, from, bytes);
  if (bytes == 1) *to = *from;
}

/// memcpy, for the rows of an image. The C library's costs a call, and takes string instructions for a few
/// kilobytes, which start too slowly when each run lies elsewhere.
HWY_INLINE void copy_run(std::byte* to, const std::byte* from, Index bytes) {
  if (bytes <= 64) {
    copy_short_run(to, from, bytes);
  } else if (bytes <= Index{32} << 10) {
    copy_block<32>(to, from);
    // A store that is not aligned takes twice as long.
    for (Index done = 32 - misalignment(to, 32); done < bytes - 64; done += 64)
      copy_ends<32>(to + done, from + done, 64);
    copy_ends<32>(to + bytes - 64, from + bytes - 64, 64);
  } else {
    std::memcpy(to, from, bytes);
  }
}

/// Copies `count` runs that lie so many bytes apart.
void copy_runs(std::byte* to, Index to_step, const std::byte* from, Index from_step, Index count, Index run);

/// Gathers rows of evenly spaced runs into dense memory. All is in bytes, and strides may be negative.
class GatherRuns {
 public:
  /// `row_runs`, the length of a whole row, is only a hint.
  GatherRuns(Index run, Index stride, Index row_stride = 0, Index row_runs = 0);

  /// Takes `count` runs from each of `rows` rows, and reads nothing else.
  void operator()(std::byte* to, const std::byte* from, Index rows, Index count) const;

 private:
  void runs(std::byte* to, const std::byte* from, Index rows, Index count, Index pitch) const;
  void shuffle_blocks(std::byte* to, Index to_step, const std::byte* from, Index from_step,
                      Index count) const;
  void reverse_tiny_rows(std::byte* to, const std::byte* from, Index rows) const;
  void reverse_vectors(std::byte* to, const std::byte* from, Index rows, Index bytes) const;
  void reverse_odd_runs(std::byte* to, const std::byte* from, Index rows, Index bytes) const;

  Index run_;
  Index stride_;
  Index row_stride_;
  Index step_ = 0;      // bytes moved by one shuffle; 0 where none applies
  Index tiny_row_ = 0;  // the bytes of a row, where one shuffle takes whole rows
  std::array<std::uint8_t, 16> shuffle_{};
};

}  // namespace foveal
