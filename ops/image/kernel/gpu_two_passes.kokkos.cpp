// The image kernel on a GPU, for wide filters. A team blends its tile's source rows across into scratch, and
// then blends those down.
#include "ops/image/kernel/gpu_wide_taps.hpp"

namespace foveal {
namespace {

constexpr int tile_columns = 32;
constexpr int thread_rows = team_threads / tile_columns;
constexpr int rows_at_once = 4;  // of the source

template <class Sum, class Form, int Lanes>
struct TwoPasses {
  using Between = typename Blend<Sum>::Between;
  static constexpr int most_tile_rows = Lanes == 1 ? 128 : 64;  // enough work to repay the weights
  static constexpr int between_pitch = Lanes * tile_columns;

  ImageJob job;
  Program<float> program;
  Columns<Lanes> columns;
  int taps_across;
  int taps_down;
  Tiling tiling;

  // Takes the tallest tiles, up to `rows`, that leave room for several teams on a multiprocessor.
  TwoPasses(const ImageJob& given, const Program<float>& values, int rows)
      : job(given),
        program(values),
        columns(given, values),
        taps_across(job.x.filter.most_taps()),
        taps_down(job.y.filter.most_taps()) {
    while (rows > 1 && scratch_bytes(rows) > (rows > thread_rows ? 28 << 10 : most_scratch_bytes)) rows /= 2;
    tiling = Tiling(job, columns.groups(program), divide_up(job.y.length, divide_up(job.y.length, rows)),
                    tile_columns, columns.of_pixel());
  }

  Index size() const { return job.images * tiling.tiles_of_image(); }

  Index scratch_bytes(int rows) const {
    const Index source_rows = most_spanned(job.y.filter, rows);
    return Index{sizeof(Taps)} * (tile_columns + most_tile_rows) +
           Index{sizeof(Sum)} * (Index{taps_across} * tile_columns + Index{taps_down} * rows) +
           Index{sizeof(Between)} * round_up<Index>(source_rows, rows_at_once) * between_pitch;
  }

  struct Scratch {
    Taps* column_taps;    // [tile_columns]
    Taps* row_taps;       // [most_tile_rows]
    Sum* row_weights;     // [row][taps_down]
    Sum* column_weights;  // [taps_across][tile_columns]
    Between* between;     // [source row][Lanes][tile_columns]
  };

  FOVEAL_FUNCTION void weigh(const Tiling::Place& tile, const Scratch& scratch, int thread) const {
    const int row = thread - tile_columns;
    if (row >= tiling.rows()) return;
    const auto weigh_on = [&](const Axis& axis, int position, Sum* weights, int pitch) {
      store_taps(axis, program.blend<Sum>(), position, scratch.column_taps[thread], weights,
                 pitch);  // row_taps follow
    };
    row < 0
        ? weigh_on(job.x, columns.at(tile.left + thread, 0).x, scratch.column_weights + thread, tile_columns)
        : weigh_on(job.y, tile.top + row, scratch.row_weights + row * taps_down, 1);
  }

  // The source rows that the tile blends.
  FOVEAL_FUNCTION Taps source_span(const Scratch& scratch) const {
    return spanning(scratch.row_taps[0], scratch.row_taps[tiling.rows() - 1]);
  }

  template <class T>
  FOVEAL_FUNCTION void first_pass(const Tiling::Place& tile, const Scratch& scratch, int column,
                                  int first_row) const {
    const auto own = columns.at(tile.left + column, tile.group);
    if (!job.x.frames.content().holds(own.x)) return;
    const auto blend = program.blend<Sum>();
    const LaneGroup<Form, Lanes> group(program, job, own.group);
    const Taps taps = scratch.column_taps[column];
    const Taps span = source_span(scratch);
    const Index start = job.from_offset + tile.image * job.from_image_stride + group.start();
    const Index pixel_stride = job.x.from_stride;
    const auto row_stride = static_cast<int>(job.y.from_stride);
    const T* corner = static_cast<const T*>(job.from) +
                      (start + (span.first * row_stride + taps.first * static_cast<int>(pixel_stride)));
    FOVEAL_NO_UNROLL
    for (int row = first_row * rows_at_once; row < span.count; row += thread_rows * rows_at_once) {
      const auto row_of = [&](int i) { return lesser(row + i, span.count - 1); };
      Sum sums[rows_at_once * Lanes];
      if (job.x.source_frames.pads > 0 && !Form::plain) {
        sum_taps(scratch.column_weights + column, tile_columns, taps.count, sums, [&](int tap, int i) {
          return source_pixel<Sum, T>(program, job, start + group.offset(i % Lanes), group.lane(i % Lanes),
                                      span.first + row_of(i / Lanes), taps.first + tap);
        });
      } else {
        const T* from[rows_at_once];
        FOVEAL_UNROLL
        for (int i = 0; i < rows_at_once; ++i) from[i] = corner + row_of(i) * row_stride;
        sum_taps(scratch.column_weights + column, tile_columns, taps.count, sums, [&](int tap, int i) {
          if (tap > 0 && i % Lanes == 0) from[i / Lanes] += pixel_stride;
          return blend.load(from[i / Lanes][group.offset(i % Lanes)]);
        });
      }
      Between* to = scratch.between + row * between_pitch + column;
      FOVEAL_UNROLL
      for (int i = 0; i < rows_at_once * Lanes; ++i)
        to[i * tile_columns] = static_cast<Between>(blend.across(sums[i]));
    }
  }

