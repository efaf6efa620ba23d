// Detections made by hand.
#pragma once

#include <algorithm>

#include "ops/detection/detections.hpp"

namespace foveal::test {

/// As nms would give them, with one list for each image.
inline Tensor detection_tensor(const std::vector<std::vector<Detection>>& images, Index capacity) {
  Tensor tensor = Tensor::allocate(Context::of(Backend::serial), Memory::host, DType::f32,
                                   describe_counted(std::ssize(images), capacity, detection_width).shape);
  tensor.counted = true;
  std::fill_n(tensor.as<float>(), tensor.size(), 0);
  for (std::size_t image = 0; image < images.size(); ++image) {
    float* header = tensor.as<float>() + image * tensor.strides[0];
    header[CountHeader::count] = static_cast<float>(images[image].size());
    std::ranges::copy(images[image], reinterpret_cast<Detection*>(header) + 1);
  }
  return tensor;
}

inline Detection detected(float x1, float y1, float x2, float y2, float score = 0.5, float label = 0,
                          float entry = 0) {
  return {0, x1, y1, x2, y2, score, label, entry};
}

}  // namespace foveal::test
