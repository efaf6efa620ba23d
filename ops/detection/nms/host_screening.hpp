// The host's first look at a run of entries, in SIMD. It spares list_candidates nearly all of the scores.
#pragma once

#include <bit>
#include <span>

#include "backends/host_loops.hpp"
#include "backends/simd_numbers.hpp"
#include "ops/detection/nms/head_entries.hpp"
#include "ops/detection/nms/score_rows.hpp"

namespace foveal::nms {

/// Calls `body(i)` for each entry that has a block. It reads up to a vector past the end.
template <class Body>
void for_each_screened(std::span<const Blocks> blocks, const Body& body) {
  const Lanes<Blocks> lanes;
  const auto count = static_cast<int>(blocks.size());
  for (int first = 0; first < count; first += lane_count<Blocks>) {
    std::uint8_t set[8]{};
    simd::StoreMaskBits(lanes, simd::LoadU(lanes, &blocks[first]) != simd::Zero(lanes), set);
    for (unsigned bits = set[0]; bits != 0; bits &= bits - 1) {
      if (const int i = first + std::countr_zero(bits); i < count) body(i);
    }
  }
}

// Each `screen` sets, for the entries from `first` on, at least the blocks that have a score above
// `threshold`.

template <class T>
void screen_by_classes(const ScoreRows<T>& rows, const T* values, float threshold, std::span<Blocks> blocks) {
  const auto count = static_cast<int>(blocks.size());
  Blocks* __restrict flags = blocks.data();
  std::fill_n(flags, count, 0);
  for (int first = 0; first < rows.classes; first += scores_at_once) {
    const T* scores[scores_at_once];
    for (int k = 0; k < scores_at_once; ++k)
      scores[k] = values + std::min(first + k, rows.classes - 1) * rows.strides.channel;
    const Blocks block = block_of(first);
    int i = 0;
    if constexpr (sizeof(T) <= sizeof(float)) {
      const Lanes<Blocks> lanes;
      for (; i + lane_count<float> <= count; i += lane_count<float>) {
        auto best = simd::Set(Lanes<float>(), threshold);
#pragma GCC unroll 8
        for (const T* row : scores) {
          __builtin_prefetch(row + i + 64);
          best = greater_or_first(best, load_widened<float>(row + i));
        }
        const auto passes = simd::RebindMask(lanes, best > simd::Set(Lanes<float>(), threshold));
        simd::StoreU(simd::LoadU(lanes, flags + i) | simd::IfThenElseZero(passes, simd::Set(lanes, block)),
                     lanes, flags + i);
      }
    }
    for (; i < count; ++i) {
      for (const T* row : scores) flags[i] |= widen<float>(row[i]) > threshold ? block : 0;
    }
  }
}

template <class T>
Blocks screen_row(const T* scores, int classes, float threshold) {
  Blocks blocks = 0;
  int label = 0;
  if constexpr (sizeof(T) <= sizeof(float)) {
    const Lanes<float> lanes;
    for (; label + lane_count<float> <= classes; label += lane_count<float>) {
      const bool fails =
          simd::AllFalse(lanes, load_widened<float>(scores + label) > simd::Set(lanes, threshold));
      blocks |= block_of(label) * (fails ? 0 : 1);
    }
  }
  for (; label < classes; ++label) blocks |= widen<float>(scores[label]) > threshold ? block_of(label) : 0;
  return blocks;
}

template <class T>
void screen(const ScoreRows<T>& rows, Index image, int first, float threshold, std::span<Blocks> blocks) {
  const T* values = rows.values + rows.strides.at(image, first);
  if (rows.has_adjacent_classes()) {
    for (Index i = 0; i < std::ssize(blocks); ++i)
      blocks[i] = screen_row(values + i * rows.strides.entry, rows.classes, threshold);
  } else if (rows.scoring == Scoring::plain && rows.strides.entry == 1) {
    screen_by_classes(rows, values, threshold, blocks);
  } else {
    // Without a branch, many of these loads are in flight at once.
    for (int i = 0; i < std::ssize(blocks); ++i)
      blocks[i] = typename ScoreRows<T>::Entry(rows, image, first + i).bound() > threshold ? all_blocks : 0;
  }
}

// For neighbouring cells of one anchor, whose first logit is `logits`.
template <class T>
void screen_cells(const YoloHead<T>& head, const T* logits, float threshold, std::span<Blocks> blocks) {
  // A score is at most the confidence times exp(logit), and the confidence at most exp(objectness). The
  // margins cover a score's rounding to 16 bits.
  const float least_logit = std::log(greater(0.99F * threshold - 0x1p-24F, 0.0F));
  const Index cells = head.cells.value();
  const T* objectness = logits + YoloChannel::objectness * cells;
  for (std::size_t i = 0; i < blocks.size(); ++i)
    blocks[i] = widen<float>(objectness[i]) > least_logit ? all_blocks : 0;

  struct Passed {
    int cell;
    float least_logit;
  };
  HostScratch scratch;
  auto* passed = scratch.take<Passed>(std::ssize(blocks));
  int count = 0;
  for_each_screened(blocks, [&](int i) {
    passed[count++] = {i, least_logit - std::min(widen<float>(objectness[i]), 0.0F)};
    blocks[i] = 0;
    for (int channel = 0; channel < 4; ++channel) __builtin_prefetch(logits + channel * cells + i);
  });
  if (count == 0) return;

  // Each logit of an entry lies in a cache line of its own. Without a branch, many are on their way at once.
  for (int first = 0; first < head.classes; first += scores_at_once) {
    const T* rows[scores_at_once];
    for (int k = 0; k < scores_at_once; ++k)
      rows[k] = logits + (YoloChannel::first_class + std::min(first + k, head.classes - 1)) * cells;
    for (const Passed& entry : std::span(passed, count)) {
      float best = entry.least_logit;
#pragma GCC unroll 8
      for (const T* row : rows) best = std::max(best, widen<float>(row[entry.cell]));
      blocks[entry.cell] |= block_of(first) * (best > entry.least_logit ? 1 : 0);
    }
  }
}

template <class T>
void screen(const HeadEntries<T>& source, Index image, int first, float threshold, std::span<Blocks> blocks) {
  const YoloHead<T>& head = source.head;
  if (head.rule.iou_aware) return std::fill(blocks.begin(), blocks.end(), all_blocks);
  for (int done = 0, run = 0; done < std::ssize(blocks); done += run) {
    run = lesser(static_cast<int>(blocks.size()) - done,
                 head.cells.value() - head.cells.divide(first + done).remainder);
    screen_cells(head, YoloEntry<T>(head, image, first + done).address(0), threshold,
                 blocks.subspan(done, run));
  }
}

}  // namespace foveal::nms
