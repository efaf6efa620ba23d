#include "ops/detection/detections.hpp"

#include "core/error.hpp"

namespace foveal {

void require_detections(const Sample& sample) {
  if (sample.tensor.counted && sample.tensor.shape.back() == detection_width) return;
  throw UsageError("it takes the detections of an earlier nms step of the same pipeline, but {} is {}",
                   sample.name(), to_string(sample.tensor));
}

void require_corners(const Sample& sample) {
  if (sample.geometry.box_format.value_or(BoxFormat::xyxy) == BoxFormat::xyxy) return;
  throw UsageError("it takes corners, but an earlier step turned the boxes of {} into another format",
                   sample.name());
}

void require_known_frame(const Sample& sample) {
  if (sample.geometry.lost == nullptr) return;
  throw UsageError("the boxes of {} cannot be placed in the source image, because {}", sample.name(),
                   sample.geometry.lost);
}

}  // namespace foveal
