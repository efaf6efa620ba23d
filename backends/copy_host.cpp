// The strided copy on the host's cores.
#include <bit>
#include <cstring>

#include "backends/copy_plan.hpp"
#include "backends/host_loops.hpp"
#include "backends/lines.hpp"
#include "backends/simd.hpp"

namespace foveal {
namespace {

// Shorter runs are gathered several to a piece; longer ones are copied one by one.
constexpr Index long_run_bytes = 256;
constexpr Index transposed_rows = 64;

// Walks the first `rank` axes of a plan in row-major order.
class Odometer {
 public:
  Odometer(const CopyPlan& plan, int rank, Index position) : plan_(plan), last_(rank - 1), at_(plan.from) {
    for (int axis = last_; axis >= 0 && position > 0; --axis) {
      index_[axis] = position % plan.shape[axis];
      position /= plan.shape[axis];
      at_ += index_[axis] * plan.strides[axis];
    }
  }

  const std::byte* at() const { return at_; }

  /// The steps until the last axis starts over.
  Index steps_left() const { return plan_.shape[last_] - index_[last_]; }

  void advance(Index steps) {
    for (int axis = last_; axis >= 0; --axis, steps = 1) {
      index_[axis] += steps;
      at_ += steps * plan_.strides[axis];
      if (index_[axis] < plan_.shape[axis]) return;
      at_ -= plan_.shape[axis] * plan_.strides[axis];
      index_[axis] = 0;
    }
  }

 private:
  const CopyPlan& plan_;
  int last_;
  const std::byte* at_;
  std::array<Index, max_rank> index_{};
};

// Gathers `rows` rows of `count` short runs into dense memory.
class Gather {
 public:
  explicit Gather(const CopyPlan& plan)
      : run_(plan.run_bytes), stride_(plan.strides.back()), row_stride_(plan.strides[plan.shape.size() - 2]) {
    if (!plan.is_reversal() || run_ > 16) return;
    const Index row_bytes = plan.shape.back() * run_;
    // The shuffle takes the whole runs at the end of 16 bytes to their start, last first. Adjacent rows that
    // are shorter than that are reversed where they lie.
    tiny_row_ = row_bytes < 16 && row_stride_ == row_bytes ? row_bytes : 0;
    const Index window = tiny_row_ > 0 ? tiny_row_ : 16;
    step_ = tiny_row_ > 0 ? 16 / window * window : 16 / run_ * run_;
    std::uint8_t* next = shuffle_.data();
    for (Index end = window; end <= 16; end += window) {
      for (Index start = end - run_; start >= end - window; start -= run_) {
        for (Index byte = 0; byte < run_; ++byte) *next++ = static_cast<std::uint8_t>(start + byte);
      }
    }
  }

  void operator()(std::byte* to, const std::byte* from, Index rows, Index count) const {
    const Index bytes = count * run_;
    if (bytes == tiny_row_) return reverse_tiny_rows(to, from, rows);
    if (step_ == 0 || bytes < 16) return runs(to, from, rows, count, bytes);
    if (bytes > 64) {
      for (Index row = 0; row < rows; ++row) reverse_row(to + row * bytes, from + row * row_stride_, bytes);
      return;
    }
    // Short rows are taken a column of moves at a time, which keeps the longer loop inside.
    Index offset = 0;
    for (; offset + 16 <= bytes; offset += step_)
      shuffle_blocks(to + offset, bytes, from + run_ - 16 - offset, row_stride_, rows);
    if (offset < bytes) runs(to + offset, from - offset, rows, (bytes - offset) / run_, bytes);
  }

 private:
  void runs(std::byte* to, const std::byte* from, Index rows, Index count, Index pitch) const {
    switch (std::bit_floor(static_cast<std::uint64_t>(run_))) {
      case 1: return runs_of<1>(to, from, rows, count, pitch);
      case 2: return runs_of<2>(to, from, rows, count, pitch);
      case 4: return runs_of<4>(to, from, rows, count, pitch);
      case 8: return runs_of<8>(to, from, rows, count, pitch);
      case 16: return runs_of<16>(to, from, rows, count, pitch);
      default: return runs_of<32>(to, from, rows, count, pitch);
    }
  }

