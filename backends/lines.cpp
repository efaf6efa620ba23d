#include "backends/lines.hpp"

#include <hwy/cache_control.h>

#include <cstring>

#include "backends/runs.hpp"
#include "backends/vector_dtypes.hpp"

namespace foveal {
namespace {

// `to` is aligned to a cache line, and `bytes` is whole lines.
void stream(std::byte* to, const std::byte* from, Index bytes) {
  const Lanes<std::uint32_t> lanes;
#pragma GCC unroll 4
  for (Index i = 0; i < bytes; i += lane_count<std::uint8_t>) {
    const auto loaded = simd::LoadU(Lanes<std::uint8_t>(), reinterpret_cast<const std::uint8_t*>(from + i));
    simd::Stream(simd::BitCast(lanes, loaded), lanes, reinterpret_cast<std::uint32_t*>(to + i));
  }
}

// The last vector of floats overlaps the one before it.
template <class Body>
HWY_INLINE void for_each_vector(Index count, Body body) {
#pragma GCC unroll 4
  for (Index i = 0; i < count - lane_count<float>; i += lane_count<float>) body(i);
  body(count - lane_count<float>);
}

}  // namespace

template <class T>
  requires(sizeof(T) <= 2)
void widen_line(const T* from, float* to, Index count) {
  if (count < lane_count<float>) return widen_line<T, float>(from, to, count);
  for_each_vector(count,
                  [=](Index i) { simd::StoreU(load_widened<float>(from + i), Lanes<float>(), to + i); });
}

template <class T>
  requires(sizeof(T) <= 2)
void narrow_line(const float* from, T* to, Index count) {
  if (count < lane_count<float>) return narrow_line<float, T>(from, to, count);
  for_each_vector(count, [=](Index i) { store_narrowed(simd::LoadU(Lanes<float>(), from + i), to + i); });
}

template void widen_line<std::uint8_t>(const std::uint8_t*, float*, Index);
template void narrow_line<std::uint8_t>(const float*, std::uint8_t*, Index);
template void widen_line<std::int8_t>(const std::int8_t*, float*, Index);
template void narrow_line<std::int8_t>(const float*, std::int8_t*, Index);
template void widen_line<std::uint16_t>(const std::uint16_t*, float*, Index);
template void narrow_line<std::uint16_t>(const float*, std::uint16_t*, Index);
template void widen_line<std::int16_t>(const std::int16_t*, float*, Index);
template void narrow_line<std::int16_t>(const float*, std::int16_t*, Index);
template void widen_line<Half>(const Half*, float*, Index);
template void narrow_line<Half>(const float*, Half*, Index);
template void widen_line<BFloat16>(const BFloat16*, float*, Index);
template void narrow_line<BFloat16>(const float*, BFloat16*, Index);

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
