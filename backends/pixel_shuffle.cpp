#include "backends/pixel_shuffle.hpp"

#include <array>
#include <cstring>

#include "backends/simd.hpp"

namespace foveal {

PixelShuffle::PixelShuffle(HostScratch& scratch, int element_bytes, int lanes, Index pixel_stride,
                           Index lane_stride)
    : element_bytes_(element_bytes),
      lanes_(lanes),
      pixel_bytes_(pixel_stride * element_bytes),
      lane_bytes_(lane_stride * element_bytes),
      period_(16 / element_bytes),
      blocks_(scratch.take<Block>(lanes)) {
  const Index end = std::max<Index>(0, (period_ - 1) * pixel_bytes_) +
                    std::max<Index>(0, (lanes - 1) * lane_bytes_) + element_bytes;
  auto* window = scratch.take<Window>(lanes * period_);
  Index pixel = 0;
  Index lane = 0;
  for (int block = 0; block < lanes; ++block) {
    std::array<Index, 16> sources{};  // of the block's elements; `end` once a window has it
    for (Index i = 0; i < period_; ++i) {
      sources[i] = pixel * pixel_bytes_ + lane * lane_bytes_;
      if (++lane < lanes) continue;
      lane = 0;
      ++pixel;
    }
    blocks_[block] = {window, 0};
    const auto lowest = [&] { return *std::min_element(sources.begin(), sources.begin() + period_); };
    for (; lowest() < end; ++window, ++blocks_[block].count) {
      window->offset = std::min(lowest(), end - 16);
      std::memset(window->picks, 0x80, sizeof(window->picks));
      for (Index i = 0; i < period_; ++i) {
        if (sources[i] >= window->offset + 16) continue;
        for (Index byte = 0; byte < element_bytes; ++byte) {
          window->picks[i * element_bytes + byte] =
              static_cast<std::uint8_t>(sources[i] - window->offset + byte);
        }
        sources[i] = end;
      }
    }
  }
}

template <class Count>
void PixelShuffle::fill_block(const Window* windows, Count count, const std::byte* from, std::byte* to,
                              Index pixels) const {
  const simd::Full128<std::uint8_t> bytes;
  // Local copies stay in registers, since no store can change them.
  decltype(simd::Zero(bytes)) picks[16];
  const std::uint8_t* starts[16];
  for (int i = 0; i < count; ++i) {
    picks[i] = simd::LoadU(bytes, windows[i].picks);
    starts[i] = reinterpret_cast<const std::uint8_t*>(from + windows[i].offset);
  }
  const auto fill = [&, count](Index from_offset, Index to_offset) {
    auto block = simd::Zero(bytes);
    for (int i = 0; i < count; ++i)
      block |= simd::TableLookupBytesOr0(simd::LoadU(bytes, starts[i] + from_offset), picks[i]);
    simd::StoreU(block, bytes, reinterpret_cast<std::uint8_t*>(to + to_offset));
  };
  const Index from_step = period_ * pixel_bytes_;
  const Index to_step = Index{16} * lanes_;
  const Index last_from = (pixels - period_) * pixel_bytes_;
  const Index last_to = (pixels - period_) * lanes_ * element_bytes_;
#pragma GCC unroll 2
  for (Index source = 0, target = 0; target < last_to; source += from_step, target += to_step)
    fill(source, target);
  fill(last_from, last_to);  // may overlap the period before it
}

void PixelShuffle::operator()(const std::byte* from, std::byte* to, Index pixels) const {
  if (pixels < period_) {
    for (Index pixel = 0; pixel < pixels; ++pixel) {
      for (int lane = 0; lane < lanes_; ++lane, to += element_bytes_) {
        std::memcpy(to, from + pixel * pixel_bytes_ + lane * lane_bytes_, element_bytes_);
      }
    }
    return;
  }
  for (int block = 0; block < lanes_; ++block, to += 16) {
    with_small_count<5>(blocks_[block].count,
                        [&](auto count) { fill_block(blocks_[block].windows, count, from, to, pixels); });
  }
}

}  // namespace foveal
