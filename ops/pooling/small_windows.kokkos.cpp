// Pooling on a GPU where one thread scans whole windows, with 32-bit positions.
//
// A thread takes a pack of channels of one pixel, or else one channel of a few pixels above each other. It
// cuts the window's rows into segments of two or three taps, and loads several segments before it uses any.
// Taps are moved into the data instead of being tested, so no load waits on a branch. Sums run in scan order.
#include <algorithm>
#include <bit>
#include <utility>

#include "backends/gpu_loops.hpp"
#include "ops/pooling/accumulators.hpp"

namespace foveal::pooling {
namespace {

constexpr Index most_position = highest_of<std::int32_t>;

enum class Mode : std::uint8_t { average, maximum, indexed };

struct SmallAxis : BasicAxis<int> {
  Divisor divisor;
  int reach;
  int pitch;        // between positions, in elements
  int step;         // between taps, in elements
  int index_pitch;  // the same two, as indices count
  int index_step;

  SmallAxis(const Axis& axis, Index elements, Index indices)
      : BasicAxis<int>{static_cast<int>(axis.length),   static_cast<int>(axis.outputs),
                       static_cast<int>(axis.kernel),   static_cast<int>(axis.stride),
                       static_cast<int>(axis.dilation), static_cast<int>(axis.leading),
                       static_cast<int>(axis.trailing)},
        divisor(axis.dilation),
        reach(static_cast<int>(axis.reach())),
        pitch(static_cast<int>(elements)),
        step(static_cast<int>(axis.step() * elements)),
        index_pitch(static_cast<int>(indices)),
        index_step(static_cast<int>(axis.step() * indices)) {}

  template <bool Dilated>
  FOVEAL_FUNCTION Taps<int> window(int output) const {
    return Dilated ? taps(output, divisor) : taps(output, Undilated{});
  }
};

FOVEAL_FUNCTION int nearest(int tap, const Taps<int>& taps) { return lesser(tap, taps.count - 1); }

// How a variant shares out and scans the windows.
struct Tiling {
  int channels;
  int rows;
  int width;
};

// A run of a sample's outer axis, short enough for 32-bit positions.
struct Piece {
  Plan plan;
  Index first_offset;
  bool has_outer_rows;  // the outer axis of a 1D pooling stands in for H, so that a thread still has several
                        // rows
};

PooledVector<Piece> pieces_of(const Rule& rule, std::span<const Plan> plans) {
  PooledVector<Piece> pieces;
  for (const Plan& plan : plans) {
    const Index results = plan.windows() * plan.inner;
    const Index most_outer = std::max<Index>(most_position / 2 / std::max(plan.volume(), results), 1);
    for (Index first = 0; first < plan.outer; first += most_outer) {
      Plan part = plan;
      part.outer = std::min(most_outer, plan.outer - first);
      part.input = static_cast<const std::byte*>(plan.input) + first * plan.volume() * size_of(rule.dtype);
      part.output = static_cast<std::byte*>(plan.output) + first * results * size_of(rule.output_dtype());
      if (rule.indexed)
        part.indices = static_cast<std::byte*>(plan.indices) + first * results * (rule.wide_indices ? 8 : 4);
      const bool is_1d = plan.d.length * plan.h.length == 1 && plan.d.is_whole() && plan.h.is_whole();
      if (is_1d) {
        part.h = {};
        part.h.length = part.h.outputs = std::exchange(part.outer, 1);
      }
      pieces.push_back({part, first * plan.volume(), is_1d});
    }
  }
  return pieces;
}

// All of a job that does not depend on its types.
struct SmallJob {
  const void* input;
  void* output;
  void* indices;
  Index first_index;
  Rule rule;
  SmallAxis w, h, d;
  Divisor packs, columns, bands, slices;  // the digits of an item
  int items;
  int volume;
  int row_shift;  // a tap's code holds its column, its row from this bit on, and its slice from the next
  int slice_shift;
  bool dilated;

  SmallJob(const Piece& piece, const Rule& batch_rule, const Tiling& tiling)
      : SmallJob(piece, piece.plan, batch_rule, tiling) {}

