// Addresses in device memory, for kernels whose speed is set by their instruction count.
#pragma once

#include "backends/portable.hpp"

namespace foveal {

/// `pointer + steps * stride`, in one instruction; left to itself, a GPU compiler often spends five. The
/// stride, in bytes, must fit an int.
template <class T>
FOVEAL_FUNCTION T* stepped(T* pointer, int steps, int stride) {
#if defined(__CUDA_ARCH__)
  T* result;
  asm("mad.wide.s32 %0, %1, %2, %3;"
      : "=l"(result)
      : "r"(steps), "r"(stride * static_cast<int>(sizeof(T))), "l"(pointer));
  __builtin_assume(__isGlobal(result));
  return result;
#else
  return pointer + Index{steps} * stride;
#endif
}

/// Starts to bring an address into the GPU's shared cache, where the GPU can.
FOVEAL_FUNCTION void prefetch_on_gpu([[maybe_unused]] const void* address) {
#if defined(__CUDA_ARCH__)
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

}  // namespace foveal
