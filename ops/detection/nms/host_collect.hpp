// Lists an image's candidates on the host, in one SIMD pass over what may hold any.
#pragma once

#include <bit>

#include "backends/host_loops.hpp"
#include "backends/simd_numbers.hpp"
#include "ops/detection/nms/head_entries.hpp"
#include "ops/detection/nms/host_keys.hpp"
#include "ops/detection/nms/score_rows.hpp"

namespace foveal::nms {

/// One core reads this many streams twice as fast as it reads one.
inline constexpr int rows_at_once = 8;

/// Of up to `rows_at_once` vectors that lie `pitch` apart, calls `body(row)` for those with a lane above
/// `limits`.
template <class T, class Body>
HWY_INLINE void for_each_row_above(const T* first, Index pitch, int rows, Vector<RealOf<T>> limits,
                                   const Body& body) {
  const auto load = [&](int row) { return load_widened<RealOf<T>>(first + row * pitch); };
  const auto is_above = [&](auto values) { return !simd::AllFalse(Lanes<RealOf<T>>(), values > limits); };
  if (rows == rows_at_once) {
    auto best = limits;
#pragma GCC unroll 8
    for (int row = 0; row < rows_at_once; ++row) best = greater_or_first(best, load(row));
    if (HWY_LIKELY(!is_above(best))) return;
  }
  unsigned above = 0;
  for (int row = 0; row < rows; ++row) above |= (is_above(load(row)) ? 1U : 0U) << row;
  for (; above != 0; above &= above - 1) body(std::countr_zero(above));
}

/// For any source, an entry at a time.
template <class Source>
void collect_entries(const Source& source, const Rule& rule, Index image, Candidates& candidates) {
  using Entry = typename Source::Entry;
  constexpr int run = 512;
  for (int first = 0; first < source.entries(); first += run) {
    // Without a branch, many of the bounds' loads are in flight at once.
    int passed[run];
    int count = 0;
    for (int i = first; i < std::min(first + run, source.entries()); ++i) {
      passed[count] = i;
      count += Entry(source, image, i).bound() > rule.score_threshold ? 1 : 0;
    }
    for (const int i : std::span(passed, count)) {
      list_candidates(rule, Entry(source, image, i), (source.first_entry() + i) * candidates.classes(), 0, 1,
                      [&](int keys) { return candidates.reserve(keys); });
    }
  }
}

/// Plain scores as a matrix, whose rows are read side by side.
template <class T>
struct ScoreMatrix {
  static constexpr int width = lane_count<RealOf<T>>;

  const T* values;
  Index pitch;
  int row_step;  // of a candidate's place
  int column_step;

  /// Where fewer than `width` columns are left, it reads those before them again.
  [[gnu::flatten, gnu::noinline]] void collect(int rows, int begin, int end, float threshold,
                                               Candidates& candidates) const {
    const auto limits = simd::Set(Lanes<RealOf<T>>(), threshold);
    const auto look = [&, pitch = pitch](const T* band, int first_row, int count, int column, int repeats) {
      for_each_row_above(band + column, pitch, count, limits, [&](int row) {
        RealOf<T> scores[width];
        simd::StoreU(load_widened<RealOf<T>>(band + column + row * pitch), Lanes<RealOf<T>>(), scores);
        candidates.add(scores, repeats, (first_row + row) * row_step + column * column_step, column_step);
      });
    };
    for (int row = 0; row < rows; row += rows_at_once) {
      const T* band = values + row * pitch;
      const int count = std::min(rows_at_once, rows - row);
      int column = begin;
      for (; count == rows_at_once && column <= end - width; column += width)
        look(band, row, rows_at_once, column, 0);
      for (; column < end; column += width)
        look(band, row, count, lesser(column, end - width), greater(column - (end - width), 0));
    }
  }
};

template <class T>
void collect(const ScoreRows<T>& rows, const Rule& rule, Index image, Candidates& candidates) {
  constexpr int width = ScoreMatrix<T>::width;
  const T* values = rows.values + rows.strides.at(image, 0);
  const bool is_plain = rows.scoring == Scoring::plain && rows.entries() >= width;
  if (is_plain && rows.strides.channel == 1 && rows.strides.entry == rows.classes) {
    // One run of scores, which is cut into rows.
    const int count = rows.entries() * rows.classes;
    const int length = count / (rows_at_once * width) * width;
    const ScoreMatrix<T> matrix{values, length, length, 1};
    matrix.collect(rows_at_once, 0, length, rule.score_threshold, candidates);
    matrix.collect(1, rows_at_once * length, count, rule.score_threshold, candidates);
  } else if (is_plain && rows.strides.entry == 1) {
    const ScoreMatrix<T> matrix{values, rows.strides.channel, 1, rows.classes};
    matrix.collect(rows.classes, 0, rows.entries(), rule.score_threshold, candidates);
  } else {
    collect_entries(rows, rule, image, candidates);
  }
}

/// The cells of one anchor, a vector of them at a time. Bounds on the logits spare nearly all sigmoids: a
/// score is at most the confidence times exp(logit), and the confidence at most exp(weight * objectness).
template <class T>
class AnchorCells {
 public:
  using Real = RealOf<T>;
  static constexpr int width = lane_count<Real>;

