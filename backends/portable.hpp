// Marks for code that is compiled both for the host and for a GPU. Needs no Kokkos header.
#pragma once

#include <cstddef>
#include <cstdint>

#if defined(__HIPCC__)
#include <hip/hip_runtime.h>
#endif

#if defined(__CUDACC__) || defined(__HIPCC__)
#define FOVEAL_FUNCTION __host__ __device__ inline __attribute__((always_inline))
#else
#define FOVEAL_FUNCTION inline
#endif

// Unrolling keeps small arrays in a GPU's registers, and not unrolling keeps its code small. Host compilers
// decide for themselves.
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define FOVEAL_UNROLL _Pragma("unroll")
#define FOVEAL_NO_UNROLL _Pragma("unroll 1")
#else
#define FOVEAL_UNROLL
#define FOVEAL_NO_UNROLL
#endif

namespace foveal {

/// Sizes, offsets and strides. Signed, because flipped axes have negative strides.
using Index = std::int64_t;

template <class T>
FOVEAL_FUNCTION constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
FOVEAL_FUNCTION constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

template <class T>
FOVEAL_FUNCTION constexpr T clamped(T value, T low, T high) {
  return lesser(greater(value, low), high);
}

/// For `a` >= 0 and `b` > 0.
template <class T>
FOVEAL_FUNCTION constexpr T divide_up(T a, T b) {
  return (a + b - 1) / b;
}

template <class T>
FOVEAL_FUNCTION constexpr T round_up(T a, T multiple) {
  return divide_up(a, multiple) * multiple;
}

/// std::bit_cast, which not every GPU compiler allows in a kernel.
template <class To, class From>
FOVEAL_FUNCTION To bits_as(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

/// How many bytes `pointer` lies past a multiple of `alignment`, a power of two.
FOVEAL_FUNCTION int misalignment(const void* pointer, std::size_t alignment) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(pointer) & (alignment - 1));
}

}  // namespace foveal
