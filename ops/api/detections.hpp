// Reads the result of nms.
#pragma once

#include "ops/detection/detections.hpp"

namespace foveal {

/// What `nms` kept of one image, the best first. The tensor must be in host memory, and outlive the span.
std::span<const Detection> detections(const Tensor& found, Index image = 0);

}  // namespace foveal
