// The host's SIMD vectors, from Highway, for the instruction set that the build names. Not for *.kokkos.cpp
// files: GPU compilers do not parse it.
#pragma once

#include <hwy/highway.h>

#include <cstdint>
#include <type_traits>

namespace foveal {

namespace simd = hwy::HWY_NAMESPACE;

/// Vectors of T, at most 32 bytes wide.
template <class T>
using Lanes = simd::CappedTag<T, 32 / sizeof(T)>;

template <class T>
using Vector = simd::Vec<Lanes<T>>;

template <class T>
inline constexpr int lane_count = static_cast<int>(simd::MaxLanes(Lanes<T>()));

/// Calls `body(count)`, with `count` as a compile-time constant if it is from 1 to Most, so that loops over
/// it unroll.
template <int Most, class Body>
HWY_INLINE void with_small_count(int count, const Body& body) {
  if constexpr (Most == 0) {
    body(count);
  } else if (count == Most) {
    body(std::integral_constant<int, Most>());
  } else {
    with_small_count<Most - 1>(count, body);
  }
}

/// A square of T has rows of 16 bytes. A vector holds one row of each of its squares: two, or one on 16-byte
/// SIMD.
template <class T>
inline constexpr int square_side = 16 / sizeof(T);

/// Loads row `i` of each square, the squares being stacked. `row(k)` gives the address of row k of the stack.
template <class T, class Row>
HWY_INLINE Vector<T> load_square_row(int i, const Row& row) {
  const simd::Full128<std::uint8_t> bytes;
  const auto load = [&](int k) {
    return simd::BitCast(simd::Full128<T>(),
                         simd::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(row(k))));
  };
  if constexpr (lane_count<T> == square_side<T>) {
    return load(i);
  } else {
    return simd::Combine(Lanes<T>(), load(square_side<T> + i), load(i));
  }
}

template <class T, class Row>
HWY_INLINE void store_square_row(Vector<T> vector, int i, const Row& row) {
  const simd::Full128<T> half;
  if constexpr (lane_count<T> == square_side<T>) {
    simd::StoreU(vector, half, row(i));
  } else {
    simd::StoreU(simd::LowerHalf(half, vector), half, row(i));
    simd::StoreU(simd::UpperHalf(half, vector), half, row(square_side<T> + i));
  }
}

/// Transposes each square in place.
template <class T>
HWY_INLINE void transpose_squares(Vector<T> (&rows)[square_side<T>]) {
  constexpr int side = square_side<T>;
  // A perfect shuffle rotates the bits of (row, column) by one place; log2(side) of them swap the two.
#pragma GCC unroll 4
  for (int round = 1; round < side; round *= 2) {
    Vector<T> mixed[side];
#pragma GCC unroll 8
    for (int i = 0; i < side / 2; ++i) {
      mixed[2 * i] = simd::InterleaveLower(Lanes<T>(), rows[i], rows[i + side / 2]);
      mixed[2 * i + 1] = simd::InterleaveUpper(Lanes<T>(), rows[i], rows[i + side / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < side; ++i) rows[i] = mixed[i];
  }
}

}  // namespace foveal
