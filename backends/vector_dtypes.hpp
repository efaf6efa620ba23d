// narrow and widen (backends/number.hpp), for the host's SIMD vectors.
#pragma once

#include "backends/simd_numbers.hpp"

namespace foveal {

/// NaN gives 0, as in round_within.
template <class Real>
HWY_INLINE Vector<Real> limited(Vector<Real> values, Real low, Real high) {
  const Lanes<Real> lanes;
  const auto numbers = simd::IfThenElseZero(simd::Eq(values, values), values);
  return simd::Min(simd::Max(numbers, simd::Set(lanes, low)), simd::Set(lanes, high));
}

/// round_to, for an integer dtype of this range.
template <class Real>
HWY_INLINE Vector<Real> rounded_within(Vector<Real> values, Real low, Real high) {
  return simd::Round(limited(values, low, high)) + simd::Zero(Lanes<Real>());
}

/// std::fma. Highway's MulAdd rounds twice where the processor has no such instruction.
template <class Real>
HWY_INLINE Vector<Real> exact_fma(Vector<Real> a, Vector<Real> b, Vector<Real> c) {
  if constexpr (HWY_NATIVE_FMA) return simd::MulAdd(a, b, c);
  Real lanes[3][lane_count<Real>];
  simd::StoreU(a, Lanes<Real>(), lanes[0]);
  simd::StoreU(b, Lanes<Real>(), lanes[1]);
  simd::StoreU(c, Lanes<Real>(), lanes[2]);
  for (int i = 0; i < lane_count<Real>; ++i) lanes[2][i] = std::fma(lanes[0][i], lanes[1][i], lanes[2][i]);
  return simd::LoadU(Lanes<Real>(), lanes[2]);
}

/// The bits of `values` as T.
template <class T>
HWY_INLINE auto narrowed(Vector<RealOf<T>> values) {
  using Real = RealOf<T>;
  using Bits = UnsignedOf<T>;
  const Lanes<Real> lanes;
  const simd::RebindToUnsigned<Lanes<Real>> words;
  const simd::Rebind<Bits, Lanes<Real>> results;
  if constexpr (std::is_same_v<T, Real>) {
    return simd::BitCast(results, values);
  } else if constexpr (std::is_same_v<T, Half> && converts_halves) {
    return simd::BitCast(results, simd::DemoteTo(HalfLanes(), values));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const auto bits = simd::BitCast(words, values);
    const auto rounded =
        bits + simd::Set(words, 0x7fffU) + (simd::ShiftRight<16>(bits) & simd::Set(words, 1U));
    const auto is_number = simd::RebindMask(words, simd::Eq(values, values));
    return simd::TruncateTo(results, simd::ShiftRight<16>(simd::IfThenElse(
                                         is_number, rounded, bits | simd::Set(words, 0x400000U))));
  } else if constexpr (std::is_integral_v<T> && sizeof(T) <= 2) {
    const auto within = std::is_signed_v<T> ? limited<float>(values, lowest_of<T>, highest_of<T>)
                                            : simd::Min(greater_or_first(simd::Zero(lanes), values),
                                                        simd::Set(lanes, highest_of<T>));
    // The last bit of this sum is worth 1, so its low bits are the rounded value.
    return simd::TruncateTo(results, simd::BitCast(words, within + simd::Set(lanes, 0x1.8p23F)));
  } else if constexpr (std::is_same_v<T, std::int32_t>) {
    const auto rounded = simd::Round(limited<double>(values, lowest_of<T>, highest_of<T>));
    return simd::BitCast(results, simd::DemoteTo(simd::Rebind<T, Lanes<Real>>(), rounded));
  } else {
    Real reals[lane_count<Real>];
    Bits bits[lane_count<Real>];
    simd::StoreU(values, lanes, reals);
    for (int i = 0; i < lane_count<Real>; ++i) bits[i] = bits_as<Bits>(narrow<T>(reals[i]));
    return simd::LoadU(results, bits);
  }
}

/// With `streams`, `to` is aligned to the results' size, and they pass the cache if they fill 16 bytes.
template <class T>
HWY_INLINE void store_narrowed(Vector<RealOf<T>> values, T* to, bool streams = false) {
  const auto bits = narrowed<T>(values);
  const simd::DFromV<decltype(bits)> lanes;
  auto* target = reinterpret_cast<UnsignedOf<T>*>(to);
  if constexpr (sizeof(T) * lane_count<RealOf<T>> >= 16) {
    if (streams) return simd::Stream(bits, lanes, target);
  }
  simd::StoreU(bits, lanes, target);
}

template <int Count, int Step = 1, class Body>
HWY_INLINE void unrolled(const Body& body) {
#pragma GCC unroll 8
  for (int i = 0; i < Count; i += Step) body(i);
}

using HalfOfFloats = simd::Half<Lanes<float>>;

HWY_INLINE Vector<float> as_floats(Vector<double> first, Vector<double> second) {
  return simd::Combine(Lanes<float>(), simd::DemoteTo(HalfOfFloats(), second),
                       simd::DemoteTo(HalfOfFloats(), first));
}

HWY_INLINE void as_doubles(Vector<float> floats, Vector<double>& first, Vector<double>& second) {
  first = simd::PromoteTo(Lanes<double>(), simd::LowerHalf(HalfOfFloats(), floats));
  second = simd::PromoteTo(Lanes<double>(), simd::UpperHalf(HalfOfFloats(), floats));
}

/// Doubles take the dtypes that floats hold by way of floats, two vectors to one.
template <class Real, class T, int Count>
HWY_INLINE void load_vectors(const T* from, Vector<Real> (&v)[Count]) {
  constexpr Index width = lane_count<Real>;
  if constexpr (std::is_same_v<RealOf<T>, Real>) {
    unrolled<Count>([&](int i) { v[i] = load_widened<Real>(from + i * width); });
  } else {
    unrolled<Count, 2>([&](int i) { as_doubles(load_widened<float>(from + i * width), v[i], v[i + 1]); });
  }
}

template <class Real, class T, int Count>
HWY_INLINE void store_vectors(const Vector<Real> (&v)[Count], T* to, bool streams = false) {
  constexpr Index width = lane_count<Real>;
  if constexpr (std::is_same_v<RealOf<T>, Real>) {
    unrolled<Count>([&](int i) { store_narrowed(v[i], to + i * width, streams); });
  } else {
    const auto exact = [&](int i) { return std::is_integral_v<T> ? simd::Round(v[i]) : v[i]; };
    unrolled<Count, 2>(
        [&](int i) { store_narrowed(as_floats(exact(i), exact(i + 1)), to + i * width, streams); });
  }
}

}  // namespace foveal
