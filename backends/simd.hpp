// The host's SIMD vectors, from Highway, for the instruction set that the build names. Not for *.kokkos.cpp
// files: GPU compilers do not parse it.
#pragma once

#include <hwy/highway.h>

namespace foveal {

namespace simd = hwy::HWY_NAMESPACE;

/// Vectors of T, at most 32 bytes wide.
template <class T>
using Lanes = simd::CappedTag<T, 32 / sizeof(T)>;

template <class T>
using Vector = simd::Vec<Lanes<T>>;

template <class T>
inline constexpr int lane_count = static_cast<int>(simd::MaxLanes(Lanes<T>()));

}  // namespace foveal
