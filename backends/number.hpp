// The 16-bit floats, and the one rule by which any number is stored as another type.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "backends/portable.hpp"

namespace foveal {

/// IEEE binary16. Storage only: Kokkos's half_t is four bytes wide in host builds.
struct Half {
  std::uint16_t bits;
};

/// The upper half of a float. Storage only.
struct BFloat16 {
  std::uint16_t bits;
};

/// The type in which values of T are computed: float wherever it holds every T exactly.
template <class T>
using RealOf = std::conditional_t<(sizeof(T) <= 2 || std::is_same_v<T, float>), float, double>;

/// The type of a result that has fractions: floats keep theirs, and integers give float.
template <class T>
using FractionalOf = std::conditional_t<std::is_integral_v<T>, float, T>;

/// The integers as wide as T, for work on its bits.
template <class T>
using UnsignedOf =
    std::conditional_t<sizeof(T) <= 2, std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t>,
                       std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;
template <class T>
using SignedOf = std::make_signed_t<UnsignedOf<T>>;

// The portable conversions have no branches, so that host loops over them vectorise.
FOVEAL_FUNCTION float to_float(Half value) {
#if defined(__CUDA_ARCH__)
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
  return result;
#elif defined(__HIP_DEVICE_COMPILE__)
  return static_cast<float>(bits_as<_Float16>(value));
#else
  const std::uint32_t magnitude = value.bits & 0x7fffU;
  const std::uint32_t normal = (magnitude << 13) + ((magnitude >= 0x7c00U ? 224U : 112U) << 23);
  const auto subnormal = bits_as<std::uint32_t>(static_cast<float>(static_cast<int>(magnitude)) * 0x1p-24F);
  return bits_as<float>((magnitude < 0x400U ? subnormal : normal) | ((value.bits & 0x8000U) << 16));
#endif
}

FOVEAL_FUNCTION float to_float(BFloat16 value) { return bits_as<float>(std::uint32_t{value.bits} << 16); }

FOVEAL_FUNCTION Half to_half(float value) {
#if defined(__CUDA_ARCH__)
  Half result;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
  return result;
#elif defined(__HIP_DEVICE_COMPILE__)
  return bits_as<Half>(static_cast<_Float16>(value));
#else
  const auto bits = bits_as<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7fffffffU;
  const std::uint32_t normal = (magnitude - (112U << 23) + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
  // One half has its last bit at 2^-24, so adding it rounds to a multiple of the smallest subnormal.
  const std::uint32_t subnormal = bits_as<std::uint32_t>(bits_as<float>(magnitude) + 0.5F) - 0x3f000000U;
  const std::uint32_t finite = magnitude < (113U << 23) ? subnormal : lesser(normal, 0x7c00U);
  return {
      static_cast<std::uint16_t>((magnitude > 0x7f800000U ? 0x7e00U : finite) | ((bits >> 16) & 0x8000U))};
#endif
}

FOVEAL_FUNCTION BFloat16 to_bfloat16(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  BFloat16 result;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
  return result;
#else
  const auto bits = bits_as<std::uint32_t>(value);
  const std::uint32_t rounded = bits + 0x7fffU + ((bits >> 16) & 1U);
  return {
      static_cast<std::uint16_t>(((bits & 0x7fffffffU) > 0x7f800000U ? bits | 0x400000U : rounded) >> 16)};
#endif
}

/// A stored value as a float or a double.
template <class Real, class T>
FOVEAL_FUNCTION Real widen(T value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<Real>(value);
  } else {
    return to_float(value);
  }
}

/// Rounds half to even and limits the result to [low, high]. NaN gives 0.
template <class Real>
FOVEAL_FUNCTION Real round_within(Real value, Real low, Real high) {
  // NOLINTNEXTLINE(misc-redundant-expression): the comparison is false for NaN alone
  return std::rint(clamped(value == value ? value : Real{0}, low, high));
}

template <class T>
inline constexpr T lowest_of = std::numeric_limits<T>::lowest();
template <class T>
inline constexpr T highest_of = std::numeric_limits<T>::max();

/// A float or a double as a stored value. Integers round half to even and saturate.
template <class T, class Real>
FOVEAL_FUNCTION T narrow(Real value) {
  if constexpr (std::is_same_v<T, Half>) {
    return to_half(static_cast<float>(value));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return to_bfloat16(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(value);
  } else if constexpr (sizeof(T) <= 2) {
    return static_cast<T>(static_cast<int>(round_within<Real>(value, lowest_of<T>, highest_of<T>)));
  } else {
    // The largest i64 is no double: it rounds to 2^63, which must not reach the cast.
    const auto top = static_cast<double>(highest_of<T>);
    const auto rounded = round_within<double>(value, static_cast<double>(lowest_of<T>), top);
    return rounded >= top ? T{highest_of<T>} : static_cast<T>(rounded);
  }
}

}  // namespace foveal
