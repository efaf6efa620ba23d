// How the marching volume kernel shares a job out. A team takes a tile of each slice of a slab. Its voxels
// follow each other row after row, so that no thread idles and stores are contiguous at any width.
#pragma once

#include "ops/image/kernel/gpu_columns.hpp"
#include "ops/image/kernel/volume_job.hpp"

namespace foveal::march {

inline constexpr int thread_voxels = 4;
inline constexpr int tile_voxels = thread_voxels * team_threads;

struct Tile {
  int volume;
  int lane;
  int first;  // of its voxels within a slice
  int top;
  int left;
  Frames::Span slab;
  Frames::Span shown;       // the slab's slices within the content
  TwoTaps<float>* depths;   // of those, in the source's order, and one more
  TwoTaps<float>* columns;  // from `left` on, and round the end of the row
  TwoTaps<float>* rows;     // from `top` on
};

struct Voxel {
  // Its first tap's bytes past the lowest of a slice. A signed offset would take two registers.
  unsigned from;
  int to;
  float across[2];
  float down[2];
  bool is_shown;
};

inline int lowest_offset(const Axis& axis) {
  return static_cast<int>(std::min<Index>((axis.filter.from() - 1) * axis.from_stride, 0));
}

struct Grid {
  VolumeJob job;
  Program<float> program;
  int slab_depth;
  int slice_voxels;
  int column_entries;  // in a team's tables of taps
  int row_entries;
  int lowest;  // of the offsets within a source slice
  Divisor width;
  Divisor lanes;
  Divisor tiles;
  Divisor slabs;

  Grid(const VolumeJob& given, const Program<float>& values, int slab_count)
      : job(given),
        program(values),
        slab_depth(std::clamp(divide_up(job.z.length, slab_count), 2, 128)),
        slice_voxels(job.slices.y.length * job.slices.x.length),
        column_entries(std::min(job.slices.x.length, tile_voxels)),
        row_entries(tile_voxels / job.slices.x.length + 2),
        lowest(lowest_offset(job.slices.y) + lowest_offset(job.slices.x)),
        width(job.slices.x.length),
        lanes(program.lanes),
        tiles(divide_up(slice_voxels, tile_voxels)),
        slabs(divide_up(job.z.length, slab_depth)) {}

  Index size() const { return job.slices.images * slabs.value() * tiles.value() * lanes.value(); }
  int table_bytes() const {
    return (slab_depth + 1 + column_entries + row_entries) * static_cast<int>(sizeof(TwoTaps<float>));
  }

  /// A team's tile, with its tables at `tables`, which are yet to be filled.
  FOVEAL_FUNCTION Tile tile_at(int number, TwoTaps<float>* tables) const {
    const Divisor::Result lane = lanes.divide(number);
    const Divisor::Result part = tiles.divide(lane.quotient);
    const Divisor::Result slab = slabs.divide(part.quotient);
    const Divisor::Result corner = width.divide(part.remainder * tile_voxels);
    const int begin = slab.remainder * slab_depth;
    const int depth = lesser(slab_depth, job.z.length - begin);
    return {slab.quotient,
            lane.remainder,
            part.remainder * tile_voxels,
            corner.quotient,
            corner.remainder,
            {begin, begin + depth},
            part_within(job.z.frames.content(), begin, depth),
            tables,
            tables + slab_depth + 1,
            tables + slab_depth + 1 + column_entries};
  }

  FOVEAL_FUNCTION int shown_slice(const Tile& tile, int number) const {
    return job.z.direction > 0 ? tile.shown.begin + number : tile.shown.end - 1 - number;
  }

  // Integers are finite, so a lone tap may have a neighbour of weight zero, and their loads need no
  // condition.
  template <class Form>
  static FOVEAL_FUNCTION TwoTaps<float> taps_in_slice(const Axis& axis, int position) {
    const auto taps = axis.filter.two_taps<float>(nearest_resampled(axis, position));
    if (!Form::from_integers || taps.positions[0] < axis.filter.from() - 1) return taps;
    return {{taps.positions[0] - 1, taps.positions[0]}, {0, 1}};
  }

  template <class Form>
  FOVEAL_FUNCTION void fill_tables(const Tile& tile, int thread) const {
    FOVEAL_NO_UNROLL
    for (int i = thread; i < column_entries; i += team_threads)
      tile.columns[i] = taps_in_slice<Form>(job.slices.x, width.divide(tile.left + i).remainder);
    // The short tables go to threads that have the least to do above.
    const int from_last = team_threads - 1 - thread;
    FOVEAL_NO_UNROLL
    for (int i = from_last; i < row_entries; i += team_threads)
      tile.rows[i] = taps_in_slice<Form>(job.slices.y, tile.top + i);
    if (const int i = from_last - 32; i >= 0 && i <= tile.shown.length()) {
      auto taps = job.z.filter.two_taps<float>(
          job.z.resampled(shown_slice(tile, lesser(i, tile.shown.length() - 1))));
      if (taps.positions[0] == taps.positions[1]) taps = {{taps.positions[0], taps.positions[0]}, {0, 1}};
      tile.depths[i] = taps;
    }
  }

  FOVEAL_FUNCTION int to_offset(int y, int x) const {
    return y * static_cast<int>(job.slices.y.to_stride) + x * static_cast<int>(job.slices.x.to_stride);
  }

  FOVEAL_FUNCTION Index to_start(const Tile& tile) const {
    return tile.volume * job.slices.to_image_stride + tile.lane * job.slices.to_channel_stride;
  }

  FOVEAL_FUNCTION Voxel locate(const Tile& tile, int index) const {
    const Axis& rows = job.slices.y;
    const Axis& columns = job.slices.x;
    const auto [y, x] = width.divide(lesser(index, slice_voxels - 1));
    const TwoTaps<float> across = tile.columns[x - tile.left + (x < tile.left ? columns.length : 0)];
    const TwoTaps<float> down = tile.rows[y - tile.top];
    const int from = down.positions[0] * static_cast<int>(rows.from_stride) +
                     across.positions[0] * static_cast<int>(columns.from_stride);
    return {static_cast<unsigned>(from - lowest) * size_of(program.from),
            to_offset(y, x),
            {across.weights[0], across.weights[1]},
            {down.weights[0], down.weights[1]},
            index < slice_voxels && rows.frames.content().holds(y) && columns.frames.content().holds(x)};
  }

  template <class Form>
  FOVEAL_FUNCTION void fill_border(const Tile& tile, int thread) const {
    FOVEAL_NO_UNROLL
    for (int index = tile.first + thread; index < lesser(tile.first + tile_voxels, slice_voxels);
         index += team_threads) {
      const Divisor::Result place = width.divide(index);
      const int own =
          greater(job.slices.y.frames.layer(place.quotient), job.slices.x.frames.layer(place.remainder));
      if (own == 0 && tile.shown.length() == tile.slab.length()) continue;
      const Index start = to_start(tile) + to_offset(place.quotient, place.remainder);
      FOVEAL_NO_UNROLL
      for (int z = tile.slab.begin; z < tile.slab.end; ++z) {
        const int layer = tile.shown.holds(z) ? own : greater(own, job.z.frames.layer(z));
        if (layer == 0) continue;
        Form::with_to(program, [&](auto zero) {
          using T = decltype(zero);
          *stepped(static_cast<T*>(job.slices.to) + start, z, static_cast<int>(job.z.to_stride)) =
              narrow<T>(program.fill(layer, tile.lane));
        });
      }
    }
  }
};

}  // namespace foveal::march
