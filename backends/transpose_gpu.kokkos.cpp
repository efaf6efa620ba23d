// Strided copies on a GPU that read along one axis and write along another.
#include <algorithm>
#include <bit>

#include "backends/copy_gpu.hpp"
#include "backends/gpu_address.hpp"
#include "backends/gpu_loops.hpp"

namespace foveal::gpu_copy {
namespace {

// The axis, other than the last, along which single values lie side by side either way round; or -1.
int source_axis(const CopyPlan& plan) {
  if (!plan.has_single_values() || plan.is_reversal() || source_span(plan) > most_bytes) return -1;
  int axis = plan.shape.size() - 2;
  while (axis >= 0 && (std::abs(plan.strides[axis]) != plan.run_bytes || plan.shape[axis] < 2)) --axis;
  return axis >= 0 && plan.shape[axis] * plan.shape.back() >= 256 ? axis : -1;
}

// The result is [outer][height][between][width]. A team reads a tile down its columns into scratch, and
// writes it along its rows. A short side is taken whole, so that the tile is then one run on that side.
template <class T>
struct ThroughScratch {
  using Slot = std::conditional_t<sizeof(T) == 8, T, std::uint32_t>;  // a bank each
  static constexpr int most_values = 16384 / sizeof(Slot);
  static constexpr int at_once = 8;

  T* to;
  const T* from;
  Rows<int> rows;
  int row_step;  // in the source: 1 or -1
  int column_step;
  int height;
  int width;
  Divisor between;
  Divisor tile_height;
  Divisor tile_width;
  Divisor down;
  Divisor across;
  int planes;

  ThroughScratch(const CopyPlan& plan, int values)
      : to(reinterpret_cast<T*>(plan.to)),
        from(reinterpret_cast<const T*>(plan.from)),
        rows(plan, sizeof(T)),
        column_step(static_cast<int>(plan.strides.back() / plan.run_bytes)),
        width(static_cast<int>(plan.shape.back())) {
    const int axis = source_axis(plan);
    row_step = plan.strides[axis] > 0 ? 1 : -1;
    height = static_cast<int>(plan.shape[axis]);
    between = Divisor(Dims(plan.shape.begin() + axis + 1, plan.shape.end() - 1).product());
    planes = static_cast<int>(plan.shape.product() / height / width);

    const int short_side =
        std::min(height, width) <= values / 32 ? std::min(height, width) : std::min(values / 32, 64);
    const int long_side = values / short_side / 32 * 32;
    tile_height = Divisor(std::min(height, height <= width ? short_side : long_side));
    tile_width = Divisor(std::min(width, height <= width ? long_side : short_side));
    down = Divisor(divide_up(height, tile_height.value()));
    across = Divisor(divide_up(width, tile_width.value()));
  }

  Index size() const { return Index{planes} * down.value() * across.value(); }
  FOVEAL_FUNCTION int pitch() const { return tile_height.value() | 1; }
  int scratch_bytes() const { return pitch() * tile_width.value() * static_cast<int>(sizeof(Slot)); }

