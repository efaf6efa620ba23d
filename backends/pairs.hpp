// Two 16-bit floats in one word, compared at once. A result has all 16 bits set in each half where it holds.
#pragma once

#include "backends/number.hpp"

namespace foveal {

/// For T = Half or BFloat16. Comparisons are exact, so they agree with those of the values as floats.
template <class T>
struct Pairs {
  using Word = std::uint32_t;

  /// Each half of `mask` picks between the same halves of the others.
  FOVEAL_FUNCTION static Word select(Word mask, Word yes, Word no) { return (mask & yes) | (~mask & no); }

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  FOVEAL_FUNCTION static Word is_greater(Word a, Word b) {
    Word mask;
    if constexpr (std::is_same_v<T, Half>) {
      asm("set.gt.u32.f16x2 %0, %1, %2;" : "=r"(mask) : "r"(a), "r"(b));
    } else {
      asm("set.gt.u32.bf16x2 %0, %1, %2;" : "=r"(mask) : "r"(a), "r"(b));
    }
    return mask;
  }

  FOVEAL_FUNCTION static Word is_nan(Word a) {
    Word mask;
    if constexpr (std::is_same_v<T, Half>) {
      asm("set.nan.u32.f16x2 %0, %1, %1;" : "=r"(mask) : "r"(a));
    } else {
      asm("set.nan.u32.bf16x2 %0, %1, %1;" : "=r"(mask) : "r"(a));
    }
    return mask;
  }
#else
  FOVEAL_FUNCTION static Word is_greater(Word a, Word b) { return mask(low(a) > low(b), high(a) > high(b)); }
  FOVEAL_FUNCTION static Word is_nan(Word a) { return mask(std::isnan(low(a)), std::isnan(high(a))); }

 private:
  FOVEAL_FUNCTION static float low(Word pair) { return to_float(T{static_cast<std::uint16_t>(pair)}); }
  FOVEAL_FUNCTION static float high(Word pair) { return low(pair >> 16); }
  FOVEAL_FUNCTION static Word mask(bool in_low, bool in_high) {
    return (in_low ? 0xffffU : 0U) | (in_high ? 0xffff0000U : 0U);
  }
#endif
};

}  // namespace foveal
