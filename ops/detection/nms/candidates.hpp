// Finds the candidates of NMS, in dense scores or straight in a model's output.
//
// A source is some of a sample's entries, an entry being a box with a score for each class. It has:
//
//     int entries() const;
//     int first_entry() const;            // its place among all of the sample's
//     bool has_adjacent_classes() const;  // in memory
//
//     class Entry {
//       Entry(const Source&, Index image, int entry);
//       float bound() const;    // no score is above it, and it is cheap to learn
//       Labels labels() const;  // the scores of other classes are 0
//       void scores(int first, int step, Scores& scores) const;  // any value past labels().end
//       Box box() const;
//     };
#pragma once

#include <vector>

#include "ops/detection/nms/rule.hpp"

namespace foveal::nms {

/// Scores are taken several at a time: one SIMD vector, or enough loads in flight on a GPU.
inline constexpr int scores_at_once = 8;
using Scores = float[scores_at_once];

struct Labels {
  int begin;
  int end;
};

/// A score as nms would read it after a decoder had stored it as T.
template <class T, class Real>
FOVEAL_FUNCTION float as_stored(Real score) {
  return widen<float>(narrow<T>(score));
}

/// One sample.
template <class Source>
struct Task {
  PooledVector<Source> sources;
  Output output;
  Index most_candidates;  // in one image
};

template <class Source>
using Tasks = std::span<const Task<Source>>;

/// Lists the candidates of one entry among every `step`-th class from the `lane`-th on, and says whether it
/// has any. `reserve(count)` gives room for their keys. `place` is that of class 0.
template <class Entry, class Reserve>
FOVEAL_FUNCTION bool list_candidates(const Rule& rule, const Entry& entry, int place, int lane, int step,
                                     const Reserve& reserve) {
  if (!(entry.bound() > rule.score_threshold)) return false;
  const Labels labels = entry.labels();
  Key best = 0;
  for (int first = labels.begin + lane; first < labels.end; first += scores_at_once * step) {
    Scores scores;
    entry.scores(first, step, scores);
    const auto passes = [&](int k) {
      return (scores[k] > rule.score_threshold ? 1 : 0) & (first + k * step < labels.end ? 1 : 0);
    };
    int count = 0;
    FOVEAL_UNROLL
    for (int k = 0; k < scores_at_once; ++k) count += passes(k);
    if (count == 0) continue;
    Key* next = rule.multi_label ? reserve(count) : nullptr;
    FOVEAL_UNROLL
    for (int k = 0; k < scores_at_once; ++k) {
      if (passes(k) == 0) continue;
      const Key key = key_of(scores[k], place + first + k * step);
      best = greater(best, key);
      if (rule.multi_label) *next++ = key;
    }
  }
  if (best != 0 && !rule.multi_label) *reserve(1) = best;
  return best != 0;
}

// No task is without images.
template <class Source>
void run_on_host(const Context& context, const Rule& rule, Tasks<Source> tasks);
template <class Source>
void run_on_gpu(Context& context, const Rule& rule, Tasks<Source> tasks);

}  // namespace foveal::nms

/// Expands `APPLY(Source)` for each source.
#define FOVEAL_FOR_NMS_SOURCES(APPLY) \
  APPLY(ScoreRows<Half>)              \
  APPLY(ScoreRows<BFloat16>)          \
  APPLY(ScoreRows<float>)             \
  APPLY(ScoreRows<double>)            \
  APPLY(HeadEntries<Half>)            \
  APPLY(HeadEntries<BFloat16>)        \
  APPLY(HeadEntries<float>)           \
  APPLY(HeadEntries<double>)
