// What nms gives, and the ops and writers after it take: counted rows (core/counted_rows.hpp) of Detection.
#pragma once

#include "core/batch.hpp"
#include "core/counted_rows.hpp"

namespace foveal {

/// One row. The box is in the frame that the sample's geometry describes, with x1 <= x2 and y1 <= y2.
struct alignas(4) Detection {
  float image;
  float x1, y1, x2, y2;
  float score;
  float label;
  float box;  // its index among the boxes that nms was given
};

inline constexpr Index detection_width = sizeof(Detection) / sizeof(float);

/// Throws UsageError unless the sample holds detections.
void require_detections(const Sample& sample);

/// Throws UsageError if the sample is known to hold boxes in another format.
void require_corners(const Sample& sample);

/// Throws UsageError unless the sample's positions can be taken back to its source.
void require_known_frame(const Sample& sample);

/// One image's detections, from a dense tensor in host memory.
inline std::span<const Detection> detections_of(const Tensor& tensor, Index image) {
  const std::span<const float> rows = counted_rows(tensor, image);
  return {reinterpret_cast<const Detection*>(rows.data()), rows.size() / detection_width};
}

/// Takes the two ends of a box along one axis to the source. A flip makes them change places.
template <class Real>
FOVEAL_FUNCTION void span_to_source(const AxisMap& map, Real& low, Real& high) {
  const auto a = static_cast<Real>(map.to_source(low));
  const auto b = static_cast<Real>(map.to_source(high));
  low = map.scale < 0 ? b : a;
  high = map.scale < 0 ? a : b;
}

/// What restore_boxes makes of a detection, without clipping.
FOVEAL_FUNCTION Detection in_source(Detection detection, const AxisMap& y, const AxisMap& x) {
  span_to_source(x, detection.x1, detection.x2);
  span_to_source(y, detection.y1, detection.y2);
  return detection;
}

}  // namespace foveal
