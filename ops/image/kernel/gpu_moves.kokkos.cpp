// The image kernel on a GPU, where values are only moved: by pads, flips and the `nearest` filter, along two
// axes or three. A team lists the sources of its tile's rows and columns, and then gathers aligned packs.
#include <bit>

#include "backends/gpu_address.hpp"
#include "backends/gpu_loops.hpp"
#include "backends/pack.hpp"
#include "ops/image/kernel/volume_job.hpp"
#include "ops/image/kernel/words.hpp"

namespace foveal {
namespace {

constexpr int width = 4;             // elements in a pack
constexpr int most_row_packs = 256;  // of a tile
constexpr int table_pitch = most_row_packs + 8;

// One spatial axis; an Axis has much that these kernels would only carry along.
struct Line {
  Filter filter;
  Frames frames;
  int origin;
  int direction;
  Divisor length;
  Index from_stride;
  Index to_stride;

  explicit Line(const Axis& axis)
      : filter(axis.filter),
        frames(axis.frames),
        origin(axis.origin),
        direction(axis.direction),
        length(axis.length),
        from_stride(axis.from_stride),
        to_stride(axis.to_stride) {}

  // The border takes the nearest position of the content, so that loads need no branch.
  FOVEAL_FUNCTION Index source(int position) const {
    if (frames.content().length() == 0) return 0;
    const int shown = clamped(position, frames.content().begin, frames.content().end - 1);
    return filter.nearest(origin + direction * shown) * from_stride;
  }
};

template <class Word>
struct Row {
  const Word* from;
  Word* to;
  int layer;
  int plane;
};

template <class Word, class Real>
struct GatherMoves {
  static constexpr int depth = sizeof(Word) >= 4 ? 2 : 4;  // packs in flight

  const Word* from;
  Word* to;
  const Real* fills;
  Line z, y, x;
  Index from_image_stride, to_image_stride;
  Index from_lane_stride, to_channel_stride;
  Divisor planes;       // the channels are either planes,
  Divisor pixel_lanes;  // or lie side by side in a row
  bool shares_rows;     // of the source among the planes, which then take turns
  int row_elements;
  int row_count;
  Divisor across;
  Divisor tile_packs;  // of one row
  int tile_rows;
  DType dtype;

  GatherMoves(const ImageJob& job, const Axis& slices, const Program<Real>& program, int packs_a_team)
      : from(static_cast<const Word*>(job.from) + job.from_offset),
        to(static_cast<Word*>(job.to)),
        fills(program.fills),
        z(slices),
        y(job.y),
        x(job.x),
        from_image_stride(job.from_image_stride),
        to_image_stride(job.to_image_stride),
        from_lane_stride(job.from_lane_stride),
        to_channel_stride(job.to_channel_stride),
        planes(job.writes_planes() ? program.channels : 1),
        pixel_lanes(program.channels / planes.value()),
        shares_rows(std::abs(from_lane_stride) <= 1),
        row_elements(job.x.length * pixel_lanes.value()),
        row_count(static_cast<int>(job.images * planes.value() * slices.length * job.y.length)),
        dtype(program.to) {
    const Index strides =
        to_image_stride | z.to_stride | y.to_stride | (planes.value() > 1 ? to_channel_stride : 0);
    const bool is_aligned = strides % width == 0 && misalignment(to, width * sizeof(Word)) == 0;
    const int row_packs = divide_up(row_elements + (is_aligned ? 0 : width - 1), width);
    across = Divisor(divide_up(row_packs, most_row_packs));
    tile_packs = Divisor(divide_up(row_packs, across.value()));
    tile_rows = std::clamp(packs_a_team / tile_packs.value(), 1, team_threads);
  }

  Index size() const { return Index{divide_up(row_count, tile_rows)} * across.value(); }

  FOVEAL_FUNCTION Row<Word> row_at(int number) const {
    const Divisor::Result turn = planes.divide(number);
    const Divisor::Result row = y.length.divide(shares_rows ? turn.quotient : number);
    const Divisor::Result slice = z.length.divide(row.quotient);
    const Divisor::Result plane =
        shares_rows ? Divisor::Result{slice.quotient, turn.remainder} : planes.divide(slice.quotient);
    return {from + (plane.quotient * from_image_stride + plane.remainder * from_lane_stride +
                    z.source(slice.remainder) + y.source(row.remainder)),
            to + (plane.quotient * to_image_stride + plane.remainder * to_channel_stride +
                  slice.remainder * z.to_stride + row.remainder * y.to_stride),
            greater(z.frames.layer(slice.remainder), y.frames.layer(row.remainder)), plane.remainder};
  }

  // A row's packs start up to width - 1 elements early, so the table does. Neighbouring threads read
  // neighbouring entries.
  static FOVEAL_FUNCTION int entry_of(unsigned element) {
    return static_cast<int>(element % width * table_pitch + element / width);
  }

  FOVEAL_FUNCTION void finish(const Row<Word>& row, int first, Pack<Word, width> pack) const {
    const Frames::Span shown = x.frames.content();
    const int lanes = pixel_lanes.value();
    if (row.layer == 0 && first >= shown.begin * lanes && first + width <= shown.end * lanes)
      return store_pack(row.to + first, pack);
    if (x.frames.pads > 0) {
      FOVEAL_UNROLL
      for (int k = 0; k < width; ++k) {
        const Divisor::Result pixel = pixel_lanes.divide(clamped(first + k, 0, row_elements - 1));
        const int layer = greater(row.layer, x.frames.layer(pixel.quotient));
        if (layer == 0) continue;
        const Real fill = fills[(layer - 1) * planes.value() * lanes + row.plane + pixel.remainder];
        with_type_stored_as<Word, Real>(
            dtype, [&](auto zero) { pack[k] = bits_as<Word>(narrow<decltype(zero)>(fill)); });
      }
    }
    if (first >= 0 && first + width <= row_elements) return store_pack(row.to + first, pack);
    FOVEAL_UNROLL
    for (int k = 0; k < width; ++k) {
      if (first + k >= 0 && first + k < row_elements) row.to[first + k] = pack[k];
    }
  }

