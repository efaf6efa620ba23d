// The arithmetic and the order of NMS. The host and the GPU both take them from here, so they keep the same
// boxes.
#pragma once

#include "backends/divisor.hpp"
#include "backends/pack.hpp"
#include "ops/detection/detections.hpp"

namespace foveal::nms {

/// x1, y1, x2, y2.
using Box = Pack<float, 4>;

/// The same box, with the lesser corner first.
FOVEAL_FUNCTION Box upright(const Box& box) {
  const bool swaps_x = box[2] < box[0];
  const bool swaps_y = box[3] < box[1];
  return {{swaps_x ? box[2] : box[0], swaps_y ? box[3] : box[1], swaps_x ? box[0] : box[2],
           swaps_y ? box[1] : box[3]}};
}

/// A candidate. Greater keys come first: by falling score, then by box, then by class. None is 0.
using Key = std::uint64_t;

/// `place` is box * classes + class.
FOVEAL_FUNCTION Key key_of(float score, int place) {
  const auto bits = bits_as<std::uint32_t>(score + 0.0F);  // -0 ties with +0
  const std::uint32_t ordered = bits >> 31 != 0 ? ~bits : bits | 0x80000000U;
  return Key{ordered} << 32 | ~static_cast<std::uint32_t>(place);
}

FOVEAL_FUNCTION float score_of(Key key) {
  const auto ordered = static_cast<std::uint32_t>(key >> 32);
  return bits_as<float>(ordered >> 31 != 0 ? ordered & 0x7fffffffU : ~ordered);
}

struct Rule {
  float iou_threshold;
  float score_threshold;
  int max_detections;
  int max_per_class;  // no_limit where there is none
  bool class_agnostic;
  bool multi_label;

  static constexpr int no_limit = highest_of<int>;

  /// For upright boxes. It has no branch, so that a loop over it vectorises. A NaN removes nothing.
  FOVEAL_FUNCTION bool removes(const Box& a, const Box& b) const {
    const float width = lesser(a[2], b[2]) - greater(a[0], b[0]);
    const float height = lesser(a[3], b[3]) - greater(a[1], b[1]);
    const float shared = greater(width, 0.0F) * greater(height, 0.0F);
    const float areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]);
    return shared / (areas - shared) > iou_threshold;
  }

  /// Candidates remove only those of their own group.
  FOVEAL_FUNCTION int group_of(int label) const { return class_agnostic ? 0 : label; }

  /// Whether a class of which so many are kept can have no more effect on the result.
  FOVEAL_FUNCTION bool is_closed(int kept_of_class) const {
    return !class_agnostic && kept_of_class > max_per_class;
  }
};

/// The detections of one sample, and how its candidates are numbered.
struct Output {
  Detection* rows;
  Index images;
  int entries;  // boxes in one image
  Divisor classes;
  int capacity;

  FOVEAL_FUNCTION int box_of(Key key) const { return locate(key).quotient; }
  FOVEAL_FUNCTION int label_of(Key key) const { return locate(key).remainder; }

  FOVEAL_FUNCTION void write(Index image, int row, Key key, const Box& box) const {
    header(image)[1 + row] = {static_cast<float>(image),
                              box[0],
                              box[1],
                              box[2],
                              box[3],
                              score_of(key),
                              static_cast<float>(label_of(key)),
                              static_cast<float>(box_of(key))};
  }

  /// Writes the header and the zeros after `count` rows. Of `threads` callers, each does its share.
  FOVEAL_FUNCTION void close(Index image, int count, bool was_cut, int thread = 0, int threads = 1) const {
    for (int row = count + thread; row < capacity; row += threads) header(image)[1 + row] = {};
    if (thread != 0) return;
    Pack<float, detection_width> columns{};
    columns[CountHeader::count] = static_cast<float>(count);
    columns[CountHeader::was_cut] = was_cut ? 1 : 0;
    *header(image) = bits_as<Detection>(columns);
  }

 private:
  FOVEAL_FUNCTION Divisor::Result locate(Key key) const {
    return classes.divide(static_cast<int>(~static_cast<std::uint32_t>(key)));
  }
  FOVEAL_FUNCTION Detection* header(Index image) const { return rows + image * (1 + Index{capacity}); }
};

}  // namespace foveal::nms
