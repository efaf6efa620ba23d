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
  for (; at < end; at += Index{at_once} * width) {
    const auto left = static_cast<int>(lesser<Index>(end - at, highest_of<int>));
    T values[at_once]{};
    FOVEAL_UNROLL
    for (int i = 0; i < at_once; ++i) {
      if (i * width < left) values[i] = from[at + i * width];
    }
    FOVEAL_UNROLL
    for (int i = 0; i < at_once; ++i) {
      if (i * width < left) body(at + i * width, widen<double>(values[i]));
    }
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

template <class T>
struct SumTiles {
  Runs runs;
  Tiles tiles;

  bool finishes;  // where a tile has all values of its kinds

  SumTiles(const Runs& given, bool alone) : runs(given), tiles(runs, runs.summed_rows()), finishes(alone) {}
  Index size() const { return tiles.size(); }

  FOVEAL_FUNCTION void operator()(const Team<>& team, int number) const {
    const Tiles::Tile tile = tiles[number];
    const int kinds = lesser(runs.channels, tile.columns);
    const auto* from = static_cast<const T*>(runs.from);
    Sums* sums = team.scratch<Sums>();
    team.each_thread([&](int thread) {
      if (thread >= tile.columns) return;
      const auto first = widen<double>(from[tile.run * runs.length + tile.left + thread % kinds]);
      Sums own{};
      walk_column(from, tile.begin + thread, tile.end, tiles.width(),
                  [&](Index, double value) { add_distance(value - first, own.distances, own.squares); });
      sums[thread] = own;
    });
    fold(team, tile.columns, kinds);
    team.each_thread([&](int thread) {
      if (thread >= kinds) return;
      const Index kind = tile.run * runs.channels + tile.left + thread;
      if (finishes) return runs.set_scaling(kind, sums[thread]);
      runs.sums[kind * tiles.bands() + tile.band] = sums[thread];
    });
    if (!finishes) return;
    team.barrier();
    scale_tile<T>(team, runs, tile);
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

template <class Job, class... Options>
void launch(Context& context, const Kernel& kernel, std::span<const Runs> batch, int scratch_bytes,
            Options... options) {
  PooledVector<Job> jobs;
  jobs.reserve(batch.size());
  for (const Runs& runs : batch) jobs.emplace_back(runs, options...);
  for_each_gpu_team<team_threads, 6, Job>(context, kernel, jobs, scratch_bytes);
}

}  // namespace

void run_on_gpu(Context& context, std::span<const Runs> batch) {
  with_type(batch[0].dtype, [&]<class T>(T) {
    constexpr int scratch_bytes = team_threads * sizeof(Sums);
    if (std::all_of(batch.begin(), batch.end(), [](const Runs& runs) { return runs.bands() == 1; }))
      return launch<SumTiles<T>>(context, {summing.label, "one team sums and scales a small sample"}, batch,
                                 scratch_bytes, true);
    launch<SumTiles<T>>(context, summing, batch, scratch_bytes, false);
    launch<Finish>(context, finishing, batch, scratch_bytes);
    launch<ScaleTiles<T>>(context, scaling, batch, 0);
  });
}

}  // namespace foveal::standardize
