// The image kernel on a GPU, where values are only moved: by pads, flips and the `nearest` filter, along two
// axes or three. A team lists the sources of its tile's rows and columns, and then gathers aligned packs.
#include <bit>

#include "backends/gpu_address.hpp"
#include "backends/gpu_loops.hpp"
#include "backends/pack.hpp"
#include "ops/image/kernel/gpu_simple.hpp"
#include "ops/image/kernel/words.hpp"

namespace foveal {
namespace {

constexpr int width = 4;             // elements in a pack
constexpr int most_row_packs = 256;  // of a tile
constexpr int no_source = lowest_of<int>;

// One spatial axis; an Axis has much that these kernels would only carry along.
struct Line {
  Filter filter;
  Frames::Span content;
  int origin;
  int direction;
  Divisor length;
  Index from_stride;
  Index to_stride;

  explicit Line(const Axis& axis)
      : filter(axis.filter),
        content(axis.frames.pads == 0 ? Frames::Span{0, axis.length} : axis.frames.content()),
        origin(axis.origin),
        direction(axis.direction),
        length(axis.length),
        from_stride(axis.from_stride),
        to_stride(axis.to_stride) {}

  FOVEAL_FUNCTION Index source(int position) const {
    return filter.nearest(origin + direction * position) * from_stride;
  }
};

template <class Word>
struct alignas(16) Row {
  const Word* from;  // null in the border
  Word* to;
};

template <class Word>
struct GatherMoves {
  static constexpr int depth = sizeof(Word) >= 4 ? 2 : 4;  // packs in flight

  const Word* from;
  Word* to;
  Word fill;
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
  int phases;  // at which rows start within a pack: 1 or `width`

  GatherMoves(const ImageJob& job, const Axis& slices, int channels, Word border, int packs_a_team)
      : from(static_cast<const Word*>(job.from) + job.from_offset),
        to(static_cast<Word*>(job.to)),
        fill(border),
        z(slices),
        y(job.y),
        x(job.x),
        from_image_stride(job.from_image_stride),
        to_image_stride(job.to_image_stride),
        from_lane_stride(job.from_lane_stride),
        to_channel_stride(job.to_channel_stride),
        planes(job.writes_planes() ? channels : 1),
        pixel_lanes(channels / planes.value()),
        shares_rows(std::abs(from_lane_stride) <= 1),
        row_elements(job.x.length * pixel_lanes.value()),
        row_count(static_cast<int>(job.images * planes.value() * slices.length * job.y.length)) {
    const Index strides =
        to_image_stride | z.to_stride | y.to_stride | (planes.value() > 1 ? to_channel_stride : 0);
    const bool is_aligned = strides % width == 0 && misalignment(to, width * sizeof(Word)) == 0;
    phases = is_aligned ? 1 : width;
    const int row_packs = divide_up(row_elements + phases - 1, width);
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
    const bool has_source = z.content.holds(slice.remainder) && y.content.holds(row.remainder);
    return {has_source ? from + (plane.quotient * from_image_stride + plane.remainder * from_lane_stride +
                                 z.source(slice.remainder) + y.source(row.remainder))
                       : nullptr,
            to + (plane.quotient * to_image_stride + plane.remainder * to_channel_stride +
                  slice.remainder * z.to_stride + row.remainder * y.to_stride)};
  }

  // Scratch holds the rows, and then the sources of a row's packs for each phase.
  int scratch_bytes() const { return (tile_rows + phases * tile_packs.value()) * pack_bytes; }

  FOVEAL_FUNCTION void list_columns(int left, int thread, int* columns) const {
    const int length = tile_packs.value() * width;
    FOVEAL_NO_UNROLL
    for (int i = thread - (phases - 1); i < length; i += team_threads) {
      const Divisor::Result pixel = pixel_lanes.divide(greater(left + i, 0));
      const int source = left + i >= 0 && x.content.holds(pixel.quotient)
                             ? static_cast<int>(x.source(pixel.quotient) + pixel.remainder * from_lane_stride)
                             : no_source;
      FOVEAL_UNROLL
      for (int phase = 0; phase < width; ++phase) {
        if (phase < phases && static_cast<unsigned>(i + phase) < static_cast<unsigned>(length))
          columns[phase * length + i + phase] = source;
      }
    }
  }

