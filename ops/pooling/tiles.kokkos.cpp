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
    int wide = even_part(w.outputs, std::max(128 / (w.stride * inner.value()), 1));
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

  // Outside the data, a mean finds zeros, and a maximum the nearest value, which its window has anyway.
  template <class T>
  FOVEAL_FUNCTION void load(const Tile& tile, int thread, float* loaded) const {
    constexpr int in_flight = 8;
    const int row_length = w.length * inner.value();
    const T* from = static_cast<const T*>(input) + tile.plane * h.length * row_length;
    const int count = tile.planes * height.value() * width.value();
    const int top = tile.top * h.stride - h.leading;
    const int left = (tile.left * w.stride - w.leading) * inner.value();
    FOVEAL_NO_UNROLL
    for (int next = thread; next < count; next += in_flight * team_threads) {
      T values[in_flight];
      int places[in_flight];
      FOVEAL_UNROLL
      for (int i = 0; i < in_flight; ++i) {
        const Divisor::Result at = width.divide(lesser(next + i * team_threads, count - 1));
        const Divisor::Result row = height.divide(at.quotient);
        const int y = clamped(top + row.remainder, 0, h.length - 1);
        int x = left + at.remainder;
        const bool has_column = static_cast<unsigned>(x) < static_cast<unsigned>(row_length);
        if (!has_column) x = (x < 0 ? 0 : row_length - inner.value()) + inner.divide(at.remainder).remainder;
        values[i] = Average && !(has_column && y == top + row.remainder)
                        ? T{}
                        : *stepped(from, (row.quotient * h.length + y) * row_length + x, 1);
        places[i] = at.quotient * pitch() + at.remainder;
      }
      FOVEAL_UNROLL
      for (int i = 0; i < in_flight; ++i) {
        if (next + i * team_threads < count) loaded[places[i]] = widen<float>(values[i]);
      }
    }
  }

  // Calls `use(i, result)` for this thread's share of `count` windows. `start(i)` is where one's first tap
  // is.
  template <class Start, class Use>
  FOVEAL_FUNCTION void pool(int thread, int count, int taps, int step, const Start& start,
                            const Use& use) const {
    FOVEAL_NO_UNROLL
    for (int next = thread; next < count; next += at_once * team_threads) {
      const float* windows[at_once];
      float results[at_once];
      FOVEAL_UNROLL
      for (int i = 0; i < at_once; ++i) {
        windows[i] = start(lesser(next + i * team_threads, count - 1));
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
        if (next + i * team_threads < count) use(next + i * team_threads, results[i]);
      }
    }
  }

  template <class T>
  FOVEAL_FUNCTION void pool_down(const Tile& tile, int thread, const float* between) const {
    const int row_length = w.outputs * inner.value();
    T* to = static_cast<T*>(output) + tile.plane * h.outputs * row_length;
    const auto start = [&](int i) {
      const Divisor::Result at = columns.divide(i);
      const Divisor::Result row = rows.divide(at.quotient);
      return between +
             ((row.quotient * height.value() + row.remainder * h.stride) * columns.value() + at.remainder);
    };
    pool(thread, tile.planes * rows.value() * columns.value(), h.kernel, columns.value(), start,
         [&](int i, float result) {
           const Divisor::Result at = columns.divide(i);
           const Divisor::Result row = rows.divide(at.quotient);
           const int y = tile.top + row.remainder;
           const int x = tile.left * inner.value() + at.remainder;
           if (y >= h.outputs || x >= row_length) return;
           if constexpr (Average)
             result /= rule.divisor<float>(Taps<int>{0, 1, 1}, h.taps(y, Undilated{}),
                                           w.taps(inner.divide(x).quotient, Undilated{}));
           *stepped(to, (row.quotient * h.outputs + y) * row_length + x, 1) = narrow<T>(result);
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
    team.each_thread([&](int thread) {
      const auto start = [&](int i) {
        const Divisor::Result at = columns.divide(i);
        const Divisor::Result pixel = inner.divide(at.remainder);
        return loaded + (at.quotient * pitch() + pixel.quotient * w.stride * inner.value() + pixel.remainder);
      };
      pool(thread, tile.planes * height.value() * columns.value(), w.kernel, inner.value(), start,
           [&](int i, float result) { between[i] = result; });
    });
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
      static_cast<int>(std::clamp<Index>(values * team_threads / context.concurrency(), 1024, most_values));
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
         plan.h.kernel * (plan.w.kernel + 2) * plan.inner <= most_values / 2 &&
         plan.volume() <= most_position && (plan.w.stride == 1 || plan.w.kernel > 3);
}

void pool_in_tiles(Context& context, const Rule& rule, std::span<const Plan> plans) {
  (rule.average ? launch<true> : launch<false>)(context, rule, plans);
}

}  // namespace foveal::pooling
