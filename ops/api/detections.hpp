// Reads the result of nms.
#pragma once

#include "ops/detection/detections.hpp"

namespace foveal {

/// What `nms` kept of one image, the best first. The tensor must be in host memory, and outlive the span.
/// `image` may be left out where it holds just one.
std::span<const Detection> detections(const Tensor& found, std::optional<Index> image = {});

}  // namespace foveal
