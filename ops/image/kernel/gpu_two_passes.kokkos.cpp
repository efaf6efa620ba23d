// The image kernel on a GPU, for wide filters. A team blends its tile's source rows across into scratch, and
// then blends those down.
#include <algorithm>

#include "backends/gpu_loops.hpp"
#include "ops/image/kernel/gpu_columns.hpp"

namespace foveal {
namespace {

constexpr int tile_columns = 32;
constexpr int most_tile_rows = 32;
constexpr int most_tile_lanes = 4;
constexpr int thread_rows = team_threads / tile_columns;
constexpr int rows_at_once = 4;

template <class Sum, class Form>
struct TwoPasses {
  using Between = typename Blend<Sum>::Between;

  ImageJob job;
  Program<float> program;
  int taps_across;
  int taps_down;
  int tile_lanes;
  int tile_rows = 0;
  int source_rows = 0;  // the most that a tile blends, rounded up to whole rounds
  Divisor lane_groups;
  Divisor tiles_across;
  Divisor tiles_down;

  // Takes the tallest tile, up to `rows`, that leaves room for several teams on a multiprocessor.
  TwoPasses(const ImageJob& given, const Program<float>& values, int rows)
      : job(given),
        program(values),
        taps_across(job.x.filter.most_taps()),
        taps_down(job.y.filter.most_taps()),
        tile_lanes(divide_up(program.lanes, divide_up(program.lanes, most_tile_lanes))) {
    const Filter& down = job.y.filter;
    for (tile_rows = rows;; tile_rows /= 2) {
      const Index span = Index{tile_rows - 1} * down.from() / std::max(down.to(), 1) + taps_down + 1;
      source_rows = static_cast<int>(round_up<Index>(std::min<Index>(span, down.from()), rows_at_once));
      if (tile_rows == rows_at_once || scratch_bytes() <= (tile_rows > 8 ? 28 << 10 : most_scratch_bytes))
        break;
    }
    lane_groups = Divisor(divide_up(program.lanes, tile_lanes));
    tiles_across = Divisor(divide_up(job.x.length, tile_columns));
    tiles_down = Divisor(divide_up(job.y.length, tile_rows));
  }

  Index size() const { return job.images * tiles_down.value() * tiles_across.value() * lane_groups.value(); }

  Index scratch_bytes() const {
    return Index{sizeof(Taps)} * (tile_columns + most_tile_rows) +
           Index{sizeof(Sum)} * (Index{taps_across} * tile_columns + Index{taps_down} * tile_rows) +
           Index{sizeof(Between)} * tile_lanes * source_rows * tile_columns;
  }

  struct Tile {
    int image;
    int first_lane;
    int lanes;
    int left;
    int top;
    Taps* column_taps;    // [tile_columns]
    Taps* row_taps;       // [most_tile_rows]
    Sum* row_weights;     // [taps_down][tile_rows]
    Sum* column_weights;  // [taps_across][tile_columns]
    Between* between;     // [tile_lanes][source_rows][tile_columns]
  };

  FOVEAL_FUNCTION Taps weigh(const Axis& axis, int position, Sum* weights, int pitch, int most) const {
    const int resampled = nearest_resampled(axis, position);
    const Taps taps = axis.filter.taps(resampled);
    axis.filter.weigh(program.blend<Sum>(), resampled, taps,
                      [&](int tap, Sum weight) { weights[tap * pitch] = weight; });
    for (int tap = taps.count; tap < most; ++tap) weights[tap * pitch] = 0;
    return taps;
  }

  // The source rows that the tile blends. A flip puts the first of them last.
  FOVEAL_FUNCTION Taps source_span(const Tile& tile) const {
    const Taps a = tile.row_taps[0];
    const Taps b = tile.row_taps[tile_rows - 1];
    const int first = lesser(a.first, b.first);
    return {first, greater(a.first + a.count, b.first + b.count) - first};
  }

