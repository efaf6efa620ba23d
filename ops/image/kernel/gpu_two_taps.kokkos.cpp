// The image kernel on a GPU, for filters of at most two taps. Each result is gathered straight from the
// source.
#include "ops/image/kernel/gpu_columns.hpp"

namespace foveal {
namespace {

constexpr int most_thread_rows = 32;

// Nothing here is rounded between the passes or has a negative weight, which the compiler should know.
template <class Sum>
FOVEAL_FUNCTION Blend<Sum> simple_blend() {
  return {DType::f32, false, false};
}

// A team takes a tile, and a thread some rows of one of its columns.
template <class Sum, class Form, int Lanes>
struct GatherTaps {
  static constexpr int rows_at_once = Lanes == 1 ? 4 : 2;  // so that enough loads are in flight
  static constexpr int rows_ahead = 4;                     // are prefetched; more would overflow the cache

  ImageJob job;
  Program<float> program;
  Columns<Lanes> columns;
  int thread_rows;

  int column_bits = 7;  // a tile is 1 << column_bits columns wide
  Tiling tiling;

  GatherTaps(const ImageJob& given, const Program<float>& values, int most_rows)
      : job(given), program(values), columns(given, values) {
    // More rows repay a column's set-up better, but where memory sets the pace, short teams keep the GPU
    // fuller at the end.
    const Index column_bytes = std::abs(job.x.from_stride) * size_of(program.from) * job.x.filter.from() /
                               std::max(job.x.filter.to(), 1);
    thread_rows = tunable("rows a thread", std::min(most_rows, column_bytes > 3 ? 16 : most_thread_rows),
                          {4, 8, 16, most_thread_rows});

    const int width = job.x.length * columns.of_pixel();
    while (column_bits > 5 && round_up(width, 1 << column_bits) - width > width / 16) --column_bits;
    column_bits = tunable("bits of a tile's width", column_bits, {5, 6, 7, 8});
    tiling = Tiling(job, columns.groups(program), (team_threads >> column_bits) * thread_rows,
                    1 << column_bits, columns.of_pixel());
    // Tiles of the border below are quick, so they fill the GPU while the last of the others end.
    tiling.put_last(job.images, divide_up(job.y.length, tiling.rows()) -
                                    divide_up(job.y.frames.content().end, tiling.rows()));
  }

  Index size() const { return job.images * tiling.tiles_of_image(); }

  // `downs[y]` holds the taps of row y, and some that are valid past the last.
  template <class T>
  FOVEAL_FUNCTION void gather(const T* from, int x, Frames::Span rows, const TwoTaps<Sum>* downs,
                              const LaneGroup<Form, Lanes>& group,
                              const ColumnWriter<Form, Lanes>& writer) const {
    const auto blend = simple_blend<Sum>();
    const auto across = job.x.filter.two_taps<Sum>(job.x.resampled(x));
    const auto column_stride = static_cast<int>(job.x.from_stride);
    const auto row_stride = static_cast<int>(job.y.from_stride);
    const T* left = from + across.positions[0] * column_stride;
    const T* right = from + across.positions[1] * column_stride;
    // The loop below would wait for memory once a round. Neighbouring threads share cache lines, so each asks
    // ahead for only one of a round's source rows.
    const auto ask_for_round = [&](int y) {
      const int row = y + static_cast<int>(static_cast<unsigned>(x) / 2 % rows_at_once);
      if (row < rows.end) prefetch_on_gpu(stepped(left, downs[row].positions[x & 1], row_stride));
    };
    FOVEAL_NO_UNROLL
    for (int y = rows_at_once; y < rows_ahead; y += rows_at_once) ask_for_round(rows.begin + y);
    FOVEAL_NO_UNROLL
    for (int y = rows.begin; y < rows.end; y += rows_at_once) {
      ask_for_round(y + rows_ahead);
      float pixels[rows_at_once][Lanes];
      FOVEAL_UNROLL
      for (int i = 0; i < rows_at_once; ++i) {
        const TwoTaps<Sum> down = downs[y + i];
        FOVEAL_UNROLL
        for (int k = 0; k < Lanes; ++k) {
          const auto row = [&](int position) {
            return blend.across(
                across.blend(blend.load(stepped(left, position, row_stride)[group.offset(k)]),
                             blend.load(stepped(right, position, row_stride)[group.offset(k)])));
          };
          pixels[i][k] =
              static_cast<float>(blend.down(down.blend(row(down.positions[0]), row(down.positions[1]))));
        }
      }
      FOVEAL_UNROLL
      for (int i = 0; i < rows_at_once; ++i) {
        if (i == 0 || y + i < rows.end) writer.write(y + i, pixels[i]);
      }
    }
  }