  FOVEAL_FUNCTION void gather(int left, int count, int thread, const Row<Word>* rows,
                              const Pack<int, width>* columns) const {
    using Value = decltype(+Word{});  // a register each, so that no load waits for the one before it
    FOVEAL_NO_UNROLL
    for (int next = thread; next < count; next += depth * team_threads) {
      Value values[depth][width];
      Word* targets[depth];
      int firsts[depth];
      FOVEAL_UNROLL
      for (int i = 0; i < depth; ++i) {
        const Divisor::Result place = tile_packs.divide(lesser(next + i * team_threads, count - 1));
        const Row<Word> row = rows[place.quotient];
        const auto phase = static_cast<int>(
            static_cast<unsigned>(misalignment(row.to, width * sizeof(Word))) / sizeof(Word));
        const Pack<int, width> sources = columns[phase * tile_packs.value() + place.remainder];
        firsts[i] = left + place.remainder * width - phase;
        targets[i] = stepped(row.to, firsts[i], 1);
        FOVEAL_UNROLL
        for (int k = 0; k < width; ++k)
          values[i][k] =
              row.from == nullptr || sources[k] == no_source ? fill : *stepped(row.from, sources[k], 1);
      }
      FOVEAL_UNROLL
      for (int i = 0; i < depth; ++i) {
        if (next + i * team_threads >= count) break;
        Pack<Word, width> pack;
        FOVEAL_UNROLL
        for (int k = 0; k < width; ++k) pack[k] = static_cast<Word>(values[i][k]);
        if (firsts[i] >= 0 && firsts[i] + width <= row_elements) {
          store_pack(targets[i], pack);
          continue;
        }
        FOVEAL_UNROLL
        for (int k = 0; k < width; ++k) {
          if (static_cast<unsigned>(firsts[i] + k) < static_cast<unsigned>(row_elements))
            targets[i][k] = pack[k];
        }
      }
    }
  }

  FOVEAL_FUNCTION void operator()(const Team<>& team, int number) const {
    const Divisor::Result tile = across.divide(number);
    const int left = tile.remainder * tile_packs.value() * width;
    const int top = tile.quotient * tile_rows;
    const int height = lesser(tile_rows, row_count - top);
    auto* rows = team.scratch<Row<Word>>();
    team.each_thread([&](int thread) {
      list_columns(left, thread, team.scratch<int>(tile_rows * pack_bytes));
      if (const int row = team_threads - 1 - thread; row < height) rows[row] = row_at(top + row);
    });
    team.barrier();
    team.each_thread([&](int thread) {
      gather(left, height * tile_packs.value(), thread, rows,
             team.scratch<Pack<int, width>>(tile_rows * pack_bytes));
    });
  }
};

// NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): jobs come from a span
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

         std::max({row_span, job.x.length * lanes, job.images * channels * z.length * job.y.length}) <=
             longest_side;
}

}  // namespace

template <class Real, class Job>
bool run_moves_on_gpu(Context& context, const Program<Real>& program, std::span<const Job> jobs, Real fill) {
  if (program.from != program.to || program.lane_steps > 0 || program.mixes) return false;
  Index packs = 0;
  bool resamples = false;
  bool has_pads = false;
  for (const Job& job : jobs) {
    const ImageJob& slices = slices_of(job);
    const Axis z = depth_of(job);
    if (!fits(slices, z, program.channels)) return false;
    packs += slices.images * program.channels * z.length * slices.y.length * slices.x.length / width;
    resamples = resamples || slices.resamples() || !z.filter.is_identity();
    has_pads = has_pads || slices.x.frames.pads > 0;
  }
  // The tables pay once the GPU is full, and for dtypes that have no other kernel of their own.
  const bool has_plain_form = program.to == DType::u8 || program.to == DType::f16 || program.to == DType::f32;
  const bool pays = resamples ? packs >= context.concurrency() / 2 || sizeof(Real) == 8
                              : has_pads && (packs >= 4 * Index{context.concurrency()} || !has_plain_form);
  if (!tunable("gather by tables", pays)) return false;
  const auto usual =
      static_cast<int>(std::bit_floor(std::clamp<std::uint64_t>(4 * packs / context.concurrency(), 4, 16)));
  const int packs_a_team = team_threads * tunable("packs a thread", usual, {2, 4, 8, 16, 32});
  with_word<Real>(program.to, [&](auto border) {
    using Word = decltype(border);
    with_type_stored_as<Word, Real>(program.to,
                                    [&](auto zero) { border = bits_as<Word>(narrow<decltype(zero)>(fill)); });
    PooledVector<GatherMoves<Word>> work;
    work.reserve(jobs.size());
    int scratch_bytes = 0;
    for (const Job& job : jobs) {
      const auto& added =
          work.emplace_back(slices_of(job), depth_of(job), program.channels, border, packs_a_team);
      scratch_bytes = std::max(scratch_bytes, added.scratch_bytes());
    }
    for_each_gpu_team<team_threads, 4, GatherMoves<Word>>(
        context, {image_label, "values only move; packs gathered by tables"}, work, scratch_bytes);
  });
  return true;
}

template bool run_moves_on_gpu(Context&, const Program<float>&, std::span<const ImageJob>, float);
template bool run_moves_on_gpu(Context&, const Program<double>&, std::span<const ImageJob>, double);
template bool run_moves_on_gpu(Context&, const Program<float>&, std::span<const VolumeJob>, float);
template bool run_moves_on_gpu(Context&, const Program<double>&, std::span<const VolumeJob>, double);

}  // namespace foveal
