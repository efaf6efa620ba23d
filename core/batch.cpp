#include "core/batch.hpp"

#include <algorithm>

#include "backends/strided_copy.hpp"

namespace foveal {
namespace {

Batch like(Context& context, Memory memory, const Batch& batch) {
  Batch result = batch;
  for (Sample& sample : result) {
    Tensor& tensor = sample.tensor;
    tensor.strides = Tensor::describe(tensor.dtype, tensor.shape).strides;
  }
  allocate_samples(context, memory, result);
  return result;
}

// Works where the samples are, so that only their own elements travel afterwards.
Batch densified(Context& context, const Batch& batch) {
  if (std::all_of(batch.begin(), batch.end(),
                  [](const Sample& sample) { return sample.tensor.is_dense(); })) {
    return batch;
  }
  const Tensor& first = batch.front().tensor;
  Batch result = like(context, first.memory, batch);
  PooledVector<StridedCopy> copies;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    const Tensor& from = batch[i].tensor;
    copies.push_back({result[i].tensor.data, from.data, from.shape, from.strides});
  }
  Context& worker = first.memory == context.memory() ? context : Context::of(Backend::serial);
  copy_strided(worker, "foveal::make_dense", size_of(first.dtype), copies);
  return result;
}

}  // namespace

bool batches_with(const Tensor& a, const Tensor& b) {
  return a.dtype == b.dtype && a.rank() == b.rank() && a.layout == b.layout &&
         a.extent('C') == b.extent('C') && a.memory == b.memory && a.counted == b.counted;
}

void allocate_samples(Context& context, Memory memory, Batch& batch) {
  const bool uniform = std::all_of(batch.begin(), batch.end(), [&](const Sample& sample) {
    return sample.tensor.shape == batch.front().tensor.shape;
  });
  const Index alignment = uniform ? 1 : 256;
  Index bytes = 0;
  for (const Sample& sample : batch) bytes += round_up(sample.tensor.bytes(), alignment);
  const Buffer block = context.allocate(bytes, memory);
  auto* next = static_cast<std::byte*>(block.get());
  for (Sample& sample : batch) {
    sample.tensor.memory = memory;
    sample.tensor.data = next;
    sample.tensor.owner = block;
    next += round_up(sample.tensor.bytes(), alignment);
  }
}

Batch dense_in(Context& context, Memory memory, const Batch& batch) {
  Batch dense = densified(context, batch);
  if (dense.empty() || dense.front().tensor.memory == memory) return dense;
  Batch moved = like(context, memory, dense);
  for (std::size_t i = 0; i < dense.size(); ++i) {
    const Tensor& from = dense[i].tensor;
    context.copy(moved[i].tensor.data, memory, from.data, from.memory, from.bytes());
  }
  context.wait();
  return moved;
}

Tensor dense_in(Context& context, Memory memory, const Tensor& tensor) {
  return dense_in(context, memory, Batch{{tensor}}).front().tensor;
}

}  // namespace foveal
