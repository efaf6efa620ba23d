// The volume kernel on a GPU, for wide filters, doubles, and pads before the resampling. A team takes a tile
// through a slab. It blends each source slice across into scratch, and from there down into a ring of the
// last few slices.
#include "ops/image/kernel/gpu_wide_taps.hpp"
#include "ops/image/kernel/volume_job.hpp"

namespace foveal {
namespace {

constexpr int tile_columns = 32;
constexpr int thread_rows = team_threads / tile_columns;
constexpr int at_once = 4;  // rows that a thread sums together
constexpr int most_rows = at_once * thread_rows;
constexpr int most_depth = 32;

template <class Real>
struct ThreePasses {
  VolumeJob job;
  Program<Real> program;
  int taps_across;
  int taps_down;
  int taps_deep;
  int slab_depth;
  Divisor slabs;
  Tiling tiling;

  // Takes the tallest tiles that leave room for several teams on a multiprocessor.
  ThreePasses(const VolumeJob& given, const Program<Real>& values, int depth)
      : job(given),
        program(values),
        taps_across(job.slices.x.filter.most_taps()),
        taps_down(job.slices.y.filter.most_taps()),
        taps_deep(job.z.filter.most_taps()),
        slab_depth(divide_up(job.z.length, divide_up(job.z.length, depth))),
        slabs(divide_up(job.z.length, slab_depth)) {
    int rows = most_rows;
    while (rows > 1 && scratch_bytes(rows) > (rows > thread_rows ? 32 << 10 : most_scratch_bytes)) rows /= 2;
    tiling = Tiling(job.slices, program.lanes, rows, tile_columns);
  }

  Index size() const { return job.slices.images * slabs.value() * tiling.tiles_of_image(); }

  Index scratch_bytes(int rows) const {
    const Index weights =
        Index{taps_across} * tile_columns + Index{taps_down} * rows + Index{taps_deep} * slab_depth;
    const Index lines =
        Index{taps_deep} * rows + round_up<Index>(most_spanned(job.slices.y.filter, rows), at_once);
    return Index{sizeof(Taps)} * (tile_columns + most_rows + most_depth) +
           Index{sizeof(Real)} * (weights + lines * tile_columns);
  }

  struct Tile : Tiling::Place {
    int front;
    int depth;
    Taps* column_taps;     // [tile_columns]
    Taps* row_taps;        // [most_rows]
    Taps* slice_taps;      // [most_depth]
    Real* column_weights;  // [taps_across][tile_columns]
    Real* row_weights;     // [row][taps_down]
    Real* slice_weights;   // [slice][taps_deep]
    Real* ring;            // [taps_deep][row][tile_columns]
    Real* between;         // [source row][tile_columns]
  };

  FOVEAL_FUNCTION Tile locate(const Team<>& team, int number) const {
    Tile tile{};
    static_cast<Tiling::Place&>(tile) = tiling.locate(number);
    const Divisor::Result slab = slabs.divide(tile.image);
    tile.image = slab.quotient;
    tile.front = slab.remainder * slab_depth;
    tile.depth = lesser(slab_depth, job.z.length - tile.front);
    tile.column_taps = team.scratch<Taps>();
    tile.row_taps = tile.column_taps + tile_columns;
    tile.slice_taps = tile.row_taps + most_rows;
    tile.column_weights = reinterpret_cast<Real*>(tile.slice_taps + most_depth);
    tile.row_weights = tile.column_weights + taps_across * tile_columns;
    tile.slice_weights = tile.row_weights + taps_down * tiling.rows();
    tile.ring = tile.slice_weights + taps_deep * slab_depth;
    tile.between = tile.ring + taps_deep * tiling.rows() * tile_columns;
    return tile;
  }

  FOVEAL_FUNCTION void weigh(const Tile& tile, int thread) const {
    const auto blend = program.template blend<Real>();
    const int row = thread - tile_columns;
    const int slice = row - most_rows;
    if (row < 0) {
      store_taps(job.slices.x, blend, tile.left + thread, tile.column_taps[thread],
                 tile.column_weights + thread, tile_columns);
    } else if (row < tiling.rows()) {
      store_taps(job.slices.y, blend, tile.top + row, tile.row_taps[row], tile.row_weights + row * taps_down,
                 1);
    } else if (slice >= 0 && slice < tile.depth) {
      store_taps(job.z, blend, tile.front + slice, tile.slice_taps[slice],
                 tile.slice_weights + slice * taps_deep, 1);
    }
  }