  // Each run is at least Bytes long, and is moved in blocks of that size, the last overlapping the one
  // before.
  template <Index Bytes>
  void runs_of(std::byte* to, const std::byte* from, Index rows, Index count, Index pitch) const {
    const Index run = run_;
    const Index stride = stride_;
    const Index row_stride = row_stride_;
    // The longer loop goes inside.
    const bool by_rows = count >= rows;
    const Index inner = by_rows ? count : rows;
    const Index to_step = by_rows ? run : pitch;
    const Index from_step = by_rows ? stride : row_stride;
    for (Index i = 0; i < (by_rows ? rows : count); ++i) {
      for (Index offset = 0; offset < run; offset += Bytes) {
        std::byte* target = to + i * (by_rows ? pitch : run) + std::min(offset, run - Bytes);
        const std::byte* source = from + i * (by_rows ? row_stride : stride) + std::min(offset, run - Bytes);
#pragma GCC unroll 4
        for (Index k = 0; k < inner; ++k) std::memcpy(target + k * to_step, source + k * from_step, Bytes);
      }
    }
  }

  void shuffle_blocks(std::byte* to, Index to_step, const std::byte* from, Index from_step,
                      Index count) const {
    const simd::Full128<std::uint8_t> lanes;
    const auto shuffle = simd::LoadU(lanes, shuffle_.data());
#pragma GCC unroll 4
    for (Index i = 0; i < count; ++i) {
      const auto block = simd::LoadU(lanes, reinterpret_cast<const std::uint8_t*>(from + i * from_step));
      simd::StoreU(simd::TableLookupBytes(block, shuffle), lanes,
                   reinterpret_cast<std::uint8_t*>(to + i * to_step));
    }
  }

  // How many blocks of 16 bytes, `step_` apart, lie within `bytes`.
  Index blocks_within(Index bytes) const { return bytes < 16 ? 0 : (bytes - 16) / step_ + 1; }

  void reverse_tiny_rows(std::byte* to, const std::byte* from, Index rows) const {
    const Index blocks = blocks_within(rows * tiny_row_);
    shuffle_blocks(to, step_, from + run_ - tiny_row_, step_, blocks);
    const Index done = blocks * step_;
    runs(to + done, from + done, rows - done / tiny_row_, tiny_row_ / run_, tiny_row_);
  }

  void reverse_row(std::byte* to, const std::byte* from, Index bytes) const {
    if (step_ != 16) {
      const Index done = blocks_within(bytes) * step_;
      shuffle_blocks(to, step_, from + run_ - 16, -step_, blocks_within(bytes));
      return runs(to + done, from - done, 1, (bytes - done) / run_, 0);
    }
    const Lanes<std::uint8_t> lanes;
    constexpr Index width = lane_count<std::uint8_t>;
    const auto shuffle = simd::LoadDup128(lanes, shuffle_.data());
    const auto* last = reinterpret_cast<const std::uint8_t*>(from + run_ - width);
    const auto move = [&](Index offset) {
      simd::StoreU(
          simd::ReverseBlocks(lanes, simd::TableLookupBytes(simd::LoadU(lanes, last - offset), shuffle)),
          lanes, reinterpret_cast<std::uint8_t*>(to + offset));
    };
#pragma GCC unroll 4
    for (Index offset = 0; offset < bytes - width; offset += width) move(offset);
    move(bytes - width);
  }

  Index run_;
  Index stride_;
  Index row_stride_;
  Index step_ = 0;      // bytes moved by one shuffle; 0 where none applies
  Index tiny_row_ = 0;  // the bytes of a row, where one shuffle takes whole rows
  alignas(16) std::array<std::uint8_t, 16> shuffle_{};
};

// The axis along which single values lie side by side, either way round, if both it and the last are long.
// Without one it is -1.
int transposed_axis(const CopyPlan& plan) {
  if (!plan.has_single_values() || plan.shape.back() < 16) return -1;
  int axis = plan.shape.size() - 2;
  while (axis >= 0 && (std::abs(plan.strides[axis]) != plan.run_bytes || plan.shape[axis] < 16)) --axis;
  return axis;
}

struct HostCopy {
  const CopyPlan* plan;
  bool past_cache;
  int row_axis = transposed_axis(*plan);

  // The units are bytes of long runs, bands of a transposition, or else runs.
  Index size() const {
    if (plan->run_bytes >= long_run_bytes) return plan->bytes();
    if (row_axis < 0) return plan->shape.product();
    const Index rows = plan->shape[row_axis];
    return plan->shape.product() / (rows * plan->shape.back()) * divide_up(rows, transposed_rows);
  }

  Index bytes() const { return 2 * plan->bytes(); }

  void operator()(Index begin, Index end) const {
    if (plan->run_bytes >= long_run_bytes) return copy_long_runs(begin, end);
    if (row_axis >= 0) return transpose_bands(begin, end);
    gather_short_runs(begin, end);
  }

