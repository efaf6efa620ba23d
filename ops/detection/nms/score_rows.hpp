// Boxes and scores that lie at fixed strides, as a source of candidates (candidates.hpp): the inputs of nms,
// or any output that yolo_decode knows.
#pragma once

#include "backends/exponential.hpp"
#include "ops/detection/element.hpp"
#include "ops/detection/nms/candidates.hpp"

namespace foveal::nms {

/// In elements.
struct RowStrides {
  Index image;
  Index entry;
  Index channel;

  FOVEAL_FUNCTION Index at(Index image_number, int entry_number) const {
    return image_number * image + entry_number * entry;
  }
};

/// One level of a feature pyramid. Its entries are its cells, row by row.
struct GridLevel {
  int cells = 0;
  Divisor columns;
  float cell_length = 0;

  /// The centre and size in pixels, from a centre that counts cells from `cell`, and logarithms.
  FOVEAL_FUNCTION Box placed(const Box& box, int cell) const {
    const Divisor::Result at = columns.divide(cell);
    return {{(box[0] + static_cast<float>(at.remainder)) * cell_length,
             (box[1] + static_cast<float>(at.quotient)) * cell_length, exponential(box[2]) * cell_length,
             exponential(box[3]) * cell_length}};
  }
};

FOVEAL_FUNCTION Box corners_of(const Box& centred) {
  return {{centred[0] - centred[2] / 2, centred[1] - centred[3] / 2, centred[0] + centred[2] / 2,
           centred[1] + centred[3] / 2}};
}

inline constexpr int most_levels = 5;

/// Four numbers an entry, of any dtype, and what they mean.
struct BoxRows {
  const void* values;
  RowStrides strides;
  DType dtype;
  bool are_centres = false;  // centre and size, not corners
  bool on_grid = false;      // centres count cells from their own, and sizes are logarithms
  GridLevel levels[most_levels]{};

  FOVEAL_FUNCTION Box at(Index image, int entry) const {
    Box box;
    FOVEAL_UNROLL
    for (int i = 0; i < 4; ++i)
      box[i] = load_as<float>(dtype, values, strides.at(image, entry) + i * strides.channel);
    if (on_grid) {
      const GridLevel level = level_of(entry);
      box = level.placed(box, entry);
    }
    return are_centres ? corners_of(box) : box;
  }

  /// Also makes `entry` count within that level.
  FOVEAL_FUNCTION GridLevel level_of(int& entry) const {
    GridLevel level = levels[0];
    FOVEAL_UNROLL
    for (int next = 1; next < most_levels; ++next) {
      if (entry < level.cells) break;
      entry -= level.cells;
      level = levels[next];
    }
    return level;
  }
};

enum class Scoring : std::uint8_t {
  plain,       // a score for each class
  objectness,  // one channel before them multiplies each
  labelled     // one score, and then its class
};

/// A class's probability is kept within [0, 1], which makes the objectness a bound.
template <class Real>
FOVEAL_FUNCTION Real weighted_score(Real objectness, Real probability) {
  return objectness * clamped<Real>(probability, 0, 1);
}

template <class T>
struct ScoreRows {
  using Real = RealOf<T>;

  BoxRows boxes;
  const T* values;  // the first score of the first entry
  RowStrides strides;
  int entry_count;
  int classes;
  Scoring scoring = Scoring::plain;

  FOVEAL_FUNCTION int entries() const { return entry_count; }
  FOVEAL_FUNCTION int first_entry() const { return 0; }
  bool has_adjacent_classes() const { return strides.channel == 1 && scoring == Scoring::plain; }

  class Entry {
   public:
    FOVEAL_FUNCTION Entry(const ScoreRows& rows, Index image, int entry)
        : rows_(rows), image_(image), entry_(entry), values_(rows.values + rows.strides.at(image, entry)) {
      if (rows.scoring == Scoring::plain) return;
      factor_ = widen<Real>(values_[rows.scoring == Scoring::objectness ? -rows.strides.channel : 0]);
    }

    FOVEAL_FUNCTION float bound() const { return static_cast<float>(factor_); }

    FOVEAL_FUNCTION Labels labels() const {
      if (rows_.scoring != Scoring::labelled) return {0, rows_.classes};
      const auto label = widen<Real>(values_[rows_.strides.channel]);
      if (!(label >= 0 && label < static_cast<Real>(rows_.classes))) return {0, 0};
      return {static_cast<int>(label), static_cast<int>(label) + 1};
    }

    /// Before it is rounded to T; for a class within labels().
    FOVEAL_FUNCTION Real score(int label) const {
      if (rows_.scoring == Scoring::labelled) return factor_;
      return weighted(widen<Real>(values_[label * rows_.strides.channel]));
    }

    FOVEAL_FUNCTION void scores(int first, int step, Scores& scores) const {
      if (rows_.scoring == Scoring::labelled) {
        FOVEAL_UNROLL
        for (float& value : scores) value = as_stored<T>(factor_);
        return;
      }
      T stored[scores_at_once];
      if (rows_.strides.channel * step == 1 && first + scores_at_once <= rows_.classes) {
        FOVEAL_UNROLL
        for (int k = 0; k < scores_at_once; ++k) stored[k] = values_[first + k];
      } else {
        FOVEAL_UNROLL
        for (int k = 0; k < scores_at_once; ++k)
          stored[k] = values_[lesser(first + k * step, rows_.classes - 1) * rows_.strides.channel];
      }
      FOVEAL_UNROLL
      for (int k = 0; k < scores_at_once; ++k) scores[k] = as_stored<T>(weighted(widen<Real>(stored[k])));
    }

    FOVEAL_FUNCTION Box box() const { return rows_.boxes.at(image_, entry_); }

   private:
    FOVEAL_FUNCTION Real weighted(Real value) const {
      const Real product = weighted_score(factor_, value);
      return rows_.scoring == Scoring::plain ? value : product;
    }

    const ScoreRows& rows_;
    Index image_;
    int entry_;
    const T* values_;
    Real factor_ = std::numeric_limits<Real>::infinity();
  };
};

}  // namespace foveal::nms
