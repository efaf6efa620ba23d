// Pooling on a GPU where many threads share a window. It takes any sample, with 64-bit positions.
//
// A window's taps are dealt out to slices, a thread each. A team merges its slices in a fixed tree. Where a
// sample has too few windows to fill the device, several teams take a part each, and a second launch merges
// the parts.
#include <algorithm>
#include <bit>

#include "backends/gpu_loops.hpp"
#include "ops/pooling/plan.hpp"

namespace foveal::pooling {
namespace {

// The taps of one thread: some of the window's rows, and some taps of each.
struct Slice {
  const Plan& plan;
  const Window& window;
  Index channel;
  Index first_row, row_step;
  Index first_tap, tap_step;

  // Calls `visitor(value, offset)` in scan order.
  template <class T, class Visitor>
  FOVEAL_FUNCTION void scan(Visitor& visitor) const {
    constexpr int in_flight = 8;
    const auto* input = static_cast<const T*>(plan.input);
    const Index pitch = plan.w.step() * plan.inner;
    const Index step = tap_step * pitch;
    for (Index row = first_row; row < window.d.count * window.h.count; row += row_step) {
      Index z = row;
      const Index y = Window::next_digit(z, window.h.count);
      const Index start =
          window.first + channel +
          (z * plan.d.step() * plan.h.length + y * plan.h.step()) * plan.w.length * plan.inner;
      const Index end = start + window.w.count * pitch;
      Index offset = start + first_tap * pitch;
      for (; offset + (in_flight - 1) * step < end; offset += in_flight * step) {
        T values[in_flight];
        FOVEAL_UNROLL
        for (int i = 0; i < in_flight; ++i) values[i] = input[offset + i * step];
        FOVEAL_UNROLL
        for (int i = 0; i < in_flight; ++i) visitor(values[i], offset + i * step);
      }
      for (; offset < end; offset += step) visitor(input[offset], offset);
    }
  }
};

template <class T>
struct RunningMaximum {
  using Number = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
  bool propagate_nan;
  Number best{};
  Index at = -1;

  FOVEAL_FUNCTION void operator()(T stored, Index offset) {
    const auto value = widen<Number>(stored);
    if (at >= 0 && !wins(value, best, propagate_nan)) return;
    best = value;
    at = offset;
  }
};

struct RunningSum {
  Total total;

  template <class T>
  FOVEAL_FUNCTION void operator()(T stored, Index /*offset*/) {
    total.sum += widen<double>(stored);
  }
};

// Part is Candidate or Total.
template <class Part>
struct ReduceSlice {
  const Slice& slice;
  bool propagate_nan;

  template <class T>
  FOVEAL_FUNCTION Part operator()(T /*type*/) const {
    if constexpr (std::is_same_v<Part, Total>) {
      RunningSum sum;
      slice.scan<T>(sum);
      return sum.total;
    } else {
      RunningMaximum<T> maximum{propagate_nan};
      slice.scan<T>(maximum);
      return maximum.at < 0 ? Candidate{} : Candidate::of(maximum.best, maximum.at, propagate_nan);
    }
  }
};

int power_of_two_within(Index value, Index most) {
  return static_cast<int>(std::bit_floor(static_cast<std::uint64_t>(std::clamp<Index>(value, 1, most))));
}

template <class Part>
struct LargeWindows {
  Plan plan;
  Rule rule;
  int lanes;                // a team's threads for each output
  int parts;                // teams for each output
  int row_slices;           // how many of the lanes * parts slices share a row
  Part* partial = nullptr;  // [output, part], where there are several parts

  LargeWindows(const Plan& sample, const Rule& batch_rule) : plan(sample.merged()), rule(batch_rule) {
    // Channels that lie side by side go to neighbouring threads first.
    const auto channels =
        static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(std::min<Index>(plan.inner, 32))));
    lanes = power_of_two_within(plan.reach() / 16, team_threads / channels);
    parts = power_of_two_within(plan.reach() / lanes / 64, std::max<Index>(512 / plan.windows(), 1));
    row_slices = power_of_two_within(plan.w.reach() / 8, Index{lanes} * parts);
  }

