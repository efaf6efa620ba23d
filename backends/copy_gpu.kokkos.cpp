// The strided copy on a GPU. Threads take the output in order, so that stores are always whole and aligned.
#include <algorithm>

#include "backends/copy_gpu.hpp"
#include "backends/gpu_loops.hpp"
#include "backends/pack.hpp"

namespace foveal {
namespace {

using gpu_copy::most_bytes;
using gpu_copy::Rows;

using Words = Pack<std::uint32_t, 4>;

// Cuts along the first long axis.
void split(const CopyPlan& plan, PooledVector<CopyPlan>& parts) {
  if (plan.bytes() <= most_bytes) return parts.push_back(plan);
  int axis = 0;
  while (axis < plan.shape.size() && plan.shape[axis] == 1) ++axis;
  const bool in_run = axis == plan.shape.size();
  const Index length = in_run ? plan.run_bytes : plan.shape[axis];
  const Index slice = plan.bytes() / length;
  const Index step =
      slice > most_bytes / 16 ? std::max<Index>(most_bytes / slice, 1) : most_bytes / slice / 16 * 16;
  for (Index start = 0; start < length; start += step) {
    CopyPlan part = plan;
    (in_run ? part.run_bytes : part.shape[axis]) = std::min(step, length - start);
    part.to += start * slice;
    part.from += start * (in_run ? 1 : plan.strides[axis]);
    split(part, parts);
  }
}

// Moves 16 bytes a thread, where the source is aligned too. Short runs are reversed within the pack.
struct CopyPacks {
  Words* to;
  const std::byte* from;
  Rows<Index> rows;
  Divisor row_packs;
  Divisor run_packs;
  Index stride;
  int packs;
  int reversed_bytes;  // the length of the runs in a reversed pack; 0 if it is kept as it is

  // The same copy with packs for runs.
  static CopyPlan widened(CopyPlan plan) {
    const bool is_short = plan.run_bytes == 3 || (plan.run_bytes < 16 && 16 % plan.run_bytes == 0);
    const Index row_bytes = plan.shape.back() * plan.run_bytes;
    if (!plan.is_reversal() || !is_short || row_bytes % 16 != 0) return plan;
    plan.from -= 16 - plan.run_bytes;
    plan.shape.back() = row_bytes / 16;
    plan.strides.back() = -16;
    plan.run_bytes = 16;
    return plan;
  }

  static bool fits(const CopyPlan& plan) { return widened(plan).alignment() == 16; }

  explicit CopyPacks(const CopyPlan& plan) : CopyPacks(widened(plan), plan.run_bytes) {}

  CopyPacks(const CopyPlan& plan, Index run_bytes)
      : to(reinterpret_cast<Words*>(plan.to)),
        from(plan.from),
        rows(plan, 1),
        row_packs(plan.shape.back() * plan.run_bytes / 16),
        run_packs(plan.run_bytes / 16),
        stride(plan.strides.back()),
        packs(static_cast<int>(plan.bytes() / 16)),
        reversed_bytes(run_bytes < 16 ? static_cast<int>(run_bytes) : 0) {}

  Index size() const { return packs; }

  FOVEAL_FUNCTION void operator()(Index item) const {
    const auto [row, column] = row_packs.divide(static_cast<int>(item));
    const auto [run, within] = run_packs.divide(column);
    const Words* source = reinterpret_cast<const Words*>(from + rows[row] + run * stride) + within;
    Words pack = *source;
    if (reversed_bytes == 3) {
      pack = reversed_triples(pack, reinterpret_cast<const std::uint32_t*>(source), column);
    } else if (reversed_bytes == 8) {
      pack = {{pack[2], pack[3], pack[0], pack[1]}};
    } else if (reversed_bytes > 0) {
      pack = {{pack[3], pack[2], pack[1], pack[0]}};
      FOVEAL_UNROLL
      for (std::uint32_t& word : pack.values) {
        if (reversed_bytes == 2) word = word << 16 | word >> 16;
        if (reversed_bytes == 1) word = bytes_reversed(word);
      }
    }
    to[item] = pack;
  }

  static FOVEAL_FUNCTION std::uint32_t bytes_reversed(std::uint32_t word) {
    word = word << 16 | word >> 16;
    return (word & 0x00ff00ffU) << 8 | (word >> 8 & 0x00ff00ffU);
  }

  // RGB pixels straddle packs. All bytes are reversed, with a word from each neighbour within the row, and
  // then every pixel's first and last byte change places.
  FOVEAL_FUNCTION Words reversed_triples(const Words& pack, const std::uint32_t* source, int column) const {
    std::uint32_t words[6]{source[column > 0 ? 4 : 3],
                           pack[3],
                           pack[2],
                           pack[1],
                           pack[0],
                           source[column + 1 < row_packs.value() ? -1 : 0]};
    FOVEAL_UNROLL
    for (std::uint32_t& word : words) word = bytes_reversed(word);
    const std::uint64_t every_third = 0x00ff0000ff0000ffULL >> static_cast<unsigned>(column) % 3 * 8;
    Words result;
    FOVEAL_UNROLL
    for (int k = 0; k < 4; ++k) {
      const auto firsts = static_cast<std::uint32_t>(every_third >> k % 3 * 8);
      const auto lasts = static_cast<std::uint32_t>(every_third >> (k + 1) % 3 * 8);
      result[k] = ((words[k + 1] >> 16 | words[k + 2] << 16) & firsts) |
                  ((words[k] >> 16 | words[k + 1] << 16) & lasts) | (words[k + 1] & ~(firsts | lasts));
    }
    return result;
  }
};

// Any copy, in grains of the size that its alignment allows. A thread gathers four grains into each store,
// and has several such gathers in flight.
template <class Grain, class Offset = int>
struct GatherGrains {
  static constexpr int width = 4;
  static constexpr int depth = sizeof(Grain) == 4 ? 2 : 4;
  static constexpr int block = width * depth * team_threads;
  static constexpr Index grain_bytes = sizeof(Grain);

