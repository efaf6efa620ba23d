#include "tests/support/backends.hpp"

#include <algorithm>
#include <cstring>

namespace foveal::test {
namespace {

constexpr Index guard_bytes = 256;
constexpr std::uint8_t poison = 0xfb;

// A tensor like `model` amid poison, filled from `content` if there is any.
Tensor guarded(Context& context, const Tensor& model, const void* content, int shift) {
  Tensor tensor = Tensor::describe(model.dtype, model.shape, model.layout);
  tensor.counted = model.counted;
  const Index start = guard_bytes + Index{shift} * size_of(tensor.dtype);
  std::vector<std::uint8_t> bytes(start + tensor.bytes() + guard_bytes, poison);
  if (content != nullptr) std::memcpy(&bytes[start], content, tensor.bytes());
  tensor.memory = context.memory();
  tensor.owner = context.allocate(std::ssize(bytes));
  tensor.data = static_cast<std::uint8_t*>(tensor.owner.get()) + start;
  context.copy(tensor.owner.get(), tensor.memory, bytes.data(), Memory::host, std::ssize(bytes));
  context.wait();
  return tensor;
}

void expect_guards_intact(Context& context, const Tensor& tensor) {
  for (const Index offset : {-guard_bytes, tensor.bytes()}) {
    std::vector<std::uint8_t> guard(guard_bytes);
    context.copy(guard.data(), Memory::host, tensor.as<std::uint8_t>() + offset, tensor.memory, guard_bytes);
    context.wait();
    EXPECT_EQ(std::ranges::count(guard, poison), guard_bytes)
        << "a kernel wrote " << (offset < 0 ? "before " : "after ") << to_string(tensor);
  }
}

}  // namespace

Batches run_guarded(const Op& op, Context& context, const Batches& inputs, std::size_t output_count,
                    int shift) {
  Batches placed = inputs;
  for (Batch& batch : placed) {
    for (Sample& sample : batch) {
      const Tensor dense = dense_in(context, Memory::host, sample.tensor);
      sample.tensor = guarded(context, dense, dense.data, shift);
    }
  }
  Batches outputs = infer_outputs(op, placed, output_count);
  for (Batch& batch : outputs) {
    for (Sample& sample : batch) sample.tensor = guarded(context, sample.tensor, nullptr, shift);
  }
  run_op(op, context, placed, outputs);
  for (Batch& batch : outputs) {
    for (const Sample& sample : batch) expect_guards_intact(context, sample.tensor);
    batch = dense_in(context, Memory::host, batch);
  }
  return outputs;
}

std::vector<Tensor> OnEveryBackend::run(std::string_view name, const std::vector<Tensor>& inputs,
                                        const Arguments& arguments, std::size_t output_count, int shift) {
  Batches batches;
  batches.reserve(inputs.size());
  for (const Tensor& input : inputs) batches.push_back({{input}});
  const auto op = make_op(name, arguments, inputs.size(), output_count);
  std::vector<Tensor> results;
  for (const Batch& batch : run_guarded(*op, context(), batches, output_count, shift))
    results.push_back(batch[0].tensor);
  return results;
}

Batches OnEveryBackend::run_ragged(std::string_view name, const Batches& inputs, const Arguments& arguments,
                                   std::size_t output_count) {
  const auto op = make_op(name, arguments, inputs.size(), output_count);
  const LaunchTrace trace;
  Batches results = run_guarded(*op, context(), inputs, output_count);
  EXPECT_EQ(trace.launches().size(), 1U) << "launches for a ragged batch of " << name;
  return results;
}

}  // namespace foveal::test
