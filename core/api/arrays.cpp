#include "core/api/arrays.hpp"

#include "core/error.hpp"

namespace foveal {
namespace {

// The `count` parts of `tensor` along its first axis, from `first` on.
Tensor slice(Tensor tensor, Index first, Index count) {
  tensor.data = tensor.as<std::byte>() + first * tensor.strides[0] * size_of(tensor.dtype);
  tensor.shape[0] = count;
  return tensor;
}

Dims without_first(const Dims& dims) { return {dims.begin() + 1, dims.end()}; }

}  // namespace

Tensor borrow(const void* data, DType dtype, const Dims& shape, std::string_view layout,
              const Arrangement& arrangement) {
  Tensor tensor = Tensor::borrow(const_cast<void*>(data), arrangement.memory, dtype, shape, Layout(layout));
  if (data == nullptr && tensor.size() > 0) throw UsageError("the pointer to {} is null", to_string(tensor));
  if (misalignment(data, size_of(dtype)) != 0)
    throw UsageError("the pointer to {} is not aligned to its elements", to_string(tensor));
  if (arrangement.strides.empty()) return tensor;
  if (arrangement.strides.size() != shape.size()) {
    throw UsageError("{} has {} axes, but {} strides are given", to_string(tensor), shape.size(),
                     arrangement.strides.size());
  }
  tensor.strides = arrangement.strides;
  return tensor;
}

Sample named(const Tensor& tensor, std::string name) {
  return {tensor, std::make_shared<const Source>(Source{{}, std::move(name)})};
}

Batch unstack(const Tensor& tensor) {
  if (tensor.rank() == 0 || (!tensor.layout.empty() && tensor.layout[0] != 'N'))
    throw UsageError("unstack needs a first axis N, but got {}", to_string(tensor));
  Batch batch;
  batch.reserve(tensor.shape[0]);
  for (Index i = 0; i < tensor.shape[0]; ++i) {
    Tensor part = slice(tensor, i, 1);
    if (!tensor.counted) {  // such rows always have an axis of images
      part.shape = without_first(part.shape);
      part.strides = without_first(part.strides);
      if (!part.layout.empty()) part.layout = Layout(tensor.layout.letters().substr(1));
    }
    batch.push_back({std::move(part)});
  }
  return batch;
}

Tensor stack(const Batch& batch) {
  if (batch.empty()) throw UsageError("stack needs at least one sample");
  const Tensor& first = batch[0].tensor;
  for (Index i = 0; i < std::ssize(batch); ++i) {
    const Tensor& tensor = batch[i].tensor;
    if (!batches_with(tensor, first) || tensor.shape != first.shape) {
      throw UsageError("stack needs samples of one shape, dtype and memory, but got {} and {}",
                       to_string(first), to_string(tensor));
    }
    if (!tensor.is_dense() || tensor.data != first.as<std::byte>() + i * first.bytes() ||
        tensor.owner != first.owner)
      throw UsageError("stack copies nothing, so it needs dense samples that lie end to end");
  }
  const bool has_images = first.counted || first.layout.find('N') == 0;
  Dims shape{std::ssize(batch) * (has_images ? first.shape[0] : 1)};
  for (int axis = has_images ? 1 : 0; axis < first.rank(); ++axis) shape.push_back(first.shape[axis]);
  Layout layout = first.layout;
  if (!has_images && !layout.empty()) layout = Layout(std::string("N").append(layout.letters()));
  Tensor whole = Tensor::borrow(first.data, first.memory, first.dtype, shape, layout);
  whole.counted = first.counted;
  whole.owner = first.owner;
  return whole;
}

Geometry seen_by_model(const Sample& image) {
  const Tensor& tensor = image.tensor;
  if (!tensor.layout.has('H') || !tensor.layout.has('W'))
    throw UsageError("a model's input needs a layout with H and W, but got {}", to_string(tensor));
  Geometry geometry = image.geometry;
  geometry.enter_model(tensor.extent('H'), tensor.extent('W'));
  if (tensor.layout.find('W') < tensor.layout.find('H'))
    geometry.lost = "the model saw W before H, so its x may be either axis";
  geometry.box_format.reset();
  return geometry;
}

Geometries seen_by_model(const Batch& images) {
  Geometries seen;
  seen.reserve(images.size());
  for (const Sample& image : images) seen.push_back(seen_by_model(image));
  return seen;
}

Batch model_output(const Tensor& output, const Geometries& seen) {
  const Index samples = std::ssize(seen);
  if (output.rank() == 0 || (samples == 0 ? output.shape[0] : output.shape[0] % samples) != 0)
    throw UsageError("the model's output {} does not have a part for each of {} samples", to_string(output),
                     samples);
  Batch batch;
  batch.reserve(samples);
  for (Index i = 0; i < samples; ++i) {
    const Index rows = output.shape[0] / samples;
    batch.push_back({slice(output, i * rows, rows), {}, seen[i]});
  }
  return batch;
}

}  // namespace foveal