  FOVEAL_FUNCTION Taps source_rows(const Tile& tile) const {
    return spanning(tile.row_taps[0], tile.row_taps[tiling.rows() - 1]);
  }

  template <class T>
  FOVEAL_FUNCTION void blend_across(const Tile& tile, int source_slice, int column, int first_row) const {
    const ImageJob& slices = job.slices;
    const Taps taps = tile.column_taps[column];
    const Taps span = source_rows(tile);
    const Index start = slices.from_offset + tile.image * slices.from_image_stride +
                        tile.group * slices.from_lane_stride + source_slice * job.z.from_stride;
    FOVEAL_NO_UNROLL
    for (int row = first_row * at_once; row < span.count; row += thread_rows * at_once) {
      const auto row_of = [&](int i) { return span.first + lesser(row + i, span.count - 1); };
      Real sums[at_once];
      if (job.z.source_frames.pads > 0) {
        const int layer = job.z.source_frames.layer(source_slice);
        sum_taps(tile.column_weights + column, tile_columns, taps.count, sums, [&](int tap, int i) {
          return source_pixel<Real, T>(program, slices, start, tile.group, row_of(i), taps.first + tap,
                                       layer);
        });
      } else {
        const auto step = static_cast<int>(slices.x.from_stride);
        const T* from[at_once];
        FOVEAL_UNROLL
        for (int i = 0; i < at_once; ++i) {
          from[i] = stepped(static_cast<const T*>(slices.from) + (start + taps.first * step), row_of(i),
                            static_cast<int>(slices.y.from_stride));
        }
        sum_taps(tile.column_weights + column, tile_columns, taps.count, sums,
                 [&](int tap, int i) { return widen<Real>(from[i][tap * step]); });
      }
      FOVEAL_UNROLL
      for (int i = 0; i < at_once; ++i)
        tile.between[(row + i) * tile_columns + column] = program.template blend<Real>().across(sums[i]);
    }
  }

  FOVEAL_FUNCTION void blend_down(const Tile& tile, int source_slice, int column, int first_row) const {
    const int origin = column - source_rows(tile).first * tile_columns;
    Real* to = tile.ring + source_slice % taps_deep * tiling.rows() * tile_columns + column;
    FOVEAL_NO_UNROLL
    for (int row = first_row; row < tiling.rows(); row += thread_rows) {
      const Taps taps = tile.row_taps[row];
      const Real* from = tile.between + (origin + taps.first * tile_columns);
      Real sum[1];
      sum_taps(tile.row_weights + row * taps_down, 1, taps.count, sum,
               [&](int tap, int) { return from[tap * tile_columns]; });
      to[row * tile_columns] = program.template blend<Real>().across(sum[0]);
    }
  }