  SmallJob(const Piece& piece, const Plan& plan, const Rule& batch_rule, const Tiling& tiling)
      : input(plan.input),
        output(plan.output),
        indices(plan.indices),
        first_index(batch_rule.flat_indices ? piece.first_offset : 0),
        rule(batch_rule),
        w(plan.w, plan.inner, rule.flat_indices ? plan.inner : 1),
        h(plan.h, plan.w.length * w.pitch,
          piece.has_outer_rows && !rule.flat_indices ? 0 : plan.w.length * w.index_pitch),
        d(plan.d, plan.h.length * h.pitch, plan.h.length * h.index_pitch),
        packs(plan.inner / tiling.channels),
        columns(plan.w.outputs),
        bands(divide_up<Index>(plan.h.outputs, tiling.rows)),
        slices(plan.d.outputs),
        items(static_cast<int>(plan.outer) * d.outputs * bands.value() * w.outputs * packs.value()),
        volume(static_cast<int>(plan.volume())),
        row_shift(bits_for(w.reach + tiling.width)),
        slice_shift(row_shift + bits_for(h.reach)),
        dilated(d.dilation > 1 || h.dilation > 1 || w.dilation > 1) {}

  static int bits_for(int count) {
    return static_cast<int>(std::bit_width(static_cast<unsigned>(count - 1)));
  }
};

// Where a segment starts, in taps from its window's first.
struct Segment {
  int z = 0, y = 0, x = 0;
};

template <class T, Mode What, int Channels, int Width>
struct SmallWindows : SmallJob {
  // Narrow values need more rows to pay for finding the windows.
  static constexpr int rows = Channels > 1 ? 1 : sizeof(T) <= 2 && What == Mode::maximum ? 8 : 4;
  static constexpr int count = rows * Channels;
  static constexpr int depth = sizeof(T) == 8 || rows == 8  ? 1
                               : Width == 2 && Channels > 1 ? 4
                                                            : Width;  // segments in flight
  using Values = Pack<T, count>;
  using Accumulator = std::conditional_t<What == Mode::average, Sums<T, count>, Maxima<T, count>>;

  // One thread's windows.
  struct Place {
    int outer, z, y, x, channel;  // of the first output
    Taps<int> d, h[rows], w;
  };

  SmallWindows(const Piece& piece, const Rule& batch_rule)
      : SmallJob(piece, batch_rule, {Channels, rows, Width}) {}

  Index size() const { return items; }

  template <bool Dilated>
  FOVEAL_FUNCTION Place place_of(int item) const {
    const auto pack = packs.divide(item);
    const auto column = columns.divide(pack.quotient);
    const auto band = bands.divide(column.quotient);
    const auto slice = slices.divide(band.quotient);
    Place at{slice.quotient,
             slice.remainder,
             band.remainder * rows,
             column.remainder,
             pack.remainder * Channels,
             d.window<Dilated>(slice.remainder),
             {},
             w.window<Dilated>(column.remainder)};
    FOVEAL_UNROLL
    for (int r = 0; r < rows; ++r) at.h[r] = h.window<Dilated>(lesser(at.y + r, h.outputs - 1));
    return at;
  }

  FOVEAL_FUNCTION void load(const Place& at, const Segment& segment, Values (&taps)[Width]) const {
    const int start = at.outer * volume + at.d.first * d.pitch + at.w.first * w.pitch + at.channel +
                      nearest(segment.z, at.d) * d.step;
    FOVEAL_UNROLL
    for (int r = 0; r < rows; ++r) {
      const auto row =
          static_cast<unsigned>(start + at.h[r].first * h.pitch + nearest(segment.y, at.h[r]) * h.step);
      FOVEAL_UNROLL
      for (int x = 0; x < Width; ++x) {
        const T* from = static_cast<const T*>(input) +
                        (row + static_cast<unsigned>(nearest(segment.x + x, at.w) * w.step));
        if constexpr (Channels == 1) {
          taps[x][r] = *from;
        } else {  // as words, so that narrow values are not taken apart while they wait
          taps[x] =
              bits_as<Values>(load_pack<sizeof(Values) / 4>(reinterpret_cast<const std::uint32_t*>(from)));
        }
      }
    }
  }

