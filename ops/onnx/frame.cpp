#include "ops/onnx/frame.hpp"

#include "core/api/arrays.hpp"

namespace foveal::onnx {
namespace {

// An earlier model's features stay in its frame at any size. A picture of another size, such as an
// upscaler's, does not.
bool is_resized_picture(const Sample& input) {
  const Tensor& tensor = input.tensor;
  const auto& [y, x] = std::pair(input.geometry.y.model_length, input.geometry.x.model_length);
  if (y == 0 || tensor.rank() != 4) return false;
  const Dims& shape = tensor.shape;
  if (shape[1] <= 4) return shape[2] != y || shape[3] != x;
  return shape[3] <= 4 && shape[2] > 4 && (shape[1] != y || shape[2] != x);
}

}  // namespace

Geometry geometry_of(Inputs inputs) {
  Geometry geometry = inputs[0].geometry;
  for (std::size_t port = 0; port < inputs.size(); ++port) {
    const Tensor& image = inputs[port].tensor;
    if (!image.layout.has('H') || !image.layout.has('W')) continue;
    geometry = seen_by_model(inputs[port]);
    break;
  }
  for (std::size_t port = 0; port < inputs.size(); ++port) {
    if (is_resized_picture(inputs[port]))
      geometry.lost = "the image changed its size between the input of one model and that of the next";
    if (inputs[port].tensor.size() == 2 && inputs.size() > 1)
      geometry.lost = "the model was given a size, to which it may have scaled them";
  }
  geometry.box_format.reset();
  return geometry;
}

}  // namespace foveal::onnx