  // `read(i, tap)` gives a tap of the i-th of a round's rows.
  template <class Read>
  FOVEAL_FUNCTION void blend_across(const Sum* weights, int taps, Between* to, const Read& read) const {
    const auto blend = program.blend<Sum>();
    Sum sums[rows_at_once];
    FOVEAL_UNROLL
    for (int i = 0; i < rows_at_once; ++i) sums[i] = blend.start(weights[0], read(i, 0), taps);
    for (int tap = 1; tap < taps; ++tap) {
      const Sum weight = weights[tap * tile_columns];
      FOVEAL_UNROLL
      for (int i = 0; i < rows_at_once; ++i) sums[i] = blend.add(sums[i], weight, read(i, tap));
    }
    FOVEAL_UNROLL
    for (int i = 0; i < rows_at_once; ++i) to[i * tile_columns] = static_cast<Between>(blend.across(sums[i]));
  }

  template <class T>
  FOVEAL_FUNCTION void first_pass(const Tile& tile, int thread) const {
    const int column = thread % tile_columns;
    if (!job.x.frames.content().holds(tile.left + column)) return;
    const Taps taps = tile.column_taps[column];
    const Taps span = source_span(tile);
    const Sum* weights = tile.column_weights + column;
    const auto pixel_stride = static_cast<int>(job.x.from_stride);
    FOVEAL_NO_UNROLL
    for (int row = thread / tile_columns * rows_at_once; row < span.count;
         row += thread_rows * rows_at_once) {
      const auto y = [&](int i) { return span.first + lesser(row + i, span.count - 1); };
      FOVEAL_NO_UNROLL
      for (int k = 0; k < tile.lanes; ++k) {
        const int lane = tile.first_lane + k;
        const Index start =
            job.from_offset + tile.image * job.from_image_stride + lane * job.from_lane_stride;
        Between* to = tile.between + (k * source_rows + row) * tile_columns + column;
        if (!Form::plain && job.x.source_frames.pads > 0) {
          blend_across(weights, taps.count, to, [&](int i, int tap) {
            return source_pixel<Sum, T>(program, job, start, lane, y(i), taps.first + tap);
          });
          continue;
        }
        const T* from[rows_at_once];
        FOVEAL_UNROLL
        for (int i = 0; i < rows_at_once; ++i) {
          from[i] = static_cast<const T*>(job.from) + start +
                    (y(i) * static_cast<int>(job.y.from_stride) + taps.first * pixel_stride);
        }
        blend_across(weights, taps.count, to,
                     [&](int i, int tap) { return Blend<Sum>::load(from[i][tap * pixel_stride]); });
      }
    }
  }

  FOVEAL_FUNCTION void blend_down(const Tile& tile, int lane, int row, int column,
                                  float (&values)[rows_at_once]) const {
    const auto blend = program.blend<Sum>();
    const Between* plane = tile.between +
                           ((lane - tile.first_lane) * source_rows - source_span(tile).first) * tile_columns +
                           column;
    FOVEAL_UNROLL
    for (int i = 0; i < rows_at_once; ++i) {
      const Taps taps = tile.row_taps[row + i];
      const Between* from = plane + taps.first * tile_columns;
      const Sum* weights = tile.row_weights + row + i;
      Sum sum = blend.start(weights[0], from[0], taps.count);
      for (int tap = 1; tap < taps.count; ++tap)
        sum = blend.add(sum, weights[tap * tile_rows], from[tap * tile_columns]);
      values[i] = static_cast<float>(blend.down(sum));
    }
  }