  Index size() const { return divide_up<Index>(plan.output_size(), team_threads / lanes) * parts; }

  FOVEAL_FUNCTION void operator()(const Team<>& team, int tile) const {
    const int outputs = team_threads / lanes;
    const int part = tile % parts;
    const int lane_pitch = plan.inner == 1 ? 1 : outputs;
    const auto lane_of = [&](int thread) { return thread / lane_pitch & (lanes - 1); };
    const auto output_of = [&](int thread) {
      return Index{tile / parts} * outputs + (plan.inner == 1 ? thread / lanes : thread & (outputs - 1));
    };
    Part* results = team.scratch<Part>();
    auto* divisors = team.scratch<double>(team_threads * sizeof(Part));

    team.each_thread([&](int thread) {
      Index pixel = lesser(output_of(thread), plan.output_size() - 1);
      const Index channel = Window::next_digit(pixel, plan.inner);
      const Window window(plan, pixel);
      const int number = part * lanes + lane_of(thread);
      const Slice slice{plan,
                        window,
                        channel,
                        number / row_slices,
                        lanes * parts / row_slices,
                        number & (row_slices - 1),
                        row_slices};
      results[thread] = with_type(rule.dtype, ReduceSlice<Part>{slice, rule.propagate_nan});
      divisors[thread] = window.divisor(rule);
    });
    for (int half = lanes / 2; half > 0; half /= 2) {
      team.barrier();
      team.each_thread([&](int thread) {
        if (lane_of(thread) < half) results[thread].merge(results[thread + half * lane_pitch]);
      });
    }
    team.each_thread([&](int thread) {
      const Index output = output_of(thread);
      if (lane_of(thread) != 0 || output >= plan.output_size()) return;
      if (parts == 1) return results[thread].store(plan, rule, output, divisors[thread]);
      partial[output * parts + part] = results[thread];
    });
  }
};

template <class Part>
struct MergeParts {
  LargeWindows<Part> job;

  Index size() const { return job.plan.output_size(); }

  FOVEAL_FUNCTION void operator()(Index output) const {
    constexpr int in_flight = 16;
    Part whole;
    for (int first = 0; first < job.parts; first += in_flight) {
      Part parts[in_flight];
      FOVEAL_UNROLL
      for (int i = 0; i < in_flight; ++i) {
        if (first + i < job.parts) parts[i] = job.partial[output * job.parts + first + i];
      }
      FOVEAL_UNROLL
      for (const Part& part : parts) whole.merge(part);
    }
    whole.store(job.plan, job.rule, output, Window(job.plan, output / job.plan.inner).divisor(job.rule));
  }
};

template <class Part>
void launch(Context& context, const Rule& rule, std::span<const Plan> plans) {
  PooledVector<LargeWindows<Part>> jobs;
  PooledVector<MergeParts<Part>> merges;
  PooledVector<Buffer> buffers;
  for (const Plan& plan : plans) {
    LargeWindows<Part>& job = jobs.emplace_back(plan, rule);
    if (job.parts == 1) continue;
    buffers.push_back(context.allocate(plan.output_size() * job.parts * Index{sizeof(Part)}));
    job.partial = static_cast<Part*>(buffers.back().get());
    merges.push_back({job});
  }
  for_each_gpu_team<team_threads, 3, LargeWindows<Part>>(
      context, {rule.label(), "windows are large, so threads share each"}, jobs,
      team_threads * (sizeof(Part) + sizeof(double)));
  if (merges.empty()) return;
  for_each_gpu_item<MergeParts<Part>>(context, {rule.label(), "windows are few, so teams shared each"},
                                      merges);
}

}  // namespace

void pool_large_windows(Context& context, const Rule& rule, std::span<const Plan> plans) {
  (rule.average ? launch<Total> : launch<Candidate>)(context, rule, plans);
}

}  // namespace foveal::pooling