  FOVEAL_FUNCTION void take(const Place& at, const Segment& segment, const Values (&taps)[Width],
                            Accumulator& accumulator) const {
    FOVEAL_UNROLL
    for (int x = 0; x < Width; ++x) {
      if constexpr (What == Mode::average) {
        const bool has_column = segment.z < at.d.count && segment.x + x < at.w.count;
        FOVEAL_UNROLL
        for (int i = 0; i < count; ++i) {
          if (has_column && segment.y < at.h[i / Channels].count) accumulator.add(i, taps[x][i]);
        }
      } else {
        accumulator.take(taps[x], (segment.z << slice_shift) + (segment.y << row_shift) + segment.x + x);
      }
    }
  }

  // The last segment is followed by repeats of the window's last tap, as a row that is too short is.
  FOVEAL_FUNCTION Segment after(const Segment& segment) const {
    if (segment.x + Width < w.reach) return {segment.z, segment.y, segment.x + Width};
    if (segment.y + 1 < h.reach) return {segment.z, segment.y + 1, 0};
    if (segment.z + 1 < d.reach) return {segment.z + 1, 0, 0};
    return {segment.z, segment.y, w.reach};
  }

  template <class Int>
  FOVEAL_FUNCTION void store_indices(const Place& at, int r, int to, const Accumulator& accumulator) const {
    const int flat = rule.flat_indices ? 1 : 0;
    const int start = (at.outer * volume + at.channel) * flat + at.d.first * d.index_pitch +
                      at.h[r].first * h.index_pitch + at.w.first * w.index_pitch;
    Pack<Int, Channels> pack;
    FOVEAL_UNROLL
    for (int c = 0; c < Channels; ++c) {
      const auto code = static_cast<int>(accumulator.code(r * Channels + c));
      const int z = nearest(code >> slice_shift, at.d);
      const int y = nearest((code & ((1 << slice_shift) - 1)) >> row_shift, at.h[r]);
      const int x = nearest(code & ((1 << row_shift) - 1), at.w);
      pack[c] = static_cast<Int>(first_index) +
                (start + c * flat + z * d.index_step + y * h.index_step + x * w.index_step);
    }
    store_pack(static_cast<Int*>(indices) + to, pack);
  }

  FOVEAL_FUNCTION void store(const Place& at, int r, const Accumulator& accumulator) const {
    using Output = std::conditional_t<What == Mode::average, FractionalOf<T>, T>;
    const int to =
        (((at.outer * d.outputs + at.z) * h.outputs + at.y + r) * w.outputs + at.x) * w.pitch + at.channel;
    Pack<Output, Channels> pack;
    FOVEAL_UNROLL
    for (int c = 0; c < Channels; ++c) {
      if constexpr (What == Mode::average) {
        pack[c] = accumulator.mean(r * Channels + c, rule.divisor<RealOf<T>>(at.d, at.h[r], at.w));
      } else {
        pack[c] = accumulator.maximum(r * Channels + c);
      }
    }
    store_pack(static_cast<Output*>(output) + to, pack);
    if constexpr (What == Mode::indexed) {
      if (!rule.indexed) return;
      if (rule.wide_indices) return store_indices<Index>(at, r, to, accumulator);
      store_indices<std::int32_t>(at, r, to, accumulator);
    }
  }

