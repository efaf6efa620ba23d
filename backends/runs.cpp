#include "backends/runs.hpp"

#include <algorithm>

namespace foveal {
namespace {

using Block = simd::Full128<std::uint8_t>;

// Three vectors hold whole pixels of three channels.
constexpr Index period_bytes = 3 * lane_count<std::uint8_t>;

template <class Tag>
HWY_INLINE auto load_bytes(Tag tag, const std::byte* from) {
  return simd::LoadU(tag, reinterpret_cast<const std::uint8_t*>(from));
}

template <class V>
HWY_INLINE void store_bytes(V vector, std::byte* to) {
  simd::StoreU(vector, simd::DFromV<V>(), reinterpret_cast<std::uint8_t*>(to));
}

struct Loop {
  Index length;
  Index to_step;
  Index from_step;
};

template <class Copy>
HWY_NOINLINE void copy_nest(std::byte* to, const std::byte* from, Loop outer, Loop inner, Copy copy) {
  for (Index i = 0; i < outer.length; ++i, to += outer.to_step, from += outer.from_step) {
#pragma GCC unroll 2
    for (Index k = 0; k < inner.length; ++k) copy(to + k * inner.to_step, from + k * inner.from_step);
  }
}

// Chooses the moves for a run once, and not for each.
template <Index Bytes = 32>
void copy_any_runs(std::byte* to, const std::byte* from, Loop outer, Loop inner, Index run) {
  const auto with = [&](auto copy) { copy_nest(to, from, outer, inner, copy); };
  if (run == Bytes) return with([](std::byte* a, const std::byte* b) { copy_block<Bytes>(a, b); });
  if constexpr (Bytes == 32) {
    if (run > 64) return with([run](std::byte* a, const std::byte* b) { copy_run(a, b, run); });
  }
  if constexpr (Bytes > 1) {
    if (run < Bytes) return copy_any_runs<Bytes / 2>(to, from, outer, inner, run);
    with([run](std::byte* a, const std::byte* b) { copy_ends<Bytes>(a, b, run); });
  }
}

// Reverses rows of three runs: the first of each lies two runs later in the source, and the last two earlier.
template <Index Run>
void swap_outer_runs(std::byte* to, const std::byte* from, Index periods) {
  const Lanes<std::uint8_t> lanes;
  constexpr Index width = lane_count<std::uint8_t>;
  static constexpr auto places = [] {
    std::array<std::uint8_t, period_bytes> runs{};
    for (Index i = 0; i < period_bytes; ++i) runs[i] = static_cast<std::uint8_t>(i / Run % 3);
    return runs;
  }();
  for (Index period = 0; period < periods; ++period) {
#pragma GCC unroll 3
    for (int i = 0; i < 3; ++i, to += width, from += width) {
      const auto is = [&](int run) {
        return simd::Eq(simd::LoadU(lanes, &places[i * width]), simd::Set(lanes, run));
      };
      const auto rest = simd::IfThenElse(is(1), load_bytes(lanes, from), load_bytes(lanes, from - 2 * Run));
      store_bytes(simd::IfThenElse(is(0), load_bytes(lanes, from + 2 * Run), rest), to);
    }
  }
}

}  // namespace

void copy_runs(std::byte* to, Index to_step, const std::byte* from, Index from_step, Index count, Index run) {
  copy_any_runs(to, from, {1, 0, 0}, {count, to_step, from_step}, run);
}

GatherRuns::GatherRuns(Index run, Index stride, Index row_stride, Index row_runs)
    : run_(run), stride_(stride), row_stride_(row_stride) {
  if (stride != -run || run > 16) return;
  // The shuffle takes the whole runs at the end of 16 bytes to their start, last first. Adjacent rows that
  // are shorter than that are reversed where they lie.
  tiny_row_ = row_stride < 16 && row_stride == row_runs * run ? row_stride : 0;
  const Index window = tiny_row_ > 0 ? tiny_row_ : 16;
  for (Index end = window; end <= 16; end += window) {
    for (Index start = end - run; start >= end - window; start -= run) {
      for (Index byte = 0; byte < run; ++byte) shuffle_[step_++] = static_cast<std::uint8_t>(start + byte);
    }
  }
}

void GatherRuns::operator()(std::byte* to, const std::byte* from, Index rows, Index count) const {
  const Index bytes = count * run_;
  if (bytes == tiny_row_) return reverse_tiny_rows(to, from, rows);
  if (step_ == 0 || bytes < 16) return runs(to, from, rows, count, bytes);
  if (step_ < 16) return reverse_odd_runs(to, from, rows, bytes);
  if (bytes > 64) return reverse_vectors(to, from, rows, bytes);
  // Short rows are taken a column of moves at a time, which keeps the longer loop inside.
  for (Index next = 0; next < bytes; next += 16) {
    const Index offset = std::min(next, bytes - 16);
    shuffle_blocks(to + offset, bytes, from + run_ - 16 - offset, row_stride_, rows);
  }
}

void GatherRuns::runs(std::byte* to, const std::byte* from, Index rows, Index count, Index pitch) const {
  const Loop across{count, run_, stride_};
  const Loop down{rows, pitch, row_stride_};
  // For short runs the longer loop goes inside.
  count >= rows || run_ > 64 ? copy_any_runs(to, from, down, across, run_)
                             : copy_any_runs(to, from, across, down, run_);
}

void GatherRuns::shuffle_blocks(std::byte* to, Index to_step, const std::byte* from, Index from_step,
                                Index count) const {
  const auto shuffle = simd::LoadU(Block(), shuffle_.data());
#pragma GCC unroll 4
  for (Index i = 0; i < count; ++i)
    store_bytes(simd::TableLookupBytes(load_bytes(Block(), from + i * from_step), shuffle), to + i * to_step);
}

void GatherRuns::reverse_tiny_rows(std::byte* to, const std::byte* from, Index rows) const {
  const auto in_blocks = [&](Index first, Index end) {
    const Index blocks = end - first < 16 ? 0 : (end - first - 16) / step_ + 1;
    shuffle_blocks(to + first, step_, from + first + run_ - tiny_row_, step_, blocks);
    // What is left is less than a block, so its shuffle is done by the byte.
    first += blocks * step_;
    for (Index i = 0; i < end - first; ++i) to[first + i] = from[first + run_ - tiny_row_ + shuffle_[i]];
  };
  const Index bytes = rows * tiny_row_;
  if (tiny_row_ != 3 * run_ || period_bytes % tiny_row_ != 0 || bytes < 8 * period_bytes)
    return in_blocks(0, bytes);
  // Vectors read into the rows beside them. Many repay being stored aligned.
  Index first = tiny_row_;
  while (bytes > 4096 && first < period_bytes && misalignment(to + first, lane_count<std::uint8_t>) != 0)
    first += tiny_row_;
  const Index periods = (bytes - first - tiny_row_) / period_bytes;
  in_blocks(0, first);
  const auto swap = run_ == 1 ? swap_outer_runs<1> : (run_ == 2 ? swap_outer_runs<2> : swap_outer_runs<4>);
  swap(to + first, from + first + run_ - tiny_row_, periods);
  in_blocks(first + periods * period_bytes, bytes);
}

void GatherRuns::reverse_vectors(std::byte* to, const std::byte* from, Index rows, Index bytes) const {
  const Lanes<std::uint8_t> lanes;
  constexpr Index width = lane_count<std::uint8_t>;
  const auto shuffle = simd::LoadDup128(lanes, shuffle_.data());
  const Index run = run_;
  const Index row_stride = row_stride_;
  for (Index row = 0; row < rows; ++row, to += bytes) {
    const std::byte* last = from + row * row_stride + run - width;
    const auto move = [&](Index offset) {
      const auto halves = simd::TableLookupBytes(load_bytes(lanes, last - offset), shuffle);
      store_bytes(simd::ReverseBlocks(lanes, halves), to + offset);
    };
    move(0);
    for (Index offset = (width - misalignment(to, width)) & -run; offset < bytes - 2 * width;
         offset += 2 * width) {
      move(offset);
      move(offset + width);
    }
    move(bytes - 2 * width);
    move(bytes - width);
  }
}

// A shuffle leaves a few bytes that the next one overwrites. A row's last is stored as two halves.
void GatherRuns::reverse_odd_runs(std::byte* to, const std::byte* from, Index rows, Index bytes) const {
  const simd::Full64<std::uint8_t> half;
  const Index step = step_;
  const Index row_stride = row_stride_;
  const auto shuffle = simd::LoadU(Block(), shuffle_.data());
  const auto lower = simd::Set(half, static_cast<std::uint8_t>(16 - step));
  const auto last_shuffles = std::array{simd::LoadU(half, shuffle_.data()) - lower,
                                        simd::LoadU(half, shuffle_.data() + step - 8) - lower};
  const Index blocks = (bytes - 16) / step + 1;
  // Runs of three words go two to a vector, as far as vectors stay within the row.
  const Lanes<std::uint32_t> words;
  const Lanes<std::int32_t> indices;
  static constexpr std::int32_t two_runs[]{5, 6, 7, 2, 3, 4, 0, 0};
  const auto in_range =
      simd::Min(simd::LoadU(indices, two_runs), simd::Set(indices, lane_count<std::int32_t> - 1));
  const auto order = simd::IndicesFromVec(words, in_range);
  const Index pairs = run_ == 12 && lane_count<std::uint32_t> == 8 ? (bytes - 8) / 24 : 0;
  from += run_ - 16;
  for (Index row = 0; row < rows; ++row, to += bytes) {
    const std::byte* last = from + row * row_stride;
#pragma GCC unroll 4
    for (Index i = 0; i < pairs; ++i) {
      const auto both = simd::BitCast(words, load_bytes(Lanes<std::uint8_t>(), last - 16 - i * 24));
      const auto swapped = simd::TableLookupLanes(both, order);
      store_bytes(simd::BitCast(Lanes<std::uint8_t>(), swapped), to + i * 24);
    }
#pragma GCC unroll 4
    for (Index i = 2 * pairs; i < blocks; ++i)
      store_bytes(simd::TableLookupBytes(load_bytes(Block(), last - i * step), shuffle), to + i * step);
    const auto first = load_bytes(Block(), last + 16 - bytes);
    store_bytes(simd::TableLookupBytes(first, last_shuffles[0]), to + bytes - step);
    store_bytes(simd::TableLookupBytes(first, last_shuffles[1]), to + bytes - 8);
  }
}

}  // namespace foveal
