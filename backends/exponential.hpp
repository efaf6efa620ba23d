// The exponential and the sigmoid, within a few units in the last place. The host's have no branches or
// calls, so loops over them vectorise, and a value gives the same bits in a vector as alone.
#pragma once

#include <cmath>
#include <type_traits>

#include "backends/number.hpp"

namespace foveal {

/// Up to this argument, exponential is finite. Within 1 above it, it turns infinite.
template <class Real>
inline constexpr Real most_exponent = std::is_same_v<Real, float> ? 88 : 709;

namespace detail {

// Limits x to [-below, above] and keeps a NaN. On the bits, since GCC spends nine vector instructions on
// floats.
template <class Real>
FOVEAL_FUNCTION Real limited(Real x, Real below, Real above) {
  using Signed = SignedOf<Real>;
  using Bits = UnsignedOf<Real>;
  const auto capped = static_cast<Bits>(lesser(bits_as<Signed>(x), bits_as<Signed>(above)));
  return bits_as<Real>(lesser(capped, bits_as<Bits>(-below)) | (std::isnan(x) ? ~Bits{0} : Bits{0}));
}

/// mantissa * power, the latter being a power of two, 0 or infinite.
template <class Real>
struct Factored {
  Real mantissa;
  Real power;
};

// e^x = 2^k e^r with k = round(x / ln 2), for x from -most_exponent to most_exponent + 1. Adding `shifter`
// rounds, and leaves the exponent field of 2^k in the low bits.
FOVEAL_FUNCTION Factored<float> factored_exponential(float x) {
  constexpr float shifter = 0x1.8p23F + 127;
  const float shifted = std::fma(x, 0x1.715476p0F, shifter);
  const float k = shifted - shifter;
  const float r = std::fma(k, 1.9046542e-9F, std::fma(k, -0x1.62e43p-1F, x));
  // The polynomial with the least relative error for |r| <= ln 2 / 2, which is 9.2e-8.
  const float square = r * r;
  const float tail =
      std::fma(std::fma(0.008290297F, r, 0.041898023F), square, std::fma(0.16667637F, r, 0.49999148F));
  return {std::fma(tail, square, std::fma(0.9999997F, r, 1.0F)),
          bits_as<float>(bits_as<std::uint32_t>(shifted) << 23)};
}

// The sum of r^(n - Term) / n! for n from Term to 13.
template <int Term = 0, Index Factorial = 1>
FOVEAL_FUNCTION double taylor_series(double r) {
  if constexpr (Term == 13) {
    return 1.0 / Factorial;
  } else {
    return std::fma(taylor_series<Term + 1, Factorial*(Term + 1)>(r), r, 1.0 / Factorial);
  }
}

FOVEAL_FUNCTION Factored<double> factored_exponential(double x) {
  constexpr double shifter = 0x1.8p52 + 1023;
  const double shifted = std::fma(x, 0x1.71547652b82fep0, shifter);
  const double k = shifted - shifter;
  const double r = std::fma(k, -0x1.abc9e3b39803fp-56, std::fma(k, -0x1.62e42fefa39efp-1, x));
  return {taylor_series(r), bits_as<double>(bits_as<std::uint64_t>(shifted) << 52)};
}

}  // namespace detail

/// e^x, for a float or a double. A subnormal result may be 0.
template <class Real>
FOVEAL_FUNCTION Real exponential(Real x) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  return std::exp(x);
#else
  const auto factors =
      detail::factored_exponential(detail::limited(x, most_exponent<Real>, most_exponent<Real> + 1));
  return factors.mantissa * factors.power;
#endif
}

/// height / (1 + e^-x), for a float or a double. Only NaN gives NaN, and 0 gives exactly half the height.
template <class Real>
FOVEAL_FUNCTION Real sigmoid(Real x, Real height = 1) {
#if defined(__CUDA_ARCH__)
  if constexpr (std::is_same_v<Real, float>) {
    float reciprocal;  // within one unit, and a tenth of a division's instructions
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(1 + exponential(-x)));
    return height * reciprocal;
  } else {
    return height / (1 + exponential(-x));
  }
#elif defined(__HIP_DEVICE_COMPILE__)
  return height / (1 + exponential(-x));
#else
  const auto factors =
      detail::factored_exponential(-detail::limited(x, most_exponent<Real> + 1, most_exponent<Real>));
  return height / std::fma(factors.mantissa, factors.power, Real{1});
#endif
}

}  // namespace foveal