  FOVEAL_FUNCTION void operator()(const Team<>& team, int number) const {
    const Divisor::Result tile = across.divide(number);
    const int left = tile.remainder * tile_packs.value() * width;
    const int top = tile.quotient * tile_rows;
    const int height = lesser(tile_rows, row_count - top);
    auto* columns = team.scratch<int>();
    auto* rows = team.scratch<Row<Word>>(width * table_pitch * sizeof(int));
    team.each_thread([&](int thread) {
      FOVEAL_NO_UNROLL
      for (int i = thread; i < (tile_packs.value() + 1) * width; i += team_threads) {
        const Divisor::Result pixel =
            pixel_lanes.divide(clamped(left + i - (width - 1), 0, row_elements - 1));
        columns[entry_of(i)] =
            static_cast<int>(x.source(pixel.quotient) + pixel.remainder * from_lane_stride);
      }
      if (const int row = team_threads - 1 - thread; row < height) rows[row] = row_at(top + row);
    });
    team.barrier();
    team.each_thread([&](int thread) {
      const int count = height * tile_packs.value();
      FOVEAL_NO_UNROLL
      for (int next = thread; next < count; next += depth * team_threads) {
        Pack<Word, width> packs[depth];
        int firsts[depth];
        int own_rows[depth];
        FOVEAL_UNROLL
        for (int i = 0; i < depth; ++i) {
          const Divisor::Result place = tile_packs.divide(lesser(next + i * team_threads, count - 1));
          const Row<Word>& row = rows[own_rows[i] = place.quotient];
          const int first = place.remainder * width -
                            misalignment(row.to, width * sizeof(Word)) / static_cast<int>(sizeof(Word));
          firsts[i] = left + first;
          FOVEAL_UNROLL
          for (int k = 0; k < width; ++k)
            packs[i][k] =
                row.layer > 0 ? Word{} : *stepped(row.from, columns[entry_of(first + k + width - 1)], 1);
        }
        FOVEAL_UNROLL
        for (int i = 0; i < depth; ++i) {
          if (next + i * team_threads < count) finish(rows[own_rows[i]], firsts[i], packs[i]);
        }
      }
    });
  }
};

const ImageJob& slices_of(const ImageJob& job) { return job; }
const ImageJob& slices_of(const VolumeJob& job) { return job.slices; }
Axis depth_of(const VolumeJob& job) { return job.z; }
Axis depth_of(const ImageJob& /*job*/) { return {}; }

bool fits(const ImageJob& job, const Axis& z, int channels) {
  const auto picks = [](const Axis& axis) {
    return axis.filter.most_taps() == 1 && axis.source_frames.pads == 0;
  };
  const Index lanes = job.writes_planes() ? 1 : channels;
  const Index row_span =
      job.x.filter.from() * std::abs(job.x.from_stride) + (lanes - 1) * std::abs(job.from_lane_stride);
  return picks(z) && picks(job.y) && picks(job.x) && (job.writes_planes() || job.writes_pixels(channels)) &&
         job.x.frames.content().length() > 0 &&
         std::max({row_span, job.x.length * lanes, job.images * channels * z.length * job.y.length}) <=
             longest_side;
}

}  // namespace

template <class Real, class Job>
bool run_moves_on_gpu(Context& context, const Program<Real>& program, std::span<const Job> jobs) {
  if (program.from != program.to || program.lane_steps > 0 || program.mixes) return false;
  Index packs = 0;
  for (const Job& job : jobs) {
    const ImageJob& slices = slices_of(job);
    const Axis z = depth_of(job);
    if (!fits(slices, z, program.channels)) return false;
    packs += slices.images * program.channels * z.length * slices.y.length * slices.x.length / width;
  }
  if ((sizeof(Real) == 8 && size_of(program.to) < 4) || !tunable("gather by tables", true)) return false;
  // Small inputs get few packs a thread, so that they fill the GPU.
  const auto usual =
      static_cast<int>(std::bit_floor(std::clamp<std::uint64_t>(packs / context.concurrency(), 1, 16)));
  const int packs_a_team = team_threads * tunable("packs a thread", usual, {2, 4, 8, 16, 32});
  with_word<Real>(program.to, [&](auto word) {
    using Word = decltype(word);
    if constexpr (sizeof(Real) == 4 || sizeof(Word) >= 4) {
      PooledVector<GatherMoves<Word, Real>> work;
      work.reserve(jobs.size());
      for (const Job& job : jobs) work.emplace_back(slices_of(job), depth_of(job), program, packs_a_team);
      for_each_gpu_team<team_threads, 4, GatherMoves<Word, Real>>(
          context, {image_label, "values only move; packs gathered by tables"}, work,
          width * table_pitch * sizeof(int) + team_threads * sizeof(Row<Word>));
    }
  });
  return true;
}

template bool run_moves_on_gpu(Context&, const Program<float>&, std::span<const ImageJob>);
template bool run_moves_on_gpu(Context&, const Program<double>&, std::span<const ImageJob>);
template bool run_moves_on_gpu(Context&, const Program<float>&, std::span<const VolumeJob>);
template bool run_moves_on_gpu(Context&, const Program<double>&, std::span<const VolumeJob>);

}  // namespace foveal
