// What the GPU kernels for wide filters share. They keep taps and weights in scratch.
#pragma once

#include "ops/image/kernel/gpu_columns.hpp"

namespace foveal {

/// Stores the taps of an output position, and their weights `pitch` apart.
template <class Sum>
FOVEAL_FUNCTION void store_taps(const Axis& axis, Blend<Sum> blend, int position, Taps& stored, Sum* weights,
                                int pitch) {
  const int resampled = nearest_resampled(axis, position);
  const Taps taps = stored = axis.filter.taps(resampled);
  axis.filter.weigh(blend, resampled, taps, [&](int tap, Sum weight) { weights[tap * pitch] = weight; });
}

/// The source positions that a run of results blends, from the taps at its two ends. A flip puts the first
/// last.
FOVEAL_FUNCTION Taps spanning(Taps a, Taps b) {
  const int first = lesser(a.first, b.first);
  return {first, greater(a.first + a.count, b.first + b.count) - first};
}

/// The most of them for a run of `results`.
inline Index most_spanned(const Filter& filter, int results) {
  return std::min<Index>(
      Index{results - 1} * filter.from() / std::max(filter.to(), 1) + filter.most_taps() + 1, filter.from());
}

/// Sums the taps of N values. `read(tap, i)` gives a tap of the i-th; the taps are asked for in order.
template <class Sum, int N, class Read>
FOVEAL_FUNCTION void sum_taps(const Sum* weights, int pitch, int taps, Sum (&sums)[N], const Read& read) {
  FOVEAL_UNROLL
  for (int i = 0; i < N; ++i) sums[i] = Blend<Sum>::start(weights[0], read(0, i), taps);
  FOVEAL_NO_UNROLL
  for (int tap = 1; tap < taps; ++tap) {
    const Sum weight = weights[tap * pitch];
    FOVEAL_UNROLL
    for (int i = 0; i < N; ++i) sums[i] = Blend<Sum>::add(sums[i], weight, read(tap, i));
  }
}

}  // namespace foveal