  void copy_long_runs(Index begin, Index end) const {
    const Index run = plan->run_bytes;
    LineWriter writer(plan->to + begin, past_cache);
    Odometer next(*plan, plan->shape.size(), begin / run);
    for (Index done = begin % run; begin < end; done = 0) {
      const std::byte* from = next.at();
      next.advance(1);
      const Index stop = std::min(run, done + end - begin);
      begin += stop - done;
      // The hardware follows a run, but cannot guess where the next one starts.
      const Index step = past_cache ? LineWriter::most_bytes : run;
      const Index lead = std::min(run, 4 * LineWriter::most_bytes);
      for (; done < stop; done += step) {
        const Index count = std::min(step, stop - done);
        if (past_cache)
          prefetch(done + lead < run ? from + done + lead : next.at() + done + lead - run, count);
        writer.append(from + done, count);
      }
    }
  }

  void gather_short_runs(Index begin, Index end) const {
    const Index run = plan->run_bytes;
    const Index count = plan->shape.back();
    const Index stride = plan->strides.back();
    const Index row_stride = plan->strides[plan->shape.size() - 2];
    // A piece may be gone over several times, so it stays within the first-level cache.
    const Index most = (past_cache ? 1024 : 8192) / run;
    const Gather gather(*plan);
    LineWriter writer(plan->to + begin * run, past_cache);
    Odometer rows(*plan, plan->shape.size() - 1, begin / count);
    for (Index column = begin % count; begin < end;) {
      const Index columns = std::min({count - column, most, end - begin});
      const Index height =
          columns < count ? 1 : std::min(std::min(most, end - begin) / count, rows.steps_left());
      const std::byte* from = rows.at() + column * stride;
      if (past_cache && plan->is_reversal()) {
        // Fetch a later row forwards, since hardware prefetchers lose rows that are read backwards.
        const Index ahead = divide_up(4 * most, count);
        if (ahead < rows.steps_left() && (height == 1 || row_stride == count * run)) {
          prefetch(rows.at() + ahead * row_stride + (column - count + 1) * run, height * columns * run);
        }
      }
      gather(writer.piece<std::byte>(), from, height, columns);
      writer.advance(height * columns * run);
      begin += height * columns;
      column += columns;
      if (column == count) {
        column = 0;
        rows.advance(height);
      }
    }
  }

  void transpose_bands(Index begin, Index end) const {
    constexpr Index tile = 64;
    const Index run = plan->run_bytes;
    const Index rows = plan->shape[row_axis];
    const Index columns = plan->shape.back();
    const Index bands = divide_up(rows, transposed_rows);
    const bool backwards = plan->strides[row_axis] < 0;
    for (Index band = begin; band < end; ++band) {
      const Index first_row = band % bands * transposed_rows;
      const Index height = std::min(transposed_rows, rows - first_row);
      const std::byte* from = plan->from;
      std::byte* to = plan->to;
      Index to_pitch = 0;
      Index rest = band / bands;
      for (Index axis = plan->shape.size() - 2, pitch = columns; axis >= 0; pitch *= plan->shape[axis--]) {
        Index index = first_row + (backwards ? height - 1 : 0);  // the row that comes first in the source
        if (axis == row_axis) {
          to_pitch = backwards ? -pitch : pitch;
        } else {
          index = rest % plan->shape[axis];
          rest /= plan->shape[axis];
        }
        from += index * plan->strides[axis];
        to += index * pitch * run;
      }
      for (Index column = 0; column < columns; column += tile) {
        transpose_bytes(static_cast<int>(run), from + column * plan->strides.back(),
                        plan->strides.back() / run, to + column * run, to_pitch,
                        std::min(tile, columns - column), height);
      }
    }
  }
};

const char* reason_for(const CopyPlan& plan) {
  if (plan.run_bytes >= long_run_bytes) return "long contiguous runs";
  if (transposed_axis(plan) >= 0) return "transposed in tiles";
  return plan.is_reversal() ? "rows reversed" : "short runs gathered";
}

}  // namespace

void copy_on_host(const Context& context, const char* label, std::span<const CopyPlan> plans) {
  Index bytes = 0;
  for (const CopyPlan& plan : plans) bytes += 2 * plan.bytes();
  PooledVector<HostCopy> jobs;
  jobs.reserve(plans.size());
  for (const CopyPlan& plan : plans) jobs.push_back({&plan, exceeds_cache(bytes)});
  for_each_span<HostCopy>(context, {label, reason_for(plans.front())}, jobs);
}

}  // namespace foveal
