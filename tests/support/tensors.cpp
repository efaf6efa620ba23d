#include "tests/support/tensors.hpp"

#include <cmath>

namespace foveal::test {

Index draw(Random& random, Index low, Index high) {
  return low + static_cast<Index>(random() % static_cast<std::uint64_t>(high - low + 1));
}

const std::vector<DType>& all_dtypes() {
  using enum DType;
  static const std::vector<DType> dtypes{u8, i8, u16, i16, i32, i64, f16, bf16, f32, f64};
  return dtypes;
}

Tensor tensor_of(DType dtype, const Dims& shape, const std::vector<double>& values, std::string_view layout) {
  Tensor tensor = Tensor::allocate(Context::of(Backend::serial), Memory::host, dtype, shape, Layout(layout));
  if (std::ssize(values) != tensor.size())
    throw std::logic_error("the values do not fill " + to_string(shape));
  with_type(dtype, [&]<class T>(T) {
    for (std::size_t i = 0; i < values.size(); ++i) tensor.as<T>()[i] = narrow<T>(values[i]);
  });
  return tensor;
}

Tensor random_tensor(Random& random, DType dtype, const Dims& shape, std::string_view layout) {
  const bool is_signed = dtype != DType::u8 && dtype != DType::u16;
  const Index span = Index{1} << std::min(8 * size_of(dtype), 21);
  std::normal_distribution<double> normal;
  std::vector<double> values(shape.product());
  for (double& value : values) {
    value = is_float(dtype) ? normal(random)
                            : static_cast<double>(draw(random, 0, span - 1) - (is_signed ? span >> 1 : 0));
  }
  return tensor_of(dtype, shape, values, layout);
}

std::vector<double> values_of(const Tensor& tensor) {
  std::vector<double> values(tensor.size());
  const bool dense = tensor.is_dense();
  with_type(tensor.dtype, [&]<class T>(T) {
    for (Index i = 0; i < std::ssize(values); ++i) {
      Index offset = dense ? i : 0;
      if (!dense) {
        const Dims index = unravel(i, tensor.shape);
        for (int axis = 0; axis < tensor.rank(); ++axis) offset += index[axis] * tensor.strides[axis];
      }
      values[i] = widen<double>(tensor.as<T>()[offset]);
    }
  });
  return values;
}

Dims unravel(Index position, const Dims& shape) {
  Dims index = shape;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return index;
}

Index ravel(const Dims& index, const Dims& shape) {
  Index position = 0;
  for (int axis = 0; axis < shape.size(); ++axis) position = position * shape[axis] + index[axis];
  return position;
}

double epsilon_of(DType dtype) {
  switch (dtype) {
    case DType::f16: return 0x1p-10;
    case DType::bf16: return 0x1p-7;
    case DType::f32: return 0x1p-23;
    case DType::f64: return 0x1p-52;
    default: return 0;
  }
}

testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double relative,
                                  double absolute) {
  if (actual.dtype != expected.dtype || actual.shape != expected.shape) {
    return testing::AssertionFailure() << "got " << to_string(actual) << ", expected " << to_string(expected);
  }
  const std::vector<double> got = values_of(actual);
  const std::vector<double> wanted = values_of(expected);
  for (Index i = 0; i < std::ssize(got); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    if (std::isfinite(wanted[i]) && std::abs(got[i] - wanted[i]) <= absolute + relative * std::abs(wanted[i]))
      continue;
    return testing::AssertionFailure()
           << "at " << to_string(unravel(i, actual.shape)) << " of " << to_string(actual) << ": got "
           << got[i] << ", expected " << wanted[i];
  }
  return testing::AssertionSuccess();
}

}  // namespace foveal::test
