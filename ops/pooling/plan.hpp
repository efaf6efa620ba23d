// A pooling reduced to what its kernels need, and the arithmetic that they share.
#pragma once

#include <span>

#include "backends/context.hpp"
#include "backends/divisor.hpp"
#include "core/dtype.hpp"

namespace foveal::pooling {

/// The part of one window that lies in the data, along one axis.
template <class Int>
struct Taps {
  Int first;   // the position of its first tap
  Int count;   // at least 1
  Int padded;  // the taps in the data or the padding
};

/// How many taps lie within `distance` of the first, which is not negative.
FOVEAL_FUNCTION Index taps_within(Index distance, Index dilation) {
  return dilation == 1 ? distance : divide_up(distance, dilation);
}
FOVEAL_FUNCTION int taps_within(int distance, const Divisor& dilation) {
  return dilation.divide(distance + dilation.value() - 1).quotient;
}

struct Undilated {};
FOVEAL_FUNCTION int taps_within(int distance, Undilated /*dilation*/) { return distance; }

/// The windows along one spatial axis. The defaults describe an axis that the tensor lacks.
template <class Int>
struct BasicAxis {
  Int length = 1;
  Int outputs = 1;
  Int kernel = 1;
  Int stride = 1;
  Int dilation = 1;
  Int leading = 0;  // pads
  Int trailing = 0;

  /// `divisor` is the dilation, in the form that divides fastest.
  template <class Dilation>
  FOVEAL_FUNCTION Taps<Int> taps(Int output, const Dilation& divisor) const {
    const Int start = output * stride - leading;
    const Int skipped = taps_within(greater<Int>(-start, 0), divisor);
    return {start + skipped * dilation, lesser(kernel, taps_within(length - start, divisor)) - skipped,
            lesser(kernel, taps_within(length + trailing - start, divisor))};
  }
};

struct Axis : BasicAxis<Index> {
  FOVEAL_FUNCTION Taps<Index> window(Index output) const { return taps(output, dilation); }

  /// From a window's first tap to its last, both included.
  Index span() const { return (kernel - 1) * dilation + 1; }

  /// The most taps that a window can have in the data.
  Index reach() const { return lesser(kernel, taps_within(length, dilation)); }

  /// The distance between taps, which cannot overflow when multiplied by a pitch.
  FOVEAL_FUNCTION Index step() const { return lesser(dilation, length); }

  /// Whether its one window is the whole axis and nothing else.
  bool is_whole() const { return outputs == 1 && leading == 0 && kernel == length && step() == 1; }
};

/// What is the same for every sample of a batch.
struct Rule {
  DType dtype = DType::f32;
  bool average = false;
  bool count_include_pad = false;
  bool propagate_nan = true;
  bool indexed = false;
  bool flat_indices = false;
  bool wide_indices = false;  // i64, not i32

  const char* label() const { return average ? "foveal::avg_pool" : "foveal::max_pool"; }
  DType output_dtype() const { return average ? fractional(dtype) : dtype; }

  /// What a window's sum is divided by.
  template <class Real, class Int>
  FOVEAL_FUNCTION Real divisor(const Taps<Int>& d, const Taps<Int>& h, const Taps<Int>& w) const {
    return static_cast<Real>(count_include_pad ? d.padded : d.count) *
           static_cast<Real>(count_include_pad ? w.padded : w.count) *
           static_cast<Real>(count_include_pad ? h.padded : h.count);
  }
};

/// One sample, which is not empty, as a dense array [outer, d, h, w, inner].
struct Plan {
  const void* input = nullptr;
  void* output = nullptr;
  void* indices = nullptr;
  Index outer = 1;
  Index inner = 1;
  Axis d, h, w;

  FOVEAL_FUNCTION Index volume() const { return d.length * h.length * w.length * inner; }
  FOVEAL_FUNCTION Index windows() const { return d.outputs * h.outputs * w.outputs; }
  FOVEAL_FUNCTION Index output_size() const { return outer * windows() * inner; }
  Index reach() const { return d.reach() * h.reach() * w.reach(); }

  /// The same pooling with a window over all the data as one long row.
  Plan merged() const {
    if (!d.is_whole() || !h.is_whole() || !w.is_whole()) return *this;
    Plan plan = *this;
    plan.d = plan.h = plan.w = {};
    plan.w.length = plan.w.kernel = volume() / inner;
    return plan;
  }
};

/// The window of one output pixel.
struct Window {
  Taps<Index> d, h, w;
  Index first;  // the offset in the input of its first tap's first channel

  /// `pixel` counts through [outer, d, h, w] of the output.
  FOVEAL_FUNCTION Window(const Plan& plan, Index pixel) {
    w = plan.w.window(next_digit(pixel, plan.w.outputs));
    h = plan.h.window(next_digit(pixel, plan.h.outputs));
    d = plan.d.window(next_digit(pixel, plan.d.outputs));
    first = (((pixel * plan.d.length + d.first) * plan.h.length + h.first) * plan.w.length + w.first) *
            plan.inner;
  }

