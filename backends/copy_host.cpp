// The strided copy on the host's cores.
#include "backends/copy_plan.hpp"
#include "backends/host_loops.hpp"
#include "backends/lines.hpp"
#include "backends/runs.hpp"

namespace foveal {
namespace {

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

  // Shorter runs are gathered several to a piece; longer ones are copied one by one.
  bool has_long_runs() const { return plan->run_bytes >= (past_cache ? 256 : 8192); }

  const char* reason() const {
    if (has_long_runs()) return "long contiguous runs";
    if (row_axis >= 0) return "transposed in tiles";
    return plan->is_reversal() ? "rows reversed" : "short runs gathered";
  }

  // The units are bytes of long runs, bands of a transposition, or else runs.
  Index size() const {
    if (has_long_runs()) return plan->bytes();
    if (row_axis < 0) return plan->shape.product();
    const Index rows = plan->shape[row_axis];
    return plan->shape.product() / (rows * plan->shape.back()) * divide_up(rows, transposed_rows);
  }

  Index bytes() const { return 2 * plan->bytes(); }

  void operator()(Index begin, Index end) const {
    if (has_long_runs()) return copy_long_runs(begin, end);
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
    const Index most = (past_cache ? 1024 : (run > 64 ? 65536 : 8192)) / run;
    const GatherRuns gather(run, stride, row_stride, count);
    LineWriter writer(plan->to + begin * run, past_cache);
    Odometer rows(*plan, plan->shape.size() - 1, begin / count);
    for (Index column = begin % count; begin < end;) {
      const Index columns = std::min({count - column, most, end - begin});
      const Index height =
          columns < count ? 1 : std::min(std::min(most, end - begin) / count, rows.steps_left());
      const std::byte* from = rows.at() + column * stride;
      if (past_cache && plan->is_reversal()) {
        // Hardware prefetchers lose rows that are read backwards. Short ones are fetched forwards, early.
        const Index ahead = divide_up(4 * most, count);
        if (count > 16 * most) {
          prefetch(from + (4 * most + columns) * stride, columns * run);
        } else if (ahead < rows.steps_left() && (height == 1 || row_stride == count * run)) {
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

}  // namespace

void copy_on_host(const Context& context, const char* label, std::span<const CopyPlan> plans) {
  Index bytes = 0;
  for (const CopyPlan& plan : plans) bytes += 2 * plan.bytes();
  PooledVector<HostCopy> jobs;
  jobs.reserve(plans.size());
  const bool past_cache = exceeds_cache(bytes);
  for (const CopyPlan& plan : plans) jobs.push_back({&plan, past_cache});
  for_each_span<HostCopy>(context, {label, jobs.front().reason()}, jobs);
}

}  // namespace foveal
