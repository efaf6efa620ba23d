// standardize on the host. Vectors run along the rows of a tile, with an accumulator for each column.
#include "backends/host_loops.hpp"
#include "backends/lines.hpp"
#include "backends/vector_dtypes.hpp"
#include "ops/image/standardize/runs.hpp"

namespace foveal::standardize {
namespace {

constexpr Index lanes = lane_count<double>;

// A pass takes as long for a value as copying so many bytes.
constexpr Index value_cost = 12;

// Calls `body(offset, values, count)` for each row.
template <class T, class Body>
void for_each_row(const T* from, const Tiles::Tile& tile, int width, const Body& body) {
  constexpr Index ahead = 4096 / sizeof(T);
  for (Index at = tile.begin; at < tile.end; at += width) {
    const Index count = std::min<Index>(tile.columns, tile.end - at);
    if (at + ahead < tile.end) prefetch(from + at + ahead, count * Index{sizeof(T)});
    body(at, from + at, count);
  }
}

int used_columns(const Tiles::Tile& tile) {
  return static_cast<int>(std::min<Index>(tile.columns, tile.end - tile.begin));
}

// Fills `count` values with repeats of the first `period`.
void repeat(double* line, int period, int count) {
  for (int done = period; done < count; done *= 2)
    std::copy_n(line, std::min(done, count - done), line + done);
}

struct SumTiles {
  const Runs* runs;
  Tiles tiles{*runs, runs->summed_rows()};

  Index size() const { return tiles.size(); }
  Index bytes() const { return runs->count * runs->length * value_cost; }

  void sum(const Tiles::Tile& tile) const {
    const int kinds = std::min(runs->channels, tile.columns);
    alignas(64) double firsts[tile_columns];
    alignas(64) double distances[tile_columns];
    alignas(64) double squares[tile_columns];
    const int columns = used_columns(tile);
    std::fill_n(distances, columns, 0);
    std::fill_n(squares, columns, 0);
    for (int i = 0; i < kinds; ++i) firsts[i] = runs->first_value(tile.run, tile.left + i);
    repeat(firsts, kinds, columns);
    with_type(runs->dtype, [&]<class T>(T) {
      for_each_row(static_cast<const T*>(runs->from), tile, tiles.width(),
                   [&](Index, const T* values, Index count) {
                     const Lanes<double> tag;
                     Index i = 0;
                     for (Vector<double> v[2]; i + 2 * lanes <= count; i += 2 * lanes) {
                       load_vectors<double>(values + i, v);
                       unrolled<2>([&](int half) {
                         const Index at = i + half * lanes;
                         const auto distance = v[half] - simd::Load(tag, firsts + at);
                         simd::Store(simd::Load(tag, distances + at) + distance, tag, distances + at);
                         simd::Store(exact_fma<double>(distance, distance, simd::Load(tag, squares + at)),
                                     tag, squares + at);
                       });
                     }
                     for (; i < count; ++i)
                       add_distance(widen<double>(values[i]) - firsts[i], distances[i], squares[i]);
                   });
    });
    for (int kind = 0; kind < kinds; ++kind) {
      Sums total{};
      for (int i = kind; i < columns; i += kinds) total.add({distances[i], squares[i]});
      runs->sums[(tile.run * runs->channels + tile.left + kind) * tiles.bands() + tile.band] = total;
    }
  }

  void operator()(Index begin, Index end) const {
    for (Index number = begin; number < end; ++number) sum(tiles[number]);
  }
};

struct Finish {
  const Runs* runs;
  Index bands = runs->bands();

  Index size() const { return runs->kinds(); }
  Index bytes() const { return size() * bands * Index{sizeof(Sums)}; }

  void operator()(Index begin, Index end) const {
    for (Index kind = begin; kind < end; ++kind) {
      Sums total{};
      for (Index band = 0; band < bands; ++band) total.add(runs->sums[kind * bands + band]);
      runs->set_scaling(kind, total);
    }
  }
};

struct ScaleTiles {
  const Runs* runs;
  bool past_cache = false;
  Tiles tiles{*runs, scaled_rows};

  Index size() const { return tiles.size(); }
  Index bytes() const { return runs->count * runs->length * value_cost; }

  template <class T>
  void scale(const Tiles::Tile& tile, LineWriter& writer) const {
    using Result = FractionalOf<T>;
    const int kinds = std::min(runs->channels, tile.columns);
    const Scaling* scalings = runs->scalings + tile.run * runs->channels + tile.left;
    alignas(64) double means[tile_columns];
    alignas(64) double scales[tile_columns];
    for (int i = 0; i < kinds; ++i) {
      means[i] = scalings[i].mean;
      scales[i] = scalings[i].scale;
    }
    for (double* line : {means, scales}) repeat(line, kinds, used_columns(tile));
    for_each_row(static_cast<const T*>(runs->from), tile, tiles.width(),
                 [&](Index at, const T* values, Index count) {
                   writer.seek(static_cast<Result*>(runs->to) + at);
                   auto* const results = writer.piece<Result>();
                   const Lanes<double> tag;
                   Index i = 0;
                   for (Vector<double> v[2]; i + 2 * lanes <= count; i += 2 * lanes) {
                     load_vectors<double>(values + i, v);
                     unrolled<2>([&](int half) {
                       v[half] = (v[half] - simd::Load(tag, means + i + half * lanes)) *
                                 simd::Load(tag, scales + i + half * lanes);
                     });
                     store_vectors<double>(v, results + i);
                   }
                   for (; i < count; ++i)
                     results[i] = narrow<Result>(Scaling{means[i], scales[i]}(widen<double>(values[i])));
                   writer.advance(count * Index{sizeof(Result)});
                 });
  }

  void operator()(Index begin, Index end) const {
    LineWriter writer(runs->to, past_cache);
    for (Index number = begin; number < end; ++number)
      with_type(runs->dtype, [&]<class T>(T) { scale<T>(tiles[number], writer); });
  }
};

template <class Job>
PooledVector<Job> jobs_of(std::span<const Runs> batch) {
  PooledVector<Job> jobs;
  jobs.reserve(batch.size());
  for (const Runs& runs : batch) jobs.push_back({&runs});
  return jobs;
}

}  // namespace

void run_on_host(const Context& context, std::span<const Runs> batch) {
  for_each_span<SumTiles>(context, summing, jobs_of<SumTiles>(batch));
  for_each_span<Finish>(context, finishing, jobs_of<Finish>(batch));
  auto jobs = jobs_of<ScaleTiles>(batch);
  Index bytes = 0;
  for (const Runs& runs : batch)
    bytes += runs.count * runs.length * (size_of(runs.dtype) + size_of(fractional(runs.dtype)));
  for (ScaleTiles& job : jobs) job.past_cache = exceeds_cache(bytes) && job.runs->from != job.runs->to;
  for_each_span<ScaleTiles>(context, scaling, jobs);
}

}  // namespace foveal::standardize
