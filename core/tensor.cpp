#include "core/tensor.hpp"

#include <fmt/format.h>

#include "core/error.hpp"

namespace foveal {

Tensor Tensor::describe(DType dtype, const Dims& shape, Layout layout) {
  constexpr Index most_elements = Index{1} << 56;  // leaves room to count their bytes
  if (!layout.empty() && layout.size() != shape.size()) {
    throw UsageError("layout {} has {} axes, but the shape {} has {}", layout.letters(), layout.size(),
                     to_string(shape), shape.size());
  }
  Tensor tensor;
  tensor.dtype = dtype;
  tensor.shape = tensor.strides = shape;
  tensor.layout = layout;
  Index stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    tensor.strides[axis] = stride;
    if (shape[axis] < 0) throw UsageError("the shape {} has a negative length", to_string(shape));
    if (__builtin_mul_overflow(stride, std::max<Index>(shape[axis], 1), &stride) || stride > most_elements) {
      throw UsageError("the shape {} is too large", to_string(shape));
    }
  }
  return tensor;
}

Tensor Tensor::allocate(Context& context, Memory memory, DType dtype, const Dims& shape, Layout layout) {
  Tensor tensor = describe(dtype, shape, layout);
  tensor.memory = memory;
  tensor.owner = context.allocate(tensor.bytes(), memory);
  tensor.data = tensor.owner.get();
  return tensor;
}

Tensor Tensor::borrow(void* data, Memory memory, DType dtype, const Dims& shape, Layout layout) {
  Tensor tensor = describe(dtype, shape, layout);
  tensor.memory = memory;
  tensor.data = data;
  return tensor;
}

bool Tensor::is_dense() const {
  Index expected = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != expected) return size() == 0;
    expected *= shape[axis];
  }
  return true;
}

std::string to_string(const Dims& shape) {
  return shape.empty() ? "scalar" : fmt::format("{}", fmt::join(shape, "x"));
}

std::string to_string(const Tensor& tensor) {
  return fmt::format("{} {}{}{}", name_of(tensor.dtype), tensor.layout.letters(),
                     tensor.layout.empty() ? "" : " ", to_string(tensor.shape));
}

}  // namespace foveal
