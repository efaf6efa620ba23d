// Host SIMD operations whose exact behaviour depends on the instruction set.
#pragma once

#include "backends/number.hpp"
#include "backends/simd.hpp"

namespace foveal {

// Without conversion instructions, Highway's 16-bit floats mishandle infinities.
#if defined(__F16C__) || defined(__aarch64__)
inline constexpr bool converts_halves = true;
#else
inline constexpr bool converts_halves = false;
#endif

using HalfLanes = simd::Rebind<hwy::float16_t, Lanes<float>>;
using HalfBits = simd::Rebind<std::uint16_t, Lanes<float>>;

/// widen, for a vector's worth of values at any alignment.
template <class Real, class T>
HWY_INLINE Vector<Real> load_widened(const T* from) {
  const Lanes<Real> lanes;
  const simd::RebindToSigned<Lanes<Real>> integers;
  if constexpr (std::is_same_v<T, Real>) {
    return simd::LoadU(lanes, from);
  } else if constexpr (std::is_same_v<T, Half> && converts_halves) {
    return simd::PromoteTo(lanes, simd::BitCast(HalfLanes(), simd::LoadU(HalfBits(), &from->bits)));
  } else if constexpr (std::is_same_v<T, Half>) {
    float values[lane_count<float>];
    for (int i = 0; i < lane_count<float>; ++i) values[i] = to_float(from[i]);
    return simd::LoadU(lanes, values);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return simd::BitCast(
        lanes, simd::ShiftLeft<16>(simd::PromoteTo(integers, simd::LoadU(HalfBits(), &from->bits))));
  } else if constexpr (sizeof(T) == 8) {
    return simd::ConvertTo(lanes, simd::LoadU(integers, from));
  } else if constexpr (sizeof(T) == 4) {
    return simd::PromoteTo(lanes, simd::LoadU(simd::Rebind<T, Lanes<Real>>(), from));
  } else {
    return simd::ConvertTo(lanes,
                           simd::PromoteTo(integers, simd::LoadU(simd::Rebind<T, Lanes<Real>>(), from)));
  }
}

/// `second` where it is greater, else `first`: so a tie of 0 and -0 keeps `first`.
template <class V>
HWY_INLINE V greater_or_first(V first, V second) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
  return simd::Max(second, first);
#else
  return simd::IfThenElse(simd::Gt(second, first), second, first);
#endif
}

}  // namespace foveal