  FOVEAL_FUNCTION void second_pass(const Tiling::Place& tile, const Scratch& scratch, int column,
                                   int first_row) const {
    const auto own = columns.at(tile.left + column, tile.group);
    const int x = own.x;
    if (x >= job.x.length) return;
    const int count = lesser(tiling.rows(), job.y.length - tile.top);
    const Frames::Span rows = part_within(
        job.x.frames.content().holds(x) ? job.y.frames.content() : Frames::Span{}, tile.top, count);
    const ColumnWriter<Form, Lanes> writer(program, job, LaneGroup<Form, Lanes>(program, job, own.group),
                                           tile.image, x);
    writer.fill(tile.top + first_row, rows.begin, thread_rows);
    writer.fill(rows.end + first_row, tile.top + count, thread_rows);
    if (rows.length() == 0) return;

    const auto blend = program.blend<Sum>();
    const int pitch = taps_down;
    const int origin = column - source_span(scratch).first * between_pitch;
    FOVEAL_NO_UNROLL
    for (int y = rows.begin + first_row; y < rows.end; y += thread_rows) {
      const Taps taps = scratch.row_taps[y - tile.top];
      const Between* from = scratch.between + (origin + taps.first * between_pitch);
      Sum sums[Lanes];
      sum_taps(scratch.row_weights + (y - tile.top) * pitch, 1, taps.count, sums,
               [&](int tap, int k) -> Sum { return from[tap * between_pitch + k * tile_columns]; });
      float pixel[Lanes];
      FOVEAL_UNROLL
      for (int k = 0; k < Lanes; ++k) pixel[k] = static_cast<float>(blend.down(sums[k]));
      writer.write(y, pixel);
    }
  }

  FOVEAL_FUNCTION void operator()(const Team<>& team, int number) const {
    const Tiling::Place tile = tiling.locate(number);
    Scratch scratch{};
    scratch.column_taps = team.scratch<Taps>();
    scratch.row_taps = scratch.column_taps + tile_columns;
    scratch.row_weights = reinterpret_cast<Sum*>(scratch.row_taps + most_tile_rows);
    scratch.column_weights = scratch.row_weights + taps_down * tiling.rows();
    scratch.between = reinterpret_cast<Between*>(scratch.column_weights + taps_across * tile_columns);

    const Frames::Span shown{job.x.frames.content().begin * columns.of_pixel(),
                             job.x.frames.content().end * columns.of_pixel()};
    if (part_within(job.y.frames.content(), tile.top, tiling.rows()).length() > 0 &&
        part_within(shown, tile.left, tile_columns).length() > 0) {
      team.each_thread([&](int thread) { weigh(tile, scratch, thread); });
      team.barrier();
      team.each_thread([&](unsigned thread) {
        with_source_type<Sum, Form>(program, [&](auto zero) {
          first_pass<decltype(zero)>(tile, scratch, thread % tile_columns, thread / tile_columns);
        });
      });
      team.barrier();
    }
    team.each_thread(
        [&](unsigned thread) { second_pass(tile, scratch, thread % tile_columns, thread / tile_columns); });
  }
};

}  // namespace

bool run_two_passes_on_gpu(Context& context, const Program<float>& program, std::span<const ImageJob> jobs) {
  const auto fits = [](const ImageJob& job) {
    return has_small_offsets(job) && Index{job.y.filter.from()} * 3 * tile_columns <= longest_side;
  };
  if (!std::all_of(jobs.begin(), jobs.end(), fits)) return false;
  return with_column_form(context, program, jobs, [&](auto sum, auto form, auto lanes) {
    using Job = TwoPasses<decltype(sum), decltype(form), decltype(lanes)::value>;
    int rows = Job::most_tile_rows;
    const Index values = pixels_of(jobs) * divide_up(program.lanes, lanes());
    while (rows > thread_rows && values / tile_columns / rows < context.concurrency() / team_threads)
      rows /= 2;
    rows = tunable("rows a tile", rows, {4, 8, 16, 32, Job::most_tile_rows});
    PooledVector<Job> work;
    work.reserve(jobs.size());
    Index scratch_bytes = 0;
    for (const ImageJob& job : jobs) {
      const Job& added = work.emplace_back(job, program, rows);
      scratch_bytes = std::max(scratch_bytes, added.scratch_bytes(added.tiling.rows()));
    }
    if (scratch_bytes > most_scratch_bytes) return false;
    for_each_gpu_team<team_threads, decltype(form)::plain ? 5 : 2, Job>(
        context, {image_label, "a wide filter, in two passes through scratch"}, work,
        static_cast<int>(scratch_bytes));
    return true;
  });
}

}  // namespace foveal
