// A head of yolo_box as a source of candidates (candidates.hpp). It gives the very bits that yolo_box would
// write, but reads an entry's classes only where its confidence allows a candidate.
#pragma once

#include "ops/detection/nms/candidates.hpp"
#include "ops/detection/yolo_head.hpp"

namespace foveal::nms {

template <class T>
struct HeadEntries {
  using Real = RealOf<T>;

  YoloHead<T> head;

  FOVEAL_FUNCTION int entries() const { return head.entries(); }
  FOVEAL_FUNCTION int first_entry() const { return static_cast<int>(head.first_entry); }
  bool has_adjacent_classes() const { return false; }

  class Entry {
   public:
    FOVEAL_FUNCTION Entry(const HeadEntries& source, Index image, int entry)
        : head_(source.head), entry_(source.head, image, entry), confidence_(entry_.confidence()) {}

    FOVEAL_FUNCTION float bound() const {
      return head_.rule.drops(confidence_) ? 0 : as_stored<T>(confidence_);
    }
    FOVEAL_FUNCTION Labels labels() const { return {0, head_.classes}; }

    FOVEAL_FUNCTION void scores(int first, int step, Scores& scores) const {
      Real logits[scores_at_once];
      FOVEAL_UNROLL
      for (int k = 0; k < scores_at_once; ++k)
        logits[k] = entry_.logit(YoloChannel::first_class + lesser(first + k * step, head_.classes - 1));
      FOVEAL_UNROLL
      for (int k = 0; k < scores_at_once; ++k)
        scores[k] = as_stored<T>(head_.rule.score(confidence_, logits[k]));
    }

    FOVEAL_FUNCTION Box box() const {
      const Pack<Real, 4> box = entry_.box(confidence_, entry_.box_logits());
      return {{narrow<float>(box[0]), narrow<float>(box[1]), narrow<float>(box[2]), narrow<float>(box[3])}};
    }

   private:
    const YoloHead<T>& head_;
    YoloEntry<T> entry_;
    Real confidence_;
  };
};

}  // namespace foveal::nms