  FOVEAL_FUNCTION void do_column(const Tiling::Place& tile, int top, int column,
                                 const TwoTaps<Sum>* downs) const {
    const auto own = columns.at(column, tile.group);
    const int x = own.x;
    if (x >= job.x.length || top >= job.y.length) return;
    const int count = lesser(thread_rows, job.y.length - top);
    const Frames::Span rows =
        part_within(job.x.frames.content().holds(x) ? job.y.frames.content() : Frames::Span{}, top, count);
    const LaneGroup<Form, Lanes> group(program, job, own.group);
    const ColumnWriter<Form, Lanes> writer(program, job, group, tile.image, x);
    writer.fill(top, rows.begin, 1);
    writer.fill(rows.end, top + count, 1);
    if (rows.length() == 0) return;
    const Index start = job.from_offset + tile.image * job.from_image_stride + group.start();
    with_source_type<Sum, Form>(program, [&](auto zero) {
      gather(static_cast<const decltype(zero)*>(job.from) + start, x, rows, downs, group, writer);
    });
  }

  FOVEAL_FUNCTION void operator()(const Team<>& team, int number) const {
    const Tiling::Place tile = tiling.locate(number);
    auto* downs = team.scratch<TwoTaps<Sum>>();
    if (part_within(job.y.frames.content(), tile.top, tiling.rows()).length() > 0) {
      team.each_thread([&](int thread) {
        for (int row = thread; row < tiling.rows() + rows_at_once; row += team_threads)
          downs[row] = job.y.filter.two_taps<Sum>(nearest_resampled(job.y, tile.top + row));
      });
      team.barrier();
    }
    team.each_thread([&](int thread) {
      do_column(tile, tile.top + (thread >> column_bits) * thread_rows,
                tile.left + (thread & ((1 << column_bits) - 1)), downs - tile.top);
    });
  }
};

}  // namespace

bool run_two_taps_on_gpu(Context& context, const Program<float>& program, std::span<const ImageJob> jobs) {
  const auto fits = [&](const ImageJob& job) {
    return job.y.filter.is_narrow() && job.x.filter.is_narrow() && job.x.source_frames.pads == 0 &&
           has_small_offsets(job);
  };
  if (program.rounds_between_passes || !std::all_of(jobs.begin(), jobs.end(), fits)) return false;
  return with_column_form(context, program, jobs, [&](auto sum, auto form, auto lanes) {
    using Job = GatherTaps<decltype(sum), decltype(form), decltype(lanes)::value>;
    // Small inputs get few rows a thread, so that they fill the GPU twice over. But below eight rows, a
    // column's set-up takes most of the time.
    const Index rounds = pixels_of(jobs) * divide_up(program.lanes, lanes()) / context.concurrency();
    const auto rows = static_cast<int>(std::clamp<Index>(
        greater<Index>(rounds / 8 * 4, lesser<Index>(rounds * 4, 8)), Job::rows_at_once, most_thread_rows));
    PooledVector<Job> work;
    work.reserve(jobs.size());
    int most_rows = 0;
    for (const ImageJob& job : jobs)
      most_rows = std::max(most_rows, work.emplace_back(job, program, rows).tiling.rows());
    for_each_gpu_team<team_threads, decltype(form)::plain ? 4 : 2, Job>(
        context, {image_label, "at most two taps, gathered directly"}, work,
        (most_rows + Job::rows_at_once) * static_cast<int>(sizeof(TwoTaps<int>)));
    return true;
  });
}

}  // namespace foveal
