#include "ops/image/image_op.hpp"

#include "ops/image/image_plan.hpp"

namespace foveal {
namespace {

// The kernels take rows from anywhere, as they do after a crop, but each must be dense.
bool has_dense_rows(const Tensor& tensor) {
  if (tensor.is_dense()) return true;
  const int columns = tensor.layout.find('W');
  if (columns < 0 || tensor.size() == 0) return false;
  Index stride = 1;
  for (int axis = tensor.rank() - 1; axis >= 0; stride *= tensor.shape[axis--]) {
    if (axis >= columns ? tensor.strides[axis] != stride : tensor.strides[axis] == 0) return false;
  }
  return true;
}

}  // namespace

void ImageOp::infer(Inputs inputs, Outputs outputs) const {
  ImageBuilder image(inputs[0]);
  apply(image);
  outputs[0].tensor = Tensor::describe(image.tensor().dtype, image.tensor().shape, image.tensor().layout);
  outputs[0].geometry = image.geometry();
  const Tensor& input = inputs[0].tensor;
  if (input.extent('N') > 1 && traits().is_random) {
    outputs[0].geometry.lost = "a random step treated the images along N differently";
  } else if (input.layout.empty() && traits().moves_values) {
    outputs[0].geometry.lost = "an array without a layout was flipped";
  }
}

void ImageOp::run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const {
  for (std::size_t i = 0; i < inputs[0].size(); ++i) {
    const Tensor& input = inputs[0][i].tensor;
    if (input.data == outputs[0][i].tensor.data ? input.is_dense() : has_dense_rows(input)) continue;
    const Batch dense = dense_in(context, context.memory(), inputs[0]);
    return ImageOp::run(context, {&dense, 1}, outputs);
  }
  ImagePlan(*this, inputs[0], outputs[0]).launch(context);
}

std::unique_ptr<Prepared> ImageOp::prepare(std::span<const Batch> inputs,
                                           std::span<const Batch> outputs) const {
  if (!inputs[0][0].tensor.is_dense()) return nullptr;
  return std::make_unique<ImagePlan>(*this, inputs[0], outputs[0]);
}

}  // namespace foveal
