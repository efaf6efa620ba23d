#include "backends/lines.hpp"

#include <hwy/cache_control.h>

#include <algorithm>
#include <cstring>

#include "backends/simd_numbers.hpp"

namespace foveal {
namespace {

template <class T>
HWY_INLINE void transpose_block(const T* from, Index from_pitch, T* to, Index to_pitch) {
  Vector<T> rows[square_side<T>];
#pragma GCC unroll 16
  for (int i = 0; i < square_side<T>; ++i)
    rows[i] = load_square_row<T>(i, [&](int k) { return from + k * from_pitch; });
  transpose_squares<T>(rows);
#pragma GCC unroll 16
  for (int i = 0; i < square_side<T>; ++i) simd::StoreU(rows[i], Lanes<T>(), to + i * to_pitch);
}

template <class T>
void transpose_as(const void* from_bytes, Index from_pitch, void* to_bytes, Index to_pitch, Index rows,
                  Index columns) {
  constexpr Index height = lane_count<T>;
  constexpr Index width = square_side<T>;
  const auto* from = static_cast<const T*>(from_bytes);
  auto* to = static_cast<T*>(to_bytes);
  if (rows < height || columns < width) {
    for (Index column = 0; column < columns; ++column) {
      for (Index row = 0; row < rows; ++row) {
        std::memcpy(to + column * to_pitch + row, from + row * from_pitch + column, sizeof(T));
      }
    }
    return;
  }
  // The last block along each axis overlaps the one before it.
  for (Index first_column = 0; first_column < columns; first_column += width) {
    const Index column = std::min(first_column, columns - width);
    for (Index first_row = 0; first_row < rows; first_row += height) {
      const Index row = std::min(first_row, rows - height);
      transpose_block(from + row * from_pitch + column, from_pitch, to + column * to_pitch + row, to_pitch);
    }
  }
}

// `to` is aligned to a cache line, and `bytes` is whole lines.
void stream(std::byte* to, const std::byte* from, Index bytes) {
  const Lanes<std::uint32_t> lanes;
#pragma GCC unroll 4
  for (Index i = 0; i < bytes; i += lane_count<std::uint8_t>) {
    const auto loaded = simd::LoadU(Lanes<std::uint8_t>(), reinterpret_cast<const std::uint8_t*>(from + i));
    simd::Stream(simd::BitCast(lanes, loaded), lanes, reinterpret_cast<std::uint32_t*>(to + i));
  }
}

// The C library takes string instructions for runs of a few kilobytes, and those start too slowly when each
// run lies elsewhere.
void copy_run(std::byte* to, const std::byte* from, Index bytes) {
  constexpr Index width = lane_count<std::uint8_t>;
  if (bytes < width || bytes > Index{32} << 10) {
    std::memcpy(to, from, bytes);
    return;
  }
  const auto move = [=](Index offset) {
    const Lanes<std::uint8_t> lanes;
    simd::StoreU(simd::LoadU(lanes, reinterpret_cast<const std::uint8_t*>(from + offset)), lanes,
                 reinterpret_cast<std::uint8_t*>(to + offset));
  };
#pragma GCC unroll 4
  for (Index offset = 0; offset < bytes - width; offset += width) move(offset);
  move(bytes - width);
}

}  // namespace

void widen_line(const Half* from, float* to, Index count) {
  Index i = 0;
  for (; converts_halves && i + lane_count<float> <= count; i += lane_count<float>) {
    simd::StoreU(load_widened<float>(from + i), Lanes<float>(), to + i);
  }
  widen_line<Half, float>(from + i, to + i, count - i);
}

void narrow_line(const float* from, Half* to, Index count) {
  Index i = 0;
  for (; converts_halves && i + lane_count<float> <= count; i += lane_count<float>) {
    const auto halves = simd::DemoteTo(HalfLanes(), simd::LoadU(Lanes<float>(), from + i));
    simd::StoreU(simd::BitCast(HalfBits(), halves), HalfBits(), &to[i].bits);
  }
  narrow_line<float, Half>(from + i, to + i, count - i);
}

void transpose_bytes(int element_bytes, const void* from, Index from_pitch, void* to, Index to_pitch,
                     Index rows, Index columns) {
  switch (element_bytes) {
    case 1: return transpose_as<std::uint8_t>(from, from_pitch, to, to_pitch, rows, columns);
    case 2: return transpose_as<std::uint16_t>(from, from_pitch, to, to_pitch, rows, columns);
    case 4: return transpose_as<std::uint32_t>(from, from_pitch, to, to_pitch, rows, columns);
    default: return transpose_as<std::uint64_t>(from, from_pitch, to, to_pitch, rows, columns);
  }
}

LineWriter::~LineWriter() {
  if (!past_cache_) return;
  flush();
  hwy::FlushStream();
}

void LineWriter::append(const void* from, Index bytes) {
  const auto* next = static_cast<const std::byte*>(from);
  const auto put = [&](Index count) {
    copy_run(piece<std::byte>(), next, count);
    advance(count);
    next += count;
    bytes -= count;
  };
  if (past_cache_ && bytes >= least_drained) {
    put(-end_ & (line_bytes - 1));
    drain();
    const Index whole = bytes & -line_bytes;
    stream(to_, next, whole);
    to_ += whole;
    next += whole;
    bytes -= whole;
  }
  put(bytes);
}

void LineWriter::drain() {
  const Index whole = end_ & -line_bytes;
  if (whole == 0) return;
  std::byte* base = to_ - end_;
  // The first line may belong in part to another thread's output.
  const Index first = begin_ == 0 ? 0 : line_bytes;
  if (begin_ != 0) std::memcpy(base + begin_, staged_ + begin_, line_bytes - begin_);
  stream(base + first, staged_ + first, whole - first);
  if (end_ != whole) std::memcpy(staged_, staged_ + whole, line_bytes);
  begin_ = 0;
  end_ -= whole;
}

void LineWriter::flush() {
  if (!past_cache_) return;
  drain();
  if (end_ > begin_) std::memcpy(to_ - end_ + begin_, staged_ + begin_, end_ - begin_);
}

}  // namespace foveal
