// The arithmetic of resampling. Every kernel takes it from here, so all give the same result.
#pragma once

#include <cmath>

#include "core/dtype.hpp"

namespace foveal {

/// u8 images blend in integers, with weights that have this many fractional bits. Antialiasing rounds between
/// the passes, where any error can grow to a whole level, so it takes as many as Pillow and gives Pillow's
/// bytes.
FOVEAL_FUNCTION constexpr int weight_bits(bool antialias) { return antialias ? 22 : 14; }

/// How the two passes of a resampling, across and then down, add up and round. Sum is int for u8 images, and
/// otherwise the dtype's RealOf.
template <class Sum>
struct Blend {
  static constexpr bool fixed = std::is_integral_v<Sum>;

  /// What holds a result of the first pass.
  using Between = std::conditional_t<fixed, std::int16_t, Sum>;

  DType dtype;
  bool rounds_between;     // to the dtype, as Pillow does
  bool overshoots = true;  // false where no weight can be negative

  /// Without that rounding, fixed point keeps six fractional bits between the passes.
  FOVEAL_FUNCTION constexpr int across_shift() const {
    return weight_bits(rounds_between) - (rounds_between ? 0 : 6);
  }
  FOVEAL_FUNCTION constexpr int down_shift() const {
    return 2 * weight_bits(rounds_between) - across_shift();
  }

  /// A lone tap passes untouched, so that `nearest` keeps every bit.
  static FOVEAL_FUNCTION Sum start(Sum weight, Sum value, int taps) {
    return fixed || taps > 1 ? weight * value : value;
  }

  static FOVEAL_FUNCTION Sum add(Sum sum, Sum weight, Sum value) {
    if constexpr (fixed) {
      return sum + weight * value;
    } else {
      return std::fma(weight, value, sum);
    }
  }

  FOVEAL_FUNCTION Sum across(Sum sum) const {
    if constexpr (fixed) {
      const int value = (sum + (1 << (across_shift() - 1))) >> across_shift();
      return rounds_between ? clamped(value, 0, 255) : value;
    } else {
      return rounds_between ? round_to(dtype, sum) : sum;
    }
  }

  /// Only u8 is rounded here; other dtypes are, by the first value step.
  FOVEAL_FUNCTION Sum down(Sum sum) const {
    if constexpr (fixed) {
      const int value = (sum + (1 << (down_shift() - 1))) >> down_shift();
      return overshoots ? clamped(value, 0, 255) : value;
    } else {
      return sum;
    }
  }

  template <class T>
  static FOVEAL_FUNCTION Sum load(T value) {
    if constexpr (fixed) {
      return static_cast<Sum>(value);
    } else {
      return widen<Sum>(value);
    }
  }

  /// Calls `body(T{})` with the type of `dtype`, among those that are summed in Sum. `InVolumes` adds u8,
  /// which a resampling along three axes sums in floats.
  template <bool InVolumes = false, class Body>
  FOVEAL_FUNCTION void with_pixel_type(const Body& body) const {
    if constexpr (fixed) {
      body(std::uint8_t{});
    } else {
      with_type(dtype, [&](auto zero) {
        using T = decltype(zero);
        if constexpr (std::is_same_v<RealOf<T>, Sum> && (InVolumes || !std::is_same_v<T, std::uint8_t>))
          body(zero);
      });
    }
  }
};

}  // namespace foveal
