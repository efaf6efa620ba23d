#include "core/counted_rows.hpp"

#include <algorithm>

namespace foveal {
namespace {

const float* header_of(const Tensor& tensor, Index image) {
  return tensor.as<float>() + image * tensor.strides[0];
}

}  // namespace

Tensor describe_counted(Index images, Index capacity, Index width) {
  Tensor tensor = Tensor::describe(DType::f32, {images, 1 + capacity, width});
  tensor.counted = true;
  return tensor;
}

std::span<const float> counted_rows(const Tensor& tensor, Index image) {
  const float* header = header_of(tensor, image);
  const Index width = tensor.shape.back();
  return {header + width, static_cast<std::size_t>(static_cast<Index>(header[CountHeader::count]) * width)};
}

Index images_cut(const Tensor& tensor) {
  Index cut = 0;
  for (Index image = 0; image < tensor.shape[0]; ++image)
    cut += header_of(tensor, image)[CountHeader::was_cut] != 0 ? 1 : 0;
  return cut;
}

Tensor packed_rows(const Tensor& tensor) {
  Index values = 0;
  for (Index image = 0; image < tensor.shape[0]; ++image) values += std::ssize(counted_rows(tensor, image));
  const Index width = tensor.shape.back();
  Tensor rows =
      Tensor::allocate(Context::of(Backend::serial), Memory::host, DType::f32, {values / width, width});
  auto* next = rows.as<float>();
  for (Index image = 0; image < tensor.shape[0]; ++image)
    next = std::ranges::copy(counted_rows(tensor, image), next).out;
  return rows;
}

}  // namespace foveal
