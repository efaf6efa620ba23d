// The job of an op whose results each depend on a few adjacent values alone, such as the four of a box.
#pragma once

#include "backends/host_loops.hpp"
#include "backends/lines.hpp"
#include "backends/pack.hpp"

namespace foveal {

/// A job for for_each_item (backends/gpu_loops.hpp) that passes each N values of `from` through
/// `Pack<Real, N> function(Pack<Real, N>)` into `to`. It takes care of dtypes, alignment, wide accesses and
/// the host's cache. `to` may be `from`. Real may be an integer type that is also In and Out.
template <class In, class Out, int N, class Function, class Real = RealOf<In>>
struct MapItems {
  const In* from;
  Out* to;
  Index count;  // of values, a multiple of N
  Function function;

  Index size() const { return divide_up<Index>(count, item_values); }
  Index bytes() const { return count * static_cast<Index>(sizeof(In) + sizeof(Out)); }

  /// One GPU thread's share.
  FOVEAL_FUNCTION void operator()(Index item) const {
    Index first = item * item_values;
    if constexpr (item_values > N) {
      if (first + item_values > count) {
        for (; first < count; first += N) store_values(to + first, mapped<Out>(load_values<N>(from + first)));
        return;
      }
    }
    store_values(to + first, mapped<Out>(load_values<item_values>(from + first)));
  }

  /// One host thread's share.
  void operator()(Index begin, Index end) const {
    constexpr Index piece_values = greater<Index>(N, 512 / sizeof(Out));
    constexpr Index prefetch_distance = 2048 / sizeof(In);
    const MapItems job = *this;  // no store can change a local, which lets the loops vectorise
    const bool in_place = static_cast<const void*>(from) == to;
    const Index last = lesser(end * item_values, count);
    const bool is_large = exceeds_cache(bytes());
    if constexpr (std::is_same_v<In, Real> && std::is_same_v<Real, Out>) {
      const Index first = begin * item_values;
      if (!is_large) return job.map_line(from + first, to + first, last - first);
    }
    LineWriter writer(to + begin * item_values, !in_place && is_large);
    alignas(64) Real room[piece_values];
    for (Index first = begin * item_values; first < last; first += piece_values) {
      const Index length = lesser(piece_values, last - first);
      if (is_large && first + prefetch_distance < last)
        prefetch(from + first + prefetch_distance, piece_values * sizeof(In));
      const Real* values = widened(from + first, room, length);
      if constexpr (std::is_same_v<Real, Out>) {
        job.map_line(values, writer.piece<Out>(), length);
      } else {
        job.map_line(values, room, length);
        narrow_line(room, writer.piece<Out>(), length);
      }
      writer.advance(length * static_cast<Index>(sizeof(Out)));
    }
  }

 private:
  static constexpr int item_values = greater<int>(N, pack_bytes / sizeof(Out));

  template <class To, class From, int Count>
  FOVEAL_FUNCTION Pack<To, Count> mapped(const Pack<From, Count>& values) const {
    Pack<To, Count> results;
    FOVEAL_UNROLL
    for (int first = 0; first < Count; first += N) {
      Pack<Real, N> group;
      FOVEAL_UNROLL
      for (int i = 0; i < N; ++i) group[i] = widen<Real>(values[first + i]);
      group = function(group);
      FOVEAL_UNROLL
      for (int i = 0; i < N; ++i) {
        if constexpr (std::is_same_v<To, Real>) {
          results[first + i] = group[i];
        } else {
          results[first + i] = narrow<To>(group[i]);
        }
      }
    }
    return results;
  }

  // All of a vector's values are read before any is written, so it vectorises although the lines may be one.
  template <int Count = N == 1 ? 1 : greater<int>(N, 32 / sizeof(Real))>
  void map_line(const Real* values, Real* results, Index length) const {
    Index first = 0;
    for (; first + Count <= length; first += Count) {
      Pack<Real, Count> pack;
      for (int i = 0; i < Count; ++i) pack[i] = values[first + i];
      pack = mapped<Real>(pack);
      for (int i = 0; i < Count; ++i) results[first + i] = pack[i];
    }
    if constexpr (Count > N) map_line<N>(values + first, results + first, length - first);
  }
};

}  // namespace foveal
