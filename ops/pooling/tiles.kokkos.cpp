// Pooling on a GPU for planes, and pixels of a few channels, under windows that are wide or overlap much. A
// team loads a tile into scratch, pools it across, and then down. Across goes first, so ties end as in scan
// order.
#include <algorithm>

#include "backends/gpu_address.hpp"
#include "backends/gpu_loops.hpp"
#include "ops/pooling/plan.hpp"
#include "ops/pooling/tiles.hpp"

namespace foveal::pooling {
namespace {

constexpr int most_values = 6656;  // in scratch, which leaves room for eight teams on a multiprocessor
constexpr int most_width = 128;    // of a tile, in elements
constexpr int at_once = 4;

struct TileAxis : BasicAxis<int> {
  explicit TileAxis(const Axis& axis)
      : BasicAxis<int>{static_cast<int>(axis.length),
                       static_cast<int>(axis.outputs),
                       static_cast<int>(axis.kernel),
                       static_cast<int>(axis.stride),
                       1,
                       static_cast<int>(axis.leading),
                       static_cast<int>(axis.trailing)} {}

  int inputs_of(int count) const { return (count - 1) * stride + kernel; }
};

template <bool Average>
struct PoolTiles {
  const void* input;
  void* output;
  Index outer;
  Rule rule;
  TileAxis h, w;
  Divisor inner;
  int planes;             // of a tile
  Divisor rows, columns;  // its outputs; columns count elements
  Divisor height, width;  // its inputs
  Divisor down, across;   // tiles of a plane

  PoolTiles(const Plan& plan, const Rule& batch_rule, int room)
      : input(plan.input),
        output(plan.output),
        outer(plan.outer),
        rule(batch_rule),
        h(plan.h),
        w(plan.w),
        inner(plan.inner) {
    const auto values = [&](int tall, int wide) {
      return Index{h.inputs_of(tall)} * ((w.inputs_of(wide) * inner.value() | 1) + wide * inner.value());
    };
    const auto even_part = [](int length, int most) { return divide_up(length, divide_up(length, most)); };
    int wide = even_part(w.outputs, (most_width / inner.value() - w.kernel) / w.stride + 1);
    while (wide > 1 && values(std::min(h.outputs, divide_up(h.kernel, h.stride)), wide) > room) wide /= 2;
    const Index most_height = room / (values(1, wide) / h.kernel);
    const int tall =
        even_part(h.outputs, static_cast<int>(std::max<Index>((most_height - h.kernel) / h.stride + 1, 1)));
    rows = Divisor(tall);
    columns = Divisor(Index{wide} * inner.value());
    height = Divisor(h.inputs_of(tall));
    width = Divisor(Index{w.inputs_of(wide)} * inner.value());
    planes = static_cast<int>(std::clamp<Index>(room / values(tall, wide), 1, outer));
    down = Divisor(divide_up(h.outputs, tall));
    across = Divisor(divide_up(w.outputs, wide));
  }

  Index size() const { return divide_up<Index>(outer, planes) * down.value() * across.value(); }
  FOVEAL_FUNCTION int pitch() const { return width.value() | 1; }
  int scratch_bytes() const {
    return planes * height.value() * (pitch() + columns.value()) * static_cast<int>(sizeof(float));
  }

  struct Tile {
    Index plane;
    int planes;
    int top, left;  // of its outputs, in pixels
  };

  // A thread keeps to one column of each pass, and takes every `step`-th row from its first.
  struct Share {
    int column;
    int first_row;
    int step;
    bool is_idle;

    FOVEAL_FUNCTION Share(int thread, const Divisor& length)
        : column(length.divide(thread).remainder),
          first_row(length.divide(thread).quotient),
          step(length.divide(team_threads).quotient),
          is_idle(first_row >= step) {}
  };

