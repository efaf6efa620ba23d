// The taps and weights of a resampling along one axis.
#pragma once

#include <cmath>

#include "backends/divisor.hpp"
#include "ops/image/kernel/blend.hpp"

namespace foveal {

enum class Interpolation : std::uint8_t { nearest, linear, cubic, area };

/// The source positions that one result blends. They all exist.
struct Taps {
  int first;
  int count;
};

/// The taps of a narrow filter.
template <class Weight>
struct alignas(16) TwoTaps {
  int positions[2];  // equal for a lone tap
  Weight weights[2];

  FOVEAL_FUNCTION Weight blend(Weight a, Weight b) const {
    const Weight sum = Blend<Weight>::add(Blend<Weight>::start(weights[0], a, 2), weights[1], b);
    return Blend<Weight>::fixed || positions[0] != positions[1] ? sum : a;
  }
};

/// Samples `from` pixels at the centres of `to` pixels. Distances count in units of 1 / (2 * to) source
/// pixels, which makes them integers, so no rounding can move a tap.
class Filter {
 public:
  /// Leaves `length` pixels as they are.
  explicit Filter(int length) : from_(length), to_(length) {}

  Filter(Interpolation interpolation, bool antialias, int from, int to)
      : from_(from),
        to_(to),
        interpolation_(from == to ? Interpolation::nearest : interpolation),
        antialias_(antialias),
        pitch_(Index{2} * to) {
    const Index unit = Index{2} * (antialias ? greater(from, to) : to);
    reach_ = interpolation == Interpolation::area ? Index{from} + to : unit * (is_cubic() ? 2 : 1);
    is_small_linear_ =
        interpolation_ == Interpolation::linear && unit == Index{2} * to && greater(from, to) < 1 << 15;
    margin_ = to == 0 ? 0 : static_cast<int>(reach_ / pitch_.value() + 1);
  }

  friend bool operator==(const Filter&, const Filter&) = default;

  FOVEAL_FUNCTION int from() const { return from_; }
  FOVEAL_FUNCTION int to() const { return to_; }
  FOVEAL_FUNCTION bool is_identity() const { return from_ == to_; }

  FOVEAL_FUNCTION bool is_cubic() const { return interpolation_ == Interpolation::cubic; }

  int most_taps() const {
    if (interpolation_ == Interpolation::nearest) return 1;
    return static_cast<int>(lesser<Index>(divide_up<Index>(2 * reach_, pitch_.value()), from_));
  }

  /// Whether a result blends at most two taps, neither with a negative weight.
  bool is_narrow() const { return most_taps() <= 2 && !is_cubic(); }

  /// The source pixel that holds a result's centre.
  FOVEAL_FUNCTION int nearest(int position) const {
    return is_identity() ? position : pixels((2 * Index{position} + 1) * from_);
  }

  /// Both ends only grow with `position`.
  FOVEAL_FUNCTION Taps taps(int position) const {
    if (interpolation_ == Interpolation::nearest) return {nearest(position), 1};
    const Index centre = (2 * Index{position} + 1) * from_;
    const Index raised = centre - to_ + Index{margin_} * pitch_.value();  // keeps the dividends positive
    const int first = greater(pixels(raised - reach_) + 1 - margin_, 0);
    const int last = lesser(pixels(raised + reach_ - 1) - margin_, from_ - 1);
    return {first, last - first + 1};
  }

  /// Calls `use(tap, weight)` for each tap in order. Weight is float, double, or int for fixed point.
  /// A kernel that never meets a cubic filter says so, and is spared its code.
  template <bool MayBeCubic = true, class Weight, class Use>
  FOVEAL_FUNCTION void weigh(Blend<Weight> blend, int position, Taps taps, const Use& use) const {
    if constexpr (std::is_integral_v<Weight>) {
      if (blend.rounds_between) {
        return scaled_weights<MayBeCubic, double>(
            position, taps, 1 << weight_bits(true),
            [&](int tap, double weight) { use(tap, static_cast<int>(weight + (weight < 0 ? -0.5 : 0.5))); });
      }
      // Rounding the running sum keeps the errors of many coarse weights from adding up.
      float sum = 0;
      int given = 0;
      scaled_weights<MayBeCubic, float>(position, taps, 1 << weight_bits(false), [&](int tap, float weight) {
        sum += weight;
        const int due = tap + 1 == taps.count ? 1 << weight_bits(false) : static_cast<int>(std::rint(sum));
        use(tap, due - given);
        given = due;
      });
    } else {
      scaled_weights<MayBeCubic, Weight>(position, taps, 1, use);
    }
  }

