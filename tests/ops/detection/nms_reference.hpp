// NMS as its definition reads, and inputs for it.
#pragma once

#include <optional>

#include "core/parameters.hpp"
#include "tests/support/tensors.hpp"

namespace foveal::test {

struct NmsSettings {
  double iou_threshold = 0.45;
  double score_threshold = 0.25;
  Index max_detections = 300;
  std::optional<Index> max_per_class{};
  bool class_agnostic = false;
  bool multi_label = true;

  Arguments arguments() const;
};

NmsSettings random_nms_settings(Random& random);

struct Kept {
  Tensor rows;  // as in a .npy file
  Index images_cut;
};

/// For boxes [N, B, 4] and scores [N, B, C].
Kept naive_nms(const Tensor& boxes, const Tensor& scores, const NmsSettings& settings);

/// [images, entries, 4], in clusters of about `crowd` boxes that overlap. Some have their corners swapped.
Tensor clustered_boxes(Random& random, DType dtype, Index images, Index entries, Index crowd);

/// Scores in [0, 1], of which `share` are above 0, in so many steps that few of them give many ties.
Tensor sparse_scores(Random& random, DType dtype, const Dims& shape, double share, Index steps);

}  // namespace foveal::test