  FOVEAL_FUNCTION double divisor(const Rule& rule) const { return rule.divisor<double>(d, h, w); }

  /// Takes the last digit in `base` off `number`, without dividing where a base of 1 makes it needless.
  FOVEAL_FUNCTION static Index next_digit(Index& number, Index base) {
    if (base == 1) return 0;
    const Index digit = number % base;
    number /= base;
    return digit;
  }
};

/// Whether `value` displaces `best`, which comes before it in scan order.
template <class Number>
FOVEAL_FUNCTION bool wins(Number value, Number best, bool propagate_nan) {
  if constexpr (std::is_integral_v<Number>) {
    return value > best;
  } else {
    const bool is_greater = value > best;  // apart, so that neither test becomes a branch
    const bool is_decided_by_nan = std::isnan(propagate_nan ? value : best);
    return is_greater || is_decided_by_nan;
  }
}

/// What a scan starts from: the first value displaces it, or equals it.
template <class Number>
FOVEAL_FUNCTION Number weakest(bool propagate_nan) {
  if constexpr (std::is_integral_v<Number>) {
    return lowest_of<Number>;
  } else {
    return static_cast<Number>(bits_as<float>(propagate_nan ? 0xff800000U : 0x7fc00000U));
  }
}

/// Writes element `at` of the indices, for a maximum at `offset` in the input.
FOVEAL_FUNCTION void store_index(const Plan& plan, const Rule& rule, Index at, Index offset) {
  const Index index = rule.flat_indices ? offset : offset % plan.volume() / plan.inner;
  if (rule.wide_indices) {
    static_cast<Index*>(plan.indices)[at] = index;
  } else {
    static_cast<std::int32_t*>(plan.indices)[at] = static_cast<std::int32_t>(index);
  }
}

/// The maximum of part of a window. Parts merge in any order to what `wins` gives in scan order.
struct Candidate {
  Index rank = lowest_of<Index>;  // ordered as the values are
  Index tie =
      lowest_of<Index>;  // the offset of a NaN, so the last wins; else its complement, so the first does

  template <class Number>
  FOVEAL_FUNCTION static Candidate of(Number value, Index offset, bool propagate_nan) {
    if constexpr (std::is_integral_v<Number>) {
      return {value, ~offset};
    } else {
      if (std::isnan(value))
        return {propagate_nan ? Index{highest_of<Index>} : Index{lowest_of<Index>}, offset};
      const auto magnitude = bits_as<Index>(std::abs(static_cast<double>(value)));
      return {value < 0 ? -magnitude : magnitude, ~offset};
    }
  }

  FOVEAL_FUNCTION void merge(const Candidate& other) {
    if (other.rank > rank || (other.rank == rank && other.tie > tie)) *this = other;
  }

  /// Writes element `at` of the outputs.
  FOVEAL_FUNCTION void store(const Plan& plan, const Rule& rule, Index at, double /*divisor*/) const {
    const Index offset = tie < 0 ? ~tie : tie;
    with_type(rule.dtype, Copy{plan, at, offset});
    if (rule.indexed) store_index(plan, rule, at, offset);
  }

  struct Copy {
    const Plan& plan;
    Index to, from;
    template <class T>
    FOVEAL_FUNCTION void operator()(T /*type*/) const {
      static_cast<T*>(plan.output)[to] = static_cast<const T*>(plan.input)[from];
    }
  };
};

/// The sum of part of a window, with Candidate's interface.
struct Total {
  double sum = 0;

  FOVEAL_FUNCTION void merge(const Total& other) { sum += other.sum; }

  FOVEAL_FUNCTION void store(const Plan& plan, const Rule& rule, Index at, double divisor) const {
    with_type(rule.dtype, Narrow{plan.output, at, sum / divisor});
  }

  struct Narrow {
    void* output;
    Index at;
    double mean;
    template <class T>
    FOVEAL_FUNCTION void operator()(T /*type*/) const {
      static_cast<FractionalOf<T>*>(output)[at] = narrow<FractionalOf<T>>(mean);
    }
  };
};

// Each kernel has its own order of summation. So which one a sample gets depends only on its own spatial
// sizes, its channels and the window: never on `outer`, on alignment or on the other samples.

void pool_on_host(const Context& context, const Rule& rule, std::span<const Plan> plans);

/// Whether pool_small_windows takes this sample; pool_large_windows takes any.
bool has_small_windows(const Plan& plan);
void pool_small_windows(Context& context, const Rule& rule, std::span<const Plan> plans);
void pool_large_windows(Context& context, const Rule& rule, std::span<const Plan> plans);

/// Pools with whichever of the kernels above suits each sample.
void pool_directly(Context& context, const Rule& rule, std::span<const Plan> plans);

/// Whether windows overlap so much that a pass along each axis is far less work than one over whole windows.
bool gains_from_passes(const Plan& plan);
void pool_in_passes(Context& context, const Rule& rule, std::span<const Plan> plans);

}  // namespace foveal::pooling