  FOVEAL_FUNCTION void second_pass(const Tile& tile, int thread) const {
    const int column = thread % tile_columns;
    const int channels = !Form::plain && program.mixes ? program.channels : tile.lanes;
    const int rounds = tile_rows / rows_at_once;
    if (tile.left + column >= job.x.length) return;
    FOVEAL_NO_UNROLL
    for (int item = thread / tile_columns; item < rounds * channels; item += thread_rows) {
      const int row = (item & (rounds - 1)) * rows_at_once;
      if (tile.top + row >= job.y.length) continue;
      const int channel = tile.first_lane + (item >> (rounds == 8 ? 3 : rounds / 2));
      write_column<Form, rows_at_once>(
          program, job, tile.image, channel, tile.top + row, tile.left + column,
          [&](int lane, float(&values)[rows_at_once]) { blend_down(tile, lane, row, column, values); });
    }
  }

  FOVEAL_FUNCTION void operator()(const Team<>& team, int number) const {
    const Divisor::Result group = lane_groups.divide(number);
    const Divisor::Result across = tiles_across.divide(group.quotient);
    const Divisor::Result down = tiles_down.divide(across.quotient);
    Tile tile{};
    tile.image = down.quotient;
    tile.first_lane = group.remainder * tile_lanes;
    tile.lanes = lesser(tile_lanes, program.lanes - tile.first_lane);
    tile.left = across.remainder * tile_columns;
    tile.top = down.remainder * tile_rows;
    tile.column_taps = team.scratch<Taps>();
    tile.row_taps = tile.column_taps + tile_columns;
    tile.row_weights = reinterpret_cast<Sum*>(tile.row_taps + most_tile_rows);
    tile.column_weights = tile.row_weights + taps_down * tile_rows;
    tile.between = reinterpret_cast<Between*>(tile.column_weights + taps_across * tile_columns);

    const auto meets = [](Frames::Span span, int begin, int count) {
      return greater(begin, span.begin) < lesser(begin + count, span.end);
    };
    if (meets(job.y.frames.content(), tile.top, tile_rows) &&
        meets(job.x.frames.content(), tile.left, tile_columns)) {
      team.each_thread([&](int thread) {
        const int row = thread - tile_columns;
        if (row < 0) {
          tile.column_taps[thread] =
              weigh(job.x, tile.left + thread, tile.column_weights + thread, tile_columns, taps_across);
        } else if (row < tile_rows) {
          tile.row_taps[row] = weigh(job.y, tile.top + row, tile.row_weights + row, tile_rows, taps_down);
        }
      });
      team.barrier();
      team.each_thread([&](int thread) {
        program.blend<Sum>().with_pixel_type([&](auto zero) { first_pass<decltype(zero)>(tile, thread); });
      });
      team.barrier();
    }
    team.each_thread([&](int thread) { second_pass(tile, thread); });
  }
};

template <class Sum, class Form>
bool launch(Context& context, const Program<float>& program, std::span<const ImageJob> jobs) {
  Index pixels = 0;
  for (const ImageJob& job : jobs) pixels += job.images * job.y.length * job.x.length;
  int rows = most_tile_rows;
  while (rows > rows_at_once && pixels / tile_columns / rows < context.concurrency() / team_threads / 2)
    rows /= 2;
  std::vector<TwoPasses<Sum, Form>> work;
  work.reserve(jobs.size());
  Index scratch_bytes = 0;
  for (const ImageJob& job : jobs)
    scratch_bytes = std::max(scratch_bytes, work.emplace_back(job, program, rows).scratch_bytes());
  if (scratch_bytes > most_scratch_bytes) return false;
  for_each_gpu_team<team_threads, Form::plain ? 4 : 3, TwoPasses<Sum, Form>>(
      context, {image_label, "a wide filter, in two passes through scratch"}, work,
      static_cast<int>(scratch_bytes));
  return true;
}

}  // namespace

bool run_two_passes_on_gpu(Context& context, const Program<float>& program, std::span<const ImageJob> jobs) {
  if (!std::all_of(jobs.begin(), jobs.end(), has_small_offsets)) return false;
  if (program.from != DType::u8) return launch<float, AnyForm<float>>(context, program, jobs);
  return with_u8_form(program, jobs,
                      [&](auto form) { return launch<int, decltype(form)>(context, program, jobs); });
}

}  // namespace foveal
