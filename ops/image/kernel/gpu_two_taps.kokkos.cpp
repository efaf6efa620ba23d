// The image kernel on a GPU, for filters of at most two taps. Each result is gathered straight from the
// source.
#include <algorithm>

#include "backends/gpu_loops.hpp"
#include "ops/image/kernel/gpu_columns.hpp"

namespace foveal {
namespace {

constexpr int rows_at_once = 4;
constexpr int most_rounds = 4;

// Nothing is rounded between the passes here, which the compiler should know.
template <class Sum>
FOVEAL_FUNCTION Blend<Sum> unrounded(DType dtype = DType::f32) {
  return {dtype, false};
}

template <class Sum>
struct alignas(16) TwoTaps {
  int offsets[2];  // equal for a lone tap
  Sum weights[2];

  TwoTaps() = default;

  FOVEAL_FUNCTION TwoTaps(const Axis& axis, int position) : weights{0, 0} {
    const int resampled = nearest_resampled(axis, position);
    const Taps taps = axis.filter.taps(resampled);
    offsets[0] = taps.first * static_cast<int>(axis.from_stride);
    offsets[1] = (taps.first + taps.count - 1) * static_cast<int>(axis.from_stride);
    axis.filter.weigh(unrounded<Sum>(), resampled, taps, [&](int tap, Sum weight) {
      weights[0] = tap == 0 ? weight : weights[0];
      weights[1] = tap == 0 ? 0 : weight;
    });
  }

  FOVEAL_FUNCTION Sum blend(Sum a, Sum b) const {
    const Sum sum = Blend<Sum>::add(Blend<Sum>::start(weights[0], a, 2), weights[1], b);
    return Blend<Sum>::fixed || offsets[0] != offsets[1] ? sum : a;
  }
};

// A team takes a tile; a thread takes one of its columns in every plane, for a few rounds of rows. Where the
// output holds whole pixels, each channel of a pixel is a column.
template <class Sum, class Form>
struct GatherTaps {
  ImageJob job;
  Program<float> program;
  int planes;
  int column_bits;  // a tile is 1 << column_bits columns wide
  int rounds;
  int tile_rows;
  Divisor pixel_columns;
  Divisor tiles_across;
  Divisor tiles_down;

  GatherTaps(const ImageJob& given, const Program<float>& values, int thread_rounds)
      : job(given),
        program(values),
        planes(job.writes_planes() ? program.channels : 1),
        rounds(thread_rounds) {
    pixel_columns = Divisor(program.channels / planes);
    const int columns = job.x.length * pixel_columns.value();
    column_bits = 7;
    while (column_bits > 5 && round_up(columns, 1 << column_bits) - columns > columns / 16) --column_bits;
    tile_rows = (team_threads >> column_bits) * rounds * rows_at_once;
    tiles_across = Divisor(divide_up(columns, 1 << column_bits));
    tiles_down = Divisor(divide_up(job.y.length, tile_rows));
  }

  Index size() const { return job.images * tiles_down.value() * tiles_across.value(); }

  template <class T>
  FOVEAL_FUNCTION void gather(const T* from, const TwoTaps<Sum>& across, const TwoTaps<Sum>* downs,
                              float (&values)[rows_at_once]) const {
    const auto blend = unrounded<Sum>();
    const T* left = from + across.offsets[0];
    const T* right = from + across.offsets[1];
    FOVEAL_UNROLL
    for (int i = 0; i < rows_at_once; ++i) {
      const TwoTaps<Sum> down = downs[i];
      const auto row = [&](int offset) {
        return blend.across(across.blend(blend.load(left[offset]), blend.load(right[offset])));
      };
      values[i] = static_cast<float>(blend.down(down.blend(row(down.offsets[0]), row(down.offsets[1]))));
    }
  }

  FOVEAL_FUNCTION void do_column(int image, int top, int column, const TwoTaps<Sum>* downs,
                                 bool has_content) const {
    const Divisor::Result pixel = pixel_columns.divide(column);
    if (pixel.quotient >= job.x.length) return;
    const TwoTaps<Sum> across = has_content ? TwoTaps<Sum>(job.x, pixel.quotient) : TwoTaps<Sum>{};
    const Index start = job.from_offset + image * job.from_image_stride;
    FOVEAL_NO_UNROLL
    for (int row = 0; row < rounds * rows_at_once && top + row < job.y.length; row += rows_at_once) {
      FOVEAL_NO_UNROLL
      for (int plane = 0; plane < planes; ++plane) {
        const auto read = [&](int lane, float(&values)[rows_at_once]) {
          unrounded<Sum>(program.from).with_pixel_type([&](auto zero) {
            gather(static_cast<const decltype(zero)*>(job.from) + (start + lane * job.from_lane_stride),
                   across, downs + row, values);
          });
        };
        write_column<Form, rows_at_once>(program, job, image, plane + pixel.remainder, top + row,
                                         pixel.quotient, read);
      }
    }
  }

  FOVEAL_FUNCTION void operator()(const Team<>& team, int tile) const {
    const Divisor::Result across = tiles_across.divide(tile);
    const Divisor::Result down = tiles_down.divide(across.quotient);
    const int top = down.remainder * tile_rows;
    const Frames::Span rows = job.y.frames.content();
    const bool has_content =
        greater(top, rows.begin) < lesser(top + tile_rows, rows.end) && job.x.frames.content().length() > 0;
    auto* downs = team.scratch<TwoTaps<Sum>>();
    if (has_content) {
      team.each_thread([&](int thread) {
        if (thread < tile_rows) downs[thread] = TwoTaps<Sum>(job.y, top + thread);
      });
      team.barrier();
    }
    team.each_thread([&](int thread) {
      const int row = (thread >> column_bits) * rounds * rows_at_once;
      const int column = (across.remainder << column_bits) + (thread & ((1 << column_bits) - 1));
      do_column(down.quotient, top + row, column, downs + row, has_content);
    });
  }
};

template <class Sum, class Form>
void launch(Context& context, const Program<float>& program, std::span<const ImageJob> jobs) {
  Index pixels = 0;
  for (const ImageJob& job : jobs) pixels += job.images * job.y.length * job.x.length;
  const auto rounds =
      static_cast<int>(std::clamp<Index>(pixels / context.concurrency() / rows_at_once / 4, 1, most_rounds));
  std::vector<GatherTaps<Sum, Form>> work;
  work.reserve(jobs.size());
  for (const ImageJob& job : jobs) work.emplace_back(job, program, rounds);
  constexpr int most_rows = team_threads / 32 * most_rounds * rows_at_once;
  for_each_gpu_team<team_threads, Form::plain ? 4 : 3, GatherTaps<Sum, Form>>(
      context, {image_label, "at most two taps, gathered directly"}, work, most_rows * sizeof(TwoTaps<Sum>));
}

}  // namespace

bool run_two_taps_on_gpu(Context& context, const Program<float>& program, std::span<const ImageJob> jobs) {
  const auto fits = [&](const ImageJob& job) {
    return job.y.filter.most_taps() <= 2 && job.x.filter.most_taps() <= 2 && job.x.source_frames.pads == 0 &&
           has_small_offsets(job) && (job.writes_planes() || job.writes_pixels(program.channels));
  };
  if (program.rounds_between_passes || !std::all_of(jobs.begin(), jobs.end(), fits)) return false;
  if (program.from == DType::u8) {
    with_u8_form(program, jobs, [&](auto form) { launch<int, decltype(form)>(context, program, jobs); });
  } else {
    launch<float, AnyForm<float>>(context, program, jobs);
  }
  return true;
}

}  // namespace foveal