  FOVEAL_FUNCTION void write_slice(const Tile& tile, int slice, bool has_content, int column,
                                   int first_row) const {
    const ImageJob& slices = job.slices;
    const int x = tile.left + column;
    const int z = tile.front + slice;
    const int rows = lesser(tiling.rows(), slices.y.length - tile.top);
    if (x >= slices.x.length || first_row >= rows) return;
    Real values[at_once]{};
    if (has_content) {
      const Taps taps = tile.slice_taps[slice];
      const int slot = taps.first % taps_deep;
      compute_channel<AnyForm<Real>>(program, tile.group, values, [&](int, Real(&sums)[at_once]) {
        sum_taps(tile.slice_weights + slice * taps_deep, 1, taps.count, sums, [&](int tap, int i) {
          const int own = slot + tap < taps_deep ? slot + tap : slot + tap - taps_deep;
          return tile
              .ring[(own * tiling.rows() + lesser(first_row + i * thread_rows, rows - 1)) * tile_columns +
                    column];
        });
      });
    }
    if (job.z.frames.pads > 0) {
      const int outer = greater(job.z.frames.layer(z), slices.x.frames.layer(x));
      FOVEAL_UNROLL
      for (int i = 0; i < at_once; ++i) {
        const int layer = greater(outer, slices.y.frames.layer(tile.top + first_row + i * thread_rows));
        if (layer > 0) values[i] = program.fill(layer, tile.group);
      }
    }
    const Index start = tile.image * slices.to_image_stride + tile.group * slices.to_channel_stride +
                        z * job.z.to_stride + x * slices.x.to_stride;
    with_type_within<Real>(program.to, [&](auto zero) {
      using T = decltype(zero);
      FOVEAL_UNROLL
      for (int i = 0; i < at_once; ++i) {
        const int row = first_row + i * thread_rows;
        if (row < rows)
          *stepped(static_cast<T*>(slices.to) + start, tile.top + row, static_cast<int>(slices.y.to_stride)) =
              narrow<T>(values[i]);
      }
    });
  }

  FOVEAL_FUNCTION void operator()(const Team<>& team, int number) const {
    const Tile tile = locate(team, number);
    team.each_thread([&](int thread) { weigh(tile, thread); });
    team.barrier();
    int unseen = 0;  // the first source slice that has not been in the ring
    FOVEAL_NO_UNROLL
    for (int i = 0; i < tile.depth; ++i) {
      const int slice = job.z.direction > 0 ? i : tile.depth - 1 - i;
      const bool has_content = job.z.frames.content().holds(tile.front + slice);
      const Taps taps = tile.slice_taps[slice];
      FOVEAL_NO_UNROLL
      for (unseen = greater(unseen, taps.first); has_content && unseen < taps.first + taps.count; ++unseen) {
        team.each_thread([&](unsigned thread) {
          program.template blend<Real>().template with_pixel_type<true>([&](auto zero) {
            blend_across<decltype(zero)>(tile, unseen, thread % tile_columns, thread / tile_columns);
          });
        });
        team.barrier();
        team.each_thread(
            [&](unsigned thread) { blend_down(tile, unseen, thread % tile_columns, thread / tile_columns); });
        team.barrier();
      }
      team.each_thread([&](unsigned thread) {
        write_slice(tile, slice, has_content, thread % tile_columns, thread / tile_columns);
      });
    }
  }
};

}  // namespace

template <class Real>
bool run_three_passes_on_gpu(Context& context, const Program<Real>& program,
                             std::span<const VolumeJob> jobs) {
  if (program.mixes || needs_double(program.from) != std::is_same_v<Real, double>) return false;
  Index tiles = 0;
  for (const VolumeJob& job : jobs) {
    const ImageJob& slices = job.slices;
    if (!job.has_content() || !has_small_offsets(slices) ||
        Index{slices.y.filter.from()} * tile_columns > longest_side)
      return false;
    tiles += slices.images * program.lanes * job.z.length * divide_up(slices.y.length, most_rows) *
             divide_up(slices.x.length, tile_columns);
  }
  const int depth = tunable(
      "slices a team",
      static_cast<int>(std::clamp<Index>(tiles * team_threads / context.concurrency(), 8, most_depth)),
      {2, 4, 8, 16, most_depth});
  PooledVector<ThreePasses<Real>> work;
  work.reserve(jobs.size());
  Index scratch_bytes = 0;
  for (const VolumeJob& job : jobs) {
    const auto& added = work.emplace_back(job, program, depth);
    scratch_bytes = std::max(scratch_bytes, added.scratch_bytes(added.tiling.rows()));
  }
  if (scratch_bytes > most_scratch_bytes) return false;
  for_each_gpu_team<team_threads, 4, ThreePasses<Real>>(
      context, {volume_label, "three passes through scratch"}, work, static_cast<int>(scratch_bytes));
  return true;
}

template bool run_three_passes_on_gpu(Context&, const Program<float>&, std::span<const VolumeJob>);
template bool run_three_passes_on_gpu(Context&, const Program<double>&, std::span<const VolumeJob>);

}  // namespace foveal
