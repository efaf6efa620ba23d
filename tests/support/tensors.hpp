// Making, reading and comparing host tensors in tests. Everything here is naive on purpose.
#pragma once

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "core/tensor.hpp"

namespace foveal::test {

using Random = std::mt19937_64;

/// Uniform in [low, high].
Index draw(Random& random, Index low, Index high);

template <class T>
T pick(Random& random, const std::vector<T>& choices) {
  return choices[draw(random, 0, std::ssize(choices) - 1)];
}

const std::vector<DType>& all_dtypes();

/// `values` in row-major order, each rounded and saturated to `dtype`.
Tensor tensor_of(DType dtype, const Dims& shape, const std::vector<double>& values,
                 std::string_view layout = "");

/// Floats are normally distributed; integers cover their range, up to 2^20.
Tensor random_tensor(Random& random, DType dtype, const Dims& shape, std::string_view layout = "");

/// The elements of a host tensor of any strides, in row-major order.
std::vector<double> values_of(const Tensor& tensor);

/// The index on every axis of the element at `position` in row-major order, and back.
Dims unravel(Index position, const Dims& shape);
Index ravel(const Dims& index, const Dims& shape);

/// The gap between 1 and the next value of a float dtype; 0 for integers.
double epsilon_of(DType dtype);

/// Same dtype and shape, and |actual - expected| <= absolute + relative * |expected| everywhere. NaN equals
/// NaN.
testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double relative = 0,
                                  double absolute = 0);

}  // namespace foveal::test