  Grain* to;
  const Grain* from;
  Divisor row_grains;
  Divisor run_grains;
  Offset gap;  // from the end of a run to the start of the next
  int grains;
  int head;  // how far `to` lies past an aligned address
  Rows<Offset> rows;

  explicit GatherGrains(const CopyPlan& plan)
      : to(reinterpret_cast<Grain*>(plan.to)),
        from(reinterpret_cast<const Grain*>(plan.from)),
        row_grains(plan.shape.back() * plan.run_bytes / grain_bytes),
        run_grains(plan.run_bytes / grain_bytes),
        gap(static_cast<Offset>(
            plan.shape.back() == 1 ? 0 : (plan.strides.back() - plan.run_bytes) / grain_bytes)),
        grains(static_cast<int>(plan.bytes() / grain_bytes)),
        head(static_cast<int>(misalignment(plan.to, 128) / grain_bytes)),
        rows(plan, grain_bytes) {}

  Index size() const { return Index{divide_up(head + grains, block)} * team_threads; }

  FOVEAL_FUNCTION Offset gaps_before(int column) const { return run_grains.divide(column).quotient * gap; }

  FOVEAL_FUNCTION Offset source_of(int grain) const {
    const auto [row, column] = row_grains.divide(grain);
    return rows[row] + column + gaps_before(column);
  }

  FOVEAL_FUNCTION void operator()(Index item) const {
    const auto thread = static_cast<unsigned>(item);
    const int start = static_cast<int>(thread / team_threads * block) - head;
    const int first = start + static_cast<int>(thread % team_threads) * width;
    Offset offsets[depth][width];  // each less its place in the pack, which the load adds for free
    FOVEAL_UNROLL
    for (int i = 0; i < depth; ++i) {
      const int grain = first + i * width * team_threads;
      const auto [row, column] = row_grains.divide(clamped(grain, 0, grains - 1));
      const Offset without_gaps = rows[row] + column;
      FOVEAL_UNROLL
      for (int k = 0; k < width; ++k) offsets[i][k] = without_gaps + gaps_before(column + k);
      if (column + width <= row_grains.value() && grain >= 0) continue;
      FOVEAL_UNROLL
      for (int k = 0; k < width; ++k) offsets[i][k] = source_of(clamped(grain + k, 0, grains - 1)) - k;
    }
    Pack<Grain, width> packs[depth];
    FOVEAL_UNROLL
    for (int k = 0; k < depth * width; ++k)
      packs[k / width][k % width] = (from + offsets[k / width][k % width])[k % width];
    FOVEAL_UNROLL
    for (int i = 0; i < depth; ++i) {
      const int grain = first + i * width * team_threads;
      if (grain >= 0 && grain + width <= grains) {
        store_pack(to + grain, packs[i]);
        continue;
      }
      FOVEAL_UNROLL
      for (int k = 0; k < width; ++k) {
        if (grain + k >= 0 && grain + k < grains) to[grain + k] = packs[i][k];
      }
    }
  }
};

// A grain a thread, which is soonest done where there are threads to spare.
template <class Grain>
struct SingleGrains : GatherGrains<Grain> {
  using GatherGrains<Grain>::GatherGrains;

  Index size() const { return this->grains; }
  FOVEAL_FUNCTION void operator()(Index item) const {
    this->to[item] = this->from[this->source_of(static_cast<int>(item))];
  }
};

template <class Job>
void launch(Context& context, const Kernel& kernel, const PooledVector<CopyPlan>& plans) {
  const PooledVector<Job> jobs(plans.begin(), plans.end());
  for_each_gpu_item<Job>(context, kernel, jobs);
}

template <class Grain>
void gather(Context& context, const Kernel& kernel, const PooledVector<CopyPlan>& plans) {
  Index grains = 0;
  for (const CopyPlan& plan : plans) grains += plan.bytes() / Index{sizeof(Grain)};
  const bool has_spare_threads = tunable("a grain a thread", grains <= 2 * Index{context.concurrency()});
  (has_spare_threads ? launch<SingleGrains<Grain>> : launch<GatherGrains<Grain>>)(context, kernel, plans);
}

}  // namespace

void copy_on_gpu(Context& context, const char* label, std::span<const CopyPlan> plans) {
  PooledVector<CopyPlan> parts;
  for (const CopyPlan& plan : plans) split(plan, parts);
  if (std::all_of(parts.begin(), parts.end(), CopyPacks::fits)) {
    return launch<CopyPacks>(context, {label, "both sides are aligned to 16 bytes"}, parts);
  }
  if (gpu_copy::transpose(context, label, parts)) return;
  Index alignment = 4;
  for (const CopyPlan& part : parts) alignment = std::min(alignment, part.alignment());
  const Kernel kernel{label, "the source is not aligned to 16 bytes, so it is gathered"};
  if (std::any_of(parts.begin(), parts.end(),
                  [](const CopyPlan& part) { return gpu_copy::source_span(part) > most_bytes; })) {
    return launch<GatherGrains<std::uint8_t, Index>>(context, kernel, parts);
  }
  if (alignment == 4) return gather<std::uint32_t>(context, kernel, parts);
  (alignment == 2 ? gather<std::uint16_t> : gather<std::uint8_t>)(context, kernel, parts);
}

}  // namespace foveal
