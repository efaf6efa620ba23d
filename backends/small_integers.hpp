// Between floats and integers of up to 16 bits, for GPU kernels that would otherwise wait for the conversion
// unit, which has an eighth of the rate of addition.
#pragma once

#include "backends/number.hpp"

namespace foveal {

/// widen<float>. A 32-bit integer is converted by a faster instruction than a narrower one.
template <class T>
FOVEAL_FUNCTION float widen_quickly(T value) {
#if defined(__CUDA_ARCH__)
  if constexpr (std::is_integral_v<T>) {
    float result;
    asm("cvt.rn.f32.s32 %0, %1;" : "=f"(result) : "r"(static_cast<int>(value)));
    return result;
  } else {
    return widen<float>(value);
  }
#else
  return widen<float>(value);
#endif
}

/// Rounds a magnitude below 2^22 half to even, and never gives -0.
FOVEAL_FUNCTION float round_small(float value) {
  constexpr float without_fraction = 0x1.8p23F;
  return (value + without_fraction) - without_fraction;
}

}  // namespace foveal
