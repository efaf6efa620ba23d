// Which memory a tensor touches.
#pragma once

#include <span>

#include "backends/function_ref.hpp"
#include "core/tensor.hpp"

namespace foveal {

/// Whether the stretches from each one's lowest byte to its highest meet.
bool overlap(const Tensor& a, const Tensor& b);

/// Calls `meet(i, j)` for each `outputs[i]` that overlaps `inputs[j]`, and throws UsageError where an output
/// starts within a dense one, or where another does. Its time grows with the tensors and those pairs.
void for_each_overlap(std::span<const Tensor* const> outputs, std::span<const Tensor* const> inputs,
                      FunctionRef<std::size_t, std::size_t> meet);

}  // namespace foveal
