#include "core/reach.hpp"

#include <algorithm>

#include "backends/recycling.hpp"
#include "core/error.hpp"

namespace foveal {
namespace {

// The addresses from a tensor's lowest byte to just past its highest.
std::pair<std::intptr_t, std::intptr_t> reach(const Tensor& tensor) {
  auto low = reinterpret_cast<std::intptr_t>(tensor.data);
  auto high = low + size_of(tensor.dtype);
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const Index span = (tensor.shape[axis] - 1) * tensor.strides[axis] * size_of(tensor.dtype);
    (span < 0 ? low : high) += span;
  }
  return {low, high};
}

struct Stretch {
  std::intptr_t low;
  std::intptr_t high;
  std::size_t number;
  bool is_output;
};

}  // namespace

bool overlap(const Tensor& a, const Tensor& b) {
  const auto [a_low, a_high] = reach(a);
  const auto [b_low, b_high] = reach(b);
  return a_low < b_high && b_low < a_high && a.size() > 0 && b.size() > 0;
}

void for_each_overlap(std::span<const Tensor* const> outputs, std::span<const Tensor* const> inputs,
                      FunctionRef<std::size_t, std::size_t> meet) {
  PooledVector<Stretch> stretches;
  for (const bool is_output : {true, false}) {
    const std::span tensors = is_output ? outputs : inputs;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (tensors[i]->size() == 0 || tensors[i]->data == nullptr) continue;
      const auto [low, high] = reach(*tensors[i]);
      stretches.push_back({low, high, i, is_output});
    }
  }
  std::ranges::sort(stretches, {}, &Stretch::low);
  std::array<PooledVector<Stretch>, 2> open;  // inputs, and outputs
  // Strided outputs may interleave, so of those only the first byte is known to be taken.
  std::intptr_t taken_end = std::numeric_limits<std::intptr_t>::min();
  for (const Stretch& next : stretches) {
    if (next.is_output) {
      if (next.low < taken_end) throw UsageError("two outputs overlap");
      taken_end = outputs[next.number]->is_dense() ? next.high : next.low + 1;
    }
    PooledVector<Stretch>& others = open[next.is_output ? 0 : 1];
    std::erase_if(others, [&](const Stretch& other) { return other.high <= next.low; });
    for (const Stretch& other : others)
      next.is_output ? meet(next.number, other.number) : meet(other.number, next.number);
    open[next.is_output ? 1 : 0].push_back(next);
  }
}

}  // namespace foveal