  // Outside the data, a mean finds zeros, and a maximum the nearest value, which its window has anyway.
  template <class T>
  FOVEAL_FUNCTION void load(const Tile& tile, int thread, float* loaded) const {
    using Word = UnsignedOf<T>;
    constexpr int in_flight = 8;
    const Share share(thread, width);
    if (share.is_idle) return;
    const int row_length = w.length * inner.value();
    int x = (tile.left * w.stride - w.leading) * inner.value() + share.column;
    const bool has_column = x >= 0 && x < row_length;
    if (!has_column) x = (x < 0 ? 0 : row_length - inner.value()) + inner.divide(share.column).remainder;
    const Word* from = static_cast<const Word*>(input) + (tile.plane * h.length * row_length + x);
    const int count = tile.planes * height.value();
    const int top = tile.top * h.stride - h.leading;
    FOVEAL_NO_UNROLL
    for (int next = share.first_row; next < count; next += in_flight * share.step) {
      std::uint32_t words[in_flight];  // a register each, so that no load waits for the one before it
      FOVEAL_UNROLL
      for (int i = 0; i < in_flight; ++i) {
        const Divisor::Result row = height.divide(lesser(next + i * share.step, count - 1));
        const int y = clamped(top + row.remainder, 0, h.length - 1);
        const bool is_zero = Average && !(has_column && y == top + row.remainder);
        words[i] = is_zero ? 0 : *stepped(from, row.quotient * h.length + y, row_length);
      }
      FOVEAL_UNROLL
      for (int i = 0; i < in_flight; ++i) {
        if (next + i * share.step < count)
          loaded[(next + i * share.step) * pitch() + share.column] =
              widen<float>(bits_as<T>(static_cast<Word>(words[i])));
      }
    }
  }

  // Calls `use(row, result)` for this thread's share of `count` rows. `start(row)` is where a window's first
  // tap is.
  template <class Start, class Use>
  FOVEAL_FUNCTION void pool(const Share& share, int count, int taps, int step, const Start& start,
                            const Use& use) const {
    if (share.is_idle) return;
    FOVEAL_NO_UNROLL
    for (int next = share.first_row; next < count; next += at_once * share.step) {
      const float* windows[at_once];
      float results[at_once];
      FOVEAL_UNROLL
      for (int i = 0; i < at_once; ++i) {
        windows[i] = start(lesser(next + i * share.step, count - 1));
        results[i] = Average ? 0 + *windows[i] : *windows[i];
      }
      const auto scan = [&](bool propagate_nan) {
        FOVEAL_NO_UNROLL
        for (int offset = step; offset < taps * step; offset += step) {
          FOVEAL_UNROLL
          for (int i = 0; i < at_once; ++i) {
            const float value = windows[i][offset];
            results[i] =
                Average ? results[i] + value : (wins(value, results[i], propagate_nan) ? value : results[i]);
          }
        }
      };
      Average || rule.propagate_nan ? scan(true) : scan(false);
      FOVEAL_UNROLL
      for (int i = 0; i < at_once; ++i) {
        if (next + i * share.step < count) use(next + i * share.step, results[i]);
      }
    }
  }

  FOVEAL_FUNCTION void pool_across(const Tile& tile, int thread, const float* loaded, float* between) const {
    const Share share(thread, columns);
    const Divisor::Result pixel = inner.divide(share.column);
    const float* first = loaded + (pixel.quotient * w.stride * inner.value() + pixel.remainder);
    pool(
        share, tile.planes * height.value(), w.kernel, inner.value(),
        [&](int row) { return first + row * pitch(); },
        [&](int row, float result) { between[row * columns.value() + share.column] = result; });
  }

