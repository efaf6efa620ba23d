// standardize on a GPU. A team takes a tile, and a thread one of its columns.
#include "backends/gpu_loops.hpp"
#include "ops/image/standardize/runs.hpp"

namespace foveal::standardize {
namespace {

static_assert(tile_columns == team_threads);

// Calls `body(offset, value)` down a column, with several loads in flight.
template <class T, class Body>
FOVEAL_FUNCTION void walk_column(const T* from, Index at, Index end, int width, const Body& body) {
  constexpr int at_once = 8;
  FOVEAL_NO_UNROLL
  for (; at + Index{at_once - 1} * width < end; at += Index{at_once} * width) {
    T values[at_once];
    FOVEAL_UNROLL
    for (int i = 0; i < at_once; ++i) values[i] = from[at + i * width];
    FOVEAL_UNROLL
    for (int i = 0; i < at_once; ++i) body(at + i * width, widen<double>(values[i]));
  }
  if (at >= end) return;
  const auto left = static_cast<int>(end - at);
  T rest[at_once - 1]{};
  FOVEAL_UNROLL
  for (int i = 0; i < at_once - 1; ++i) {
    if (i * width < left) rest[i] = from[at + i * width];
  }
  FOVEAL_UNROLL
  for (int i = 0; i < at_once - 1; ++i) {
    if (i * width < left) body(at + i * width, widen<double>(rest[i]));
  }
}

// Adds the first `count` sums in scratch, as a tree, into the first `kinds` of them.
FOVEAL_FUNCTION void fold(const Team<>& team, int count, int kinds) {
  Sums* sums = team.scratch<Sums>();
  team.barrier();
  for (int stride = team_threads / 2 * kinds; stride >= kinds; stride /= 2) {
    if (stride >= count) continue;
    team.each_thread([&](int thread) {
      if (thread < stride && thread + stride < count) sums[thread].add(sums[thread + stride]);
    });
    team.barrier();
  }
}

// Leaves the sums of the tile's kinds in scratch, and gives their number.
template <class T>
FOVEAL_FUNCTION int sum_tile(const Team<>& team, const Runs& runs, const Tiles::Tile& tile) {
  const int kinds = lesser(runs.channels, tile.columns);
  const auto* from = static_cast<const T*>(runs.from);
  Sums* sums = team.scratch<Sums>();
  team.each_thread([&](int thread) {
    if (thread >= tile.columns) return;
    const auto first = widen<double>(from[tile.run * runs.length + tile.left + thread % kinds]);
    Sums own{};
    walk_column(from, tile.begin + thread, tile.end, runs.width(),
                [&](Index, double value) { add_distance(value - first, own.distances, own.squares); });
    sums[thread] = own;
  });
  fold(team, tile.columns, kinds);
  return kinds;
}

template <class T>
struct SumTiles {
  Runs runs;
  Tiles tiles;

  explicit SumTiles(const Runs& given) : runs(given), tiles(runs, runs.summed_rows()) {}
  Index size() const { return tiles.size(); }

  FOVEAL_FUNCTION void operator()(const Team<>& team, int number) const {
    const Tiles::Tile tile = tiles[number];
    const int kinds = sum_tile<T>(team, runs, tile);
    const Sums* sums = team.scratch<Sums>();
    team.each_thread([&](int thread) {
      if (thread < kinds)
        runs.sums[(tile.run * runs.channels + tile.left + thread) * tiles.bands() + tile.band] = sums[thread];
    });
  }
};

struct Finish {
  Runs runs;
  Index bands;

  explicit Finish(const Runs& given) : runs(given), bands(runs.bands()) {}
  Index size() const { return runs.kinds(); }

  FOVEAL_FUNCTION void operator()(const Team<>& team, int kind) const {
    Sums* sums = team.scratch<Sums>();
    team.each_thread([&](int thread) {
      Sums own{};
      for (Index band = thread; band < bands; band += team_threads) own.add(runs.sums[kind * bands + band]);
      sums[thread] = own;
    });
    fold(team, static_cast<int>(lesser<Index>(bands, team_threads)), 1);
    team.each_thread([&](int thread) {
      if (thread == 0) runs.set_scaling(kind, sums[0]);
    });
  }
};

template <class T>
FOVEAL_FUNCTION void scale_tile(const Team<>& team, const Runs& runs, const Tiles::Tile& tile) {
  auto* to = static_cast<FractionalOf<T>*>(runs.to);
  team.each_thread([&](int thread) {
    if (thread >= tile.columns) return;
    const Scaling own = runs.scalings[tile.run * runs.channels + tile.left + thread % runs.channels];
    walk_column(static_cast<const T*>(runs.from), tile.begin + thread, tile.end, runs.width(),
                [&](Index at, double value) { to[at] = narrow<FractionalOf<T>>(own(value)); });
  });
}

template <class T>
struct ScaleTiles {
  Runs runs;
  Tiles tiles;

  explicit ScaleTiles(const Runs& given) : runs(given), tiles(runs, scaled_rows) {}
  Index size() const { return tiles.size(); }

  FOVEAL_FUNCTION void operator()(const Team<>& team, int number) const {
    scale_tile<T>(team, runs, tiles[number]);
  }
};

// All three steps, where a tile holds every value of its kinds.
struct WholeTiles {
  Runs runs;
  Tiles tiles;

  explicit WholeTiles(const Runs& given) : runs(given), tiles(runs, runs.summed_rows()) {}
  Index size() const { return tiles.size(); }

  FOVEAL_FUNCTION void operator()(const Team<>& team, int number) const {
    const Tiles::Tile tile = tiles[number];
    int kinds = 0;
    with_type(runs.dtype, [&](auto zero) { kinds = sum_tile<decltype(zero)>(team, runs, tile); });
    team.each_thread([&](int thread) {
      if (thread < kinds)
        runs.set_scaling(tile.run * runs.channels + tile.left + thread, team.scratch<Sums>()[thread]);
    });
    team.barrier();
    with_type(runs.dtype, [&](auto zero) { scale_tile<decltype(zero)>(team, runs, tile); });
  }
};

template <class Job, int Resident = 6>
void launch(Context& context, const Kernel& kernel, std::span<const Runs> batch, int scratch_bytes) {
  const PooledVector<Job> jobs(batch.begin(), batch.end());
  for_each_gpu_team<team_threads, Resident, Job>(context, kernel, jobs, scratch_bytes);
}

}  // namespace

void run_on_gpu(Context& context, std::span<const Runs> batch) {
  constexpr int scratch_bytes = team_threads * sizeof(Sums);
  if (std::all_of(batch.begin(), batch.end(), [](const Runs& runs) { return runs.bands() == 1; }))
    return launch<WholeTiles, 4>(context, {summing.label, "one team sums and scales a small sample"}, batch,
                                 scratch_bytes);
  with_type(batch[0].dtype, [&]<class T>(T) {
    launch<SumTiles<T>>(context, summing, batch, scratch_bytes);
    launch<Finish>(context, finishing, batch, scratch_bytes);
    launch<ScaleTiles<T>>(context, scaling, batch, 0);
  });
}

}  // namespace foveal::standardize
