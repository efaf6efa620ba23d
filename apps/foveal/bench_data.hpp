// What `foveal bench` works on: random inputs, and the comparison of two results.
#pragma once

#include "core/batch.hpp"

namespace foveal::command {

/// One sample for each place on the N axis, without data. With `ragged`, their H and W vary by up to 25%,
/// alike for every input. Throws UsageError.
Batch split_samples(const Tensor& tensor, bool ragged);

/// Samples like these in host memory. Floats are normally distributed, integers of up to 16 bits cover their
/// range, and wider ones, which may be image sizes, lie in [1, 1024].
Batch random_like(Batch batch, std::uint64_t seed);

/// The first element in which two dense host tensors differ by more than rounding, in words; empty if none.
std::string first_mismatch(const Tensor& actual, const Tensor& expected);

}  // namespace foveal::command