  template <class T>
  FOVEAL_FUNCTION void pool_down(const Tile& tile, int thread, const float* between) const {
    const Share share(thread, columns);
    const int row_length = w.outputs * inner.value();
    const int x = tile.left * inner.value() + share.column;
    if (x >= row_length) return;
    const Taps<int> taps = w.taps(inner.divide(x).quotient, Undilated{});
    T* to = static_cast<T*>(output) + (tile.plane * h.outputs * row_length + x);
    const auto start = [&](int number) {
      const Divisor::Result row = rows.divide(number);
      return between +
             ((row.quotient * height.value() + row.remainder * h.stride) * columns.value() + share.column);
    };
    pool(share, tile.planes * rows.value(), h.kernel, columns.value(), start, [&](int number, float result) {
      const Divisor::Result row = rows.divide(number);
      const int y = tile.top + row.remainder;
      if (y >= h.outputs) return;
      if constexpr (Average) result /= rule.divisor<float>(Taps<int>{0, 1, 1}, h.taps(y, Undilated{}), taps);
      *stepped(to, row.quotient * h.outputs + y, row_length) = narrow<T>(result);
    });
  }

  template <class Body>
  static FOVEAL_FUNCTION void with_tiled_type(DType dtype, const Body& body) {
    if (dtype == DType::f16) return body(Half{});
    if (dtype == DType::bf16) return body(BFloat16{});
    dtype == DType::u8 ? body(std::uint8_t{}) : body(float{});
  }

  FOVEAL_FUNCTION void operator()(const Team<>& team, int number) const {
    const Divisor::Result column = across.divide(number);
    const Divisor::Result row = down.divide(column.quotient);
    const Index plane = Index{row.quotient} * planes;
    const Tile tile{plane, static_cast<int>(lesser<Index>(planes, outer - plane)),
                    row.remainder * rows.value(), column.remainder * inner.divide(columns.value()).quotient};
    auto* loaded = team.scratch<float>();
    float* between = loaded + planes * height.value() * pitch();
    team.each_thread([&](int thread) {
      with_tiled_type(rule.dtype, [&](auto zero) { load<decltype(zero)>(tile, thread, loaded); });
    });
    team.barrier();
    team.each_thread([&](int thread) { pool_across(tile, thread, loaded, between); });
    team.barrier();
    team.each_thread([&](int thread) {
      with_tiled_type(Average && rule.dtype == DType::u8 ? DType::f32 : rule.dtype,
                      [&](auto zero) { pool_down<decltype(zero)>(tile, thread, between); });
    });
  }
};

template <bool Average>
void launch(Context& context, const Rule& rule, std::span<const Plan> plans) {
  Index values = 0;
  for (const Plan& plan : plans) values += plan.outer * plan.volume() + plan.output_size();
  // Small inputs get small tiles, so that they fill the GPU.
  const auto usual =
      static_cast<int>(std::clamp<Index>(values * team_threads / context.concurrency(), 2048, most_values));
  const int room = tunable("values a tile", usual, {1024, 2048, 4096, most_values});
  PooledVector<PoolTiles<Average>> jobs;
  jobs.reserve(plans.size());
  int scratch_bytes = 0;
  for (const Plan& plan : plans)
    scratch_bytes = std::max(scratch_bytes, jobs.emplace_back(plan, rule, room).scratch_bytes());
  for_each_gpu_team<team_threads, 5, PoolTiles<Average>>(
      context, {rule.label(), "wide or overlapping windows, in tiles through scratch"}, jobs, scratch_bytes);
}

}  // namespace

bool suits_tiles(const Rule& rule, const Plan& plan) {
  constexpr Index most_position = Index{1} << 28;
  for (const Axis& axis : {plan.h, plan.w}) {
    if (axis.dilation > 1 || axis.kernel < 3 || axis.kernel > 64 || axis.stride > 64) return false;
  }
  const bool has_type = rule.dtype == DType::u8 || (is_float(rule.dtype) && rule.dtype != DType::f64);
  return has_type && !rule.indexed && plan.d.length == 1 && plan.d.is_whole() && plan.inner < 8 &&
         plan.w.kernel * plan.inner <= most_width &&
         plan.h.kernel * (plan.w.kernel + 2) * plan.inner <= most_values / 2 &&
         plan.volume() <= most_position && (plan.w.stride == 1 || plan.w.kernel > 3);
}

void pool_in_tiles(Context& context, const Rule& rule, std::span<const Plan> plans) {
  (rule.average ? launch<true> : launch<false>)(context, rule, plans);
}

}  // namespace foveal::pooling