  /// What `taps` and `weigh` give for a narrow filter that does not round between the passes.
  template <class Weight>
  FOVEAL_FUNCTION TwoTaps<Weight> two_taps(int position) const {
    constexpr bool fixed = Blend<Weight>::fixed;
    constexpr Weight one = fixed ? 1 << weight_bits(false) : 1;
    if (is_small_linear_) {
      // The same in a tenth of the instructions, which every GPU thread would spend for only a few pixels.
      const int centre = clamped((2 * position + 1) * from_ - to_, 0, (from_ - 1) * pitch_.value());
      const auto [first, past] = pitch_.divide(centre);
      if (past == 0) return {{first, first}, {one, 0}};
      const float scale = static_cast<float>(one) / static_cast<float>(pitch_.value());
      const float near = static_cast<float>(pitch_.value() - past) * scale;
      const auto weight = static_cast<Weight>(fixed ? std::rint(near) : near);
      return {{first, first + 1},
              {weight, fixed ? one - weight : static_cast<Weight>(static_cast<float>(past) * scale)}};
    }
    const Taps own = taps(position);
    Weight first = 0;
    Weight second = 0;
    weigh<false>(Blend<Weight>{DType::f32, false}, position, own, [&](int tap, Weight weight) {
      first = tap == 0 ? weight : first;
      second = tap == 0 ? 0 : weight;
    });
    return {{own.first, own.first + own.count - 1}, {first, second}};
  }

 private:
  template <bool MayBeCubic, class Real, class Use>
  FOVEAL_FUNCTION void scaled_weights(int position, Taps taps, Real sum, const Use& use) const {
    if (taps.count == 1) return use(0, sum);
    const Index distance = (2 * Index{taps.first} + 1) * to_ - (2 * Index{position} + 1) * from_;
    Real total = 0;
    FOVEAL_NO_UNROLL
    for (int tap = 0; tap < taps.count; ++tap)
      total += raw_weight<MayBeCubic, Real>(taps.first, distance, tap);
    const Real scale = sum / total;
    FOVEAL_NO_UNROLL
    for (int tap = 0; tap < taps.count; ++tap)
      use(tap, raw_weight<MayBeCubic, Real>(taps.first, distance, tap) * scale);
  }

  FOVEAL_FUNCTION int pixels(Index distance) const {
    if (distance >> 31 == 0) return pitch_.divide(static_cast<int>(distance)).quotient;
    return static_cast<int>(distance / pitch_.value());
  }

  template <class Real>
  FOVEAL_FUNCTION Real cubic(Index distance) const {
    const Real a = antialias_ ? -0.5 : -0.75;
    const Real x = std::abs(static_cast<Real>(2 * distance)) / static_cast<Real>(reach_);
    if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
  }

  template <bool MayBeCubic, class Real>
  FOVEAL_FUNCTION Real raw_weight(int first, Index first_distance, int tap) const {
    const Index pitch = pitch_.value();
    const Index distance = first_distance + tap * pitch;
    if (!is_cubic() || !MayBeCubic) {
      // A triangle; the overlap of two pixels is one whose tip is cut off.
      const Index height = reach_ - (distance < 0 ? -distance : distance);
      const bool is_area = interpolation_ == Interpolation::area;
      return static_cast<Real>(is_area ? lesser<Index>(height, Index{2} * lesser(from_, to_)) : height);
    }
    Real weight = cubic<Real>(distance);
    if (antialias_ || (first + tap > 0 && first + tap < from_ - 1)) return weight;
    // An edge pixel stands in for the two beyond it.
    const Index outward = first + tap == 0 ? -pitch : pitch;
    for (int beyond = 1; beyond <= 2; ++beyond) weight += cubic<Real>(distance + beyond * outward);
    return weight;
  }

  int from_ = 0;
  int to_ = 0;
  Interpolation interpolation_ = Interpolation::nearest;
  bool antialias_ = false;
  bool is_small_linear_ = false;  // and not widened; its distances fit an int
  int margin_ = 0;
  Divisor pitch_;    // from one source pixel to the next
  Index reach_ = 0;  // taps are nearer than this
};

}  // namespace foveal