  FOVEAL_FUNCTION void operator()(const Team<>& team, int number) const {
    const Divisor::Result column = across.divide(number);
    const Divisor::Result row = down.divide(column.quotient);
    const Divisor::Result plane = between.divide(row.quotient);
    const int top = row.remainder * tile_height.value();
    const int left = column.remainder * tile_width.value();
    const int first_row = (plane.quotient * height + top) * between.value() + plane.remainder;
    const int own_height = lesser(tile_height.value(), height - top);
    const int own_width = lesser(tile_width.value(), width - left);
    Slot* slots = team.scratch<Slot>();
    team.each_thread([&](int thread) {
      const T* corner = from + (rows[first_row] + left * column_step);
      const int count = own_width * tile_height.value();
      FOVEAL_NO_UNROLL
      for (int next = thread; next < count; next += at_once * team_threads) {
        T values[at_once];
        int places[at_once];
        FOVEAL_UNROLL
        for (int i = 0; i < at_once; ++i) {
          const Divisor::Result at = tile_height.divide(lesser(next + i * team_threads, count - 1));
          places[i] = at.quotient * pitch() + at.remainder;
          values[i] = *stepped(
              corner, at.quotient * column_step + lesser(at.remainder, own_height - 1) * row_step, 1);
        }
        FOVEAL_UNROLL
        for (int i = 0; i < at_once; ++i) {
          if (next + i * team_threads < count) slots[places[i]] = values[i];
        }
      }
    });
    team.barrier();
    team.each_thread([&](int thread) {
      T* corner = to + (first_row * width + left);
      const int row_pitch = between.value() * width;
      const int count = own_height * tile_width.value();
      for (int next = thread; next < count; next += team_threads) {
        const Divisor::Result at = tile_width.divide(next);
        if (at.remainder < own_width)
          *stepped(corner, at.quotient * row_pitch + at.remainder, 1) =
              static_cast<T>(slots[at.remainder * pitch() + at.quotient]);
      }
    });
  }
};

template <class T>
void through_scratch(Context& context, const char* label, std::span<const CopyPlan> plans, Index values) {
  constexpr int most = ThroughScratch<T>::most_values;
  const int tile_values =
      tunable("values a tile", values < Index{context.concurrency()} * 16 ? most / 2 : most,
              {most / 4, most / 2, most});
  PooledVector<ThroughScratch<T>> jobs;
  jobs.reserve(plans.size());
  int scratch_bytes = 0;
  for (const CopyPlan& plan : plans)
    scratch_bytes = std::max(scratch_bytes, jobs.emplace_back(plan, tile_values).scratch_bytes());
  for_each_gpu_team<team_threads, 6, ThroughScratch<T>>(context, {label, "a transposition, through scratch"},
                                                        jobs, scratch_bytes);
}

template <class T>
struct ThroughCache {
  T* to;
  const T* from;
  Rows<Index> rows;
  Index stride;  // in elements
  int height;
  int width;

  FOVEAL_FUNCTION void operator()(int column, int row, int plane) const {
    const int flat_row = plane * height + row;
    to[flat_row * width + column] = from[rows[flat_row] + column * stride];
  }
};

template <class T>
void through_cache(const Context& context, const char* label, const CopyPlan& plan) {
  const auto height = static_cast<int>(plan.shape[plan.shape.size() - 2]);
  const auto width = static_cast<int>(plan.shape.back());
  for_each_gpu_point(
      context, {label, "a small transposition, so tiles keep both sides in the cache"}, width, height,
      static_cast<int>(plan.shape.product() / height / width),
      ThroughCache<T>{reinterpret_cast<T*>(plan.to), reinterpret_cast<const T*>(plan.from),
                      Rows<Index>(plan, sizeof(T)), plan.strides.back() / plan.run_bytes, height, width});
}

}  // namespace

bool transpose(Context& context, const char* label, std::span<const CopyPlan> plans) {
  const Index bytes = plans[0].run_bytes;
  Index values = 0;
  for (const CopyPlan& plan : plans) {
    if (plan.run_bytes != bytes || source_axis(plan) < 0) return false;
    values += plan.shape.product();
  }
  const bool is_small = values <= 2 * Index{context.concurrency()};
  if (plans.size() == 1 && plans[0].is_transposition() && bytes >= 4 &&
      tunable("transpose in the cache", is_small)) {
    (bytes == 4 ? through_cache<std::uint32_t> : through_cache<std::uint64_t>)(context, label, plans[0]);
    return true;
  }
  if (!tunable("transpose in scratch", values > context.concurrency() / 2)) return false;
  if (bytes <= 2) {
    (bytes == 1 ? through_scratch<std::uint8_t> : through_scratch<std::uint16_t>)(context, label, plans,
                                                                                  values);
  } else {
    (bytes == 4 ? through_scratch<std::uint32_t> : through_scratch<std::uint64_t>)(context, label, plans,
                                                                                   values);
  }
  return true;
}

}  // namespace foveal::gpu_copy