  AnchorCells(const YoloHead<T>& head, Index image, int anchor, float threshold)
      : rule_(head.rule),
        cells_(head.cells.value()),
        logits_(head.channels(image, anchor)),
        ious_(head.iou_channel(image, anchor)),
        first_entry_(static_cast<int>(head.first_entry) + anchor * head.cells.value()),
        weight_(rule_.iou_aware ? 1 - rule_.iou_factor : 1),
        least_score_(logarithm_below(threshold)),
        least_confidence_(greater(least_score_, logarithm_below(rule_.threshold))) {}

  [[gnu::flatten]] void collect(Candidates& candidates) const {
    HostScratch scratch;
    int* passed = scratch.take<int>(cells_ / width + 1);
    int count = 0;
    for (int first = 0; first < cells_; first += width) {
      passed[count] = first;
      count += simd::AllFalse(lanes, is_confident(bounds(lesser(first, cells_ - width)))) ? 0 : 1;
    }
    const int classes = candidates.classes();
    for (int i = 0; i < count; ++i) {
      const int first = passed[i];
      // Each class lies in a cache line of its own, where no hardware prefetcher looks.
      const int ahead = passed[lesser(i + 2, count - 1)];
      const int cell = lesser(first, cells_ - width);
      const auto bound = bounds(cell);
      const auto limits = simd::IfThenElse(is_confident(bound), simd::Set(lanes, least_score_) - bound,
                                           simd::Set(lanes, std::numeric_limits<Real>::infinity()));
      for (int corner = 0; corner < 4; ++corner) __builtin_prefetch(channel(corner) + cell);
      for (int label = 0; label < classes; label += rows_at_once) {
        const T* logits = channel(YoloChannel::first_class + label);
        const int rows = std::min(rows_at_once, classes - label);
        for (Index row = 0; row < rows; ++row) __builtin_prefetch(logits + row * cells_ + ahead);
        for_each_row_above(logits + cell, cells_, rows, limits,
                           [&](int row) { add(cell, first - cell, label + row, candidates); });
      }
    }
  }

 private:
  static constexpr Lanes<Real> lanes{};

  // The margins cover a score's rounding to 16 bits.
  static Real logarithm_below(Real value) { return std::log(greater<Real>(0.99F * value - 0x1p-24F, 0)); }

  const T* channel(int number) const { return logits_ + Index{number} * cells_; }

  // Of the logarithms of the confidences. They are finite, whatever the logits are.
  Vector<Real> bounds(int cell) const {
    const auto objectness = load_widened<Real>(channel(YoloChannel::objectness) + cell);
    const auto negative = simd::IfThenElseZero(objectness < simd::Zero(lanes), objectness);
    return simd::Max(negative, simd::Set(lanes, lowest_of<Real>)) * simd::Set(lanes, weight_);
  }

  auto is_confident(Vector<Real> bounds) const { return bounds > simd::Set(lanes, least_confidence_); }

  void add(int cell, int repeats, int label, Candidates& candidates) const {
    const auto read = [cell](const T* from, Real(&to)[width]) {
      simd::StoreU(load_widened<Real>(from + cell), lanes, to);
    };
    Real confidences[width];
    Real values[width];
    read(channel(YoloChannel::objectness), confidences);
#pragma GCC unroll 1
    for (Real& confidence : confidences) confidence = sigmoid(confidence);
    if (rule_.iou_aware) {
      read(ious_, values);
#pragma GCC unroll 1
      for (int i = 0; i < width; ++i) confidences[i] = rule_.blend(confidences[i], sigmoid(values[i]));
    }
    read(channel(YoloChannel::first_class + label), values);
#pragma GCC unroll 1
    for (int i = 0; i < width; ++i) values[i] = as_stored<T>(rule_.score(confidences[i], values[i]));
    candidates.add(values, repeats, (first_entry_ + cell) * candidates.classes() + label,
                   candidates.classes());
  }

  YoloRule<Real> rule_;
  int cells_;  // at least `width`
  const T* logits_;
  const T* ious_;
  int first_entry_;
  Real weight_;
  Real least_score_;  // as logarithms
  Real least_confidence_;
};

template <class T>
void collect(const HeadEntries<T>& source, const Rule& rule, Index image, Candidates& candidates) {
  if (source.head.cells.value() < AnchorCells<T>::width)
    return collect_entries(source, rule, image, candidates);
  for (int anchor = 0; anchor < source.head.anchor_count; ++anchor)
    AnchorCells<T>(source.head, image, anchor, rule.score_threshold).collect(candidates);
}

/// Starts to load what an entry's box is made from.
template <class T>
HWY_INLINE void prefetch_box(const ScoreRows<T>& rows, Index image, int entry) {
  const BoxRows& boxes = rows.boxes;
  for (int i = 0; i < 4; ++i) {
    __builtin_prefetch(static_cast<const std::byte*>(boxes.values) +
                       (boxes.strides.at(image, entry) + i * boxes.strides.channel) * size_of(boxes.dtype));
  }
}

}  // namespace foveal::nms