  FOVEAL_FUNCTION void operator()(Index item) const {
    const Place at =
        dilated ? place_of<true>(static_cast<int>(item)) : place_of<false>(static_cast<int>(item));
    Accumulator accumulator(rule);
    Segment next;
    // Ends on the segment, not on a count, so that no compiler unrolls it.
    while (next.x < w.reach) {
      Segment loaded[depth];
      Values taps[depth][Width];
      FOVEAL_UNROLL
      for (int i = 0; i < depth; ++i) {
        loaded[i] = next;
        load(at, next, taps[i]);
        next = after(next);
      }
      FOVEAL_UNROLL
      for (int i = 0; i < depth; ++i) take(at, loaded[i], taps[i], accumulator);
    }
    FOVEAL_UNROLL
    for (int r = 0; r < rows; ++r) {
      if (r == 0 || at.y + r < h.outputs) store(at, r, accumulator);
    }
  }
};

template <class T, Mode What, int Channels, int Width>
void launch(Context& context, const Rule& rule, const PooledVector<Piece>& pieces) {
  using Job = SmallWindows<T, What, Channels, Width>;
  PooledVector<Job> jobs;
  jobs.reserve(pieces.size());
  for (const Piece& piece : pieces) jobs.emplace_back(piece, rule);
  const char* why =
      Channels > 1 ? "small windows over aligned packs of channels" : "small windows, one channel at a time";
  for_each_gpu_item<Job>(context, {rule.label(), why}, jobs);
}

// The dtypes of images and models get a variant for each case.
template <class T, Mode What>
void launch_tuned(Context& context, const Rule& rule, const PooledVector<Piece>& pieces) {
  constexpr int channels = std::min<int>(pack_bytes / sizeof(T), 8);
  const bool has_packs = std::all_of(pieces.begin(), pieces.end(), [](const Piece& piece) {
    using Output = std::conditional_t<What == Mode::average, FractionalOf<T>, T>;
    const Plan& plan = piece.plan;
    return plan.inner % channels == 0 && is_pack_aligned<channels>(static_cast<const T*>(plan.input)) &&
           is_pack_aligned<channels>(static_cast<const Output*>(plan.output)) &&
           misalignment(plan.indices, pack_bytes) == 0;
  });
  const Index taps = pieces[0].plan.w.kernel;
  if (tunable("taps a segment", round_up<Index>(taps, 3) <= round_up<Index>(taps, 2) ? 3 : 2, {2, 3}) == 3) {
    (has_packs ? launch<T, What, channels, 3> : launch<T, What, 1, 3>)(context, rule, pieces);
  } else {
    (has_packs ? launch<T, What, channels, 2> : launch<T, What, 1, 2>)(context, rule, pieces);
  }
}

template <class T>
void launch_float(Context& context, const Rule& rule, const PooledVector<Piece>& pieces) {
  if (rule.average) return launch_tuned<T, Mode::average>(context, rule, pieces);
  (rule.indexed ? launch_tuned<T, Mode::indexed> : launch_tuned<T, Mode::maximum>)(context, rule, pieces);
}

// The others get one, which keeps the build short.
template <class T>
void launch_plain(Context& context, const Rule& rule, const PooledVector<Piece>& pieces) {
  (rule.average ? launch<T, Mode::average, 1, 2> : launch<T, Mode::indexed, 1, 2>)(context, rule, pieces);
}

}  // namespace

bool has_small_windows(const Plan& plan) {
  for (const Axis& axis : {plan.d, plan.h, plan.w}) {
    if (axis.kernel > most_position ||
        axis.length + axis.leading + axis.trailing + axis.dilation > most_position)
      return false;
  }
  if (std::max(plan.volume(), plan.windows() * plan.inner) > most_position) return false;
  // Longer scans pay only while neighbouring threads read neighbouring values.
  const bool coalesces = plan.inner >= 8 || (plan.w.stride <= 4 && plan.w.outputs > 1);
  return plan.reach() <= (coalesces ? 1024 : 32);
}

void pool_small_windows(Context& context, const Rule& rule, std::span<const Plan> plans) {
  const PooledVector<Piece> pieces = pieces_of(rule, plans);
  switch (rule.dtype) {
    case DType::u8:
      if (rule.average || rule.indexed) return launch_plain<std::uint8_t>(context, rule, pieces);
      return launch_tuned<std::uint8_t, Mode::maximum>(context, rule, pieces);
    case DType::i8: return launch_plain<std::int8_t>(context, rule, pieces);
    case DType::u16: return launch_plain<std::uint16_t>(context, rule, pieces);
    case DType::i16: return launch_plain<std::int16_t>(context, rule, pieces);
    case DType::i32: return launch_plain<std::int32_t>(context, rule, pieces);
    case DType::i64: return launch_plain<std::int64_t>(context, rule, pieces);
    case DType::f16: return launch_float<Half>(context, rule, pieces);
    case DType::bf16: return launch_float<BFloat16>(context, rule, pieces);
    case DType::f32: return launch_float<float>(context, rule, pieces);
    case DType::f64: return launch_plain<double>(context, rule, pieces);
  }
}

}  // namespace foveal::pooling
