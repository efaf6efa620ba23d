// Several values moved by one instruction.
#pragma once

#include <cassert>

#include "backends/portable.hpp"

namespace foveal {

/// The widest access of a GPU thread, in bytes.
inline constexpr int pack_bytes = 16;

/// N values of T, N a power of two. Aligned so that a GPU moves them in 16-byte accesses.
template <class T, int N>
struct alignas(lesser<std::size_t>(sizeof(T) * N, pack_bytes)) [[gnu::may_alias]] Pack {
  T values[N];

  FOVEAL_FUNCTION T& operator[](int i) { return values[i]; }
  FOVEAL_FUNCTION const T& operator[](int i) const { return values[i]; }
};

template <int N, class T>
FOVEAL_FUNCTION bool is_pack_aligned(const T* pointer) {
  return misalignment(pointer, alignof(Pack<T, N>)) == 0;
}

// The host assumes no alignment. Where one branch loads a pack and the other its values, GCC 16 hoists the
// aligned load above the test.
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
/// `from` must satisfy is_pack_aligned<N>.
template <int N, class T>
FOVEAL_FUNCTION Pack<T, N> load_pack(const T* from) {
  return *reinterpret_cast<const Pack<T, N>*>(from);
}

/// `to` must satisfy is_pack_aligned<N>.
template <class T, int N>
FOVEAL_FUNCTION void store_pack(T* to, const Pack<T, N>& pack) {
  *reinterpret_cast<Pack<T, N>*>(to) = pack;
}
#else
template <int N, class T>
FOVEAL_FUNCTION Pack<T, N> load_pack(const T* from) {
  assert(is_pack_aligned<N>(from));
  Pack<T, N> pack;
  __builtin_memcpy(&pack, from, sizeof(pack));
  return pack;
}

template <class T, int N>
FOVEAL_FUNCTION void store_pack(T* to, const Pack<T, N>& pack) {
  assert(is_pack_aligned<N>(to));
  __builtin_memcpy(to, &pack, sizeof(pack));
}
#endif

/// load_pack from any address: value by value where it is not aligned.
template <int N, class T>
FOVEAL_FUNCTION Pack<T, N> load_values(const T* from) {
  if (is_pack_aligned<N>(from)) return load_pack<N>(from);
  Pack<T, N> pack;
  FOVEAL_UNROLL
  for (int i = 0; i < N; ++i) pack[i] = from[i];
  return pack;
}

/// store_pack to any address: value by value where it is not aligned.
template <class T, int N>
FOVEAL_FUNCTION void store_values(T* to, const Pack<T, N>& pack) {
  if (is_pack_aligned<N>(to)) return store_pack(to, pack);
  FOVEAL_UNROLL
  for (int i = 0; i < N; ++i) to[i] = pack[i];
}

}  // namespace foveal
