#include "tests/ops/pooling/reference.hpp"

#include <cmath>

namespace foveal::test {
namespace {

Index output_length(Index length, const PoolCase& pool, int axis) {
  const Index span = (pool.kernel[axis] - 1) * pool.dilation[axis] + 1;
  const double steps = static_cast<double>(length + pool.leading[axis] + pool.trailing[axis] - span) /
                       static_cast<double>(pool.stride[axis]);
  const Index outputs = static_cast<Index>(pool.ceil_mode ? std::ceil(steps) : std::floor(steps)) + 1;
  const bool starts_outside = (outputs - 1) * pool.stride[axis] >= length + pool.leading[axis];
  return pool.ceil_mode && starts_outside ? outputs - 1 : outputs;
}

struct WindowTaps {
  std::vector<Index> offsets;  // of the taps in the data, in scan order
  std::vector<Index> pixels;   // the same within one channel
  double padded = 1;           // the taps in the data or the padding
};

WindowTaps taps_of(const Tensor& input, const PoolCase& pool, int first_axis, Dims index) {
  const auto count = static_cast<int>(pool.kernel.size());
  const Dims output = index;
  for (int axis = 0; axis < count; ++axis) index[first_axis + axis] = 0;
  WindowTaps window{{ravel(index, input.shape)}, {0}};
  for (int axis = 0; axis < count; ++axis) {
    const Index length = input.shape[first_axis + axis];
    std::vector<Index> inside;
    Index padded = 0;
    for (Index tap = 0; tap < pool.kernel[axis]; ++tap) {
      const Index at =
          output[first_axis + axis] * pool.stride[axis] - pool.leading[axis] + tap * pool.dilation[axis];
      if (at >= 0 && at < length) inside.push_back(at);
      if (at < length + pool.trailing[axis]) ++padded;
    }
    WindowTaps grown{{}, {}, window.padded * static_cast<double>(padded)};
    for (std::size_t i = 0; i < window.offsets.size(); ++i) {
      for (const Index at : inside) {
        grown.offsets.push_back(window.offsets[i] + at * input.strides[first_axis + axis]);
        grown.pixels.push_back(window.pixels[i] * length + at);
      }
    }
    window = std::move(grown);
  }
  return window;
}

std::size_t winner_of(const std::vector<double>& values, const WindowTaps& window, bool propagate_nan) {
  const std::size_t none = window.offsets.size();
  std::size_t last_nan = none;
  std::size_t first_maximum = none;
  for (std::size_t i = 0; i < none; ++i) {
    const double value = values[window.offsets[i]];
    if (std::isnan(value)) {
      last_nan = i;
    } else if (first_maximum == none || value > values[window.offsets[first_maximum]]) {
      first_maximum = i;
    }
  }
  return first_maximum == none || (propagate_nan && last_nan != none) ? last_nan : first_maximum;
}

}  // namespace

Arguments PoolCase::arguments() const {
  std::vector<Index> pads = leading;
  pads.insert(pads.end(), trailing.begin(), trailing.end());
  Arguments result{{"kernel", Value::list_of(kernel)},
                   {"stride", Value::list_of(stride)},
                   {"dilation", Value::list_of(dilation)},
                   {"pad", Value::list_of(pads)},
                   {"ceil_mode", ceil_mode}};
  if (average) {
    result.push_back({"count_include_pad", count_include_pad});
  } else {
    result.push_back({"propagate_nan", propagate_nan});
    result.push_back({"index", flat ? "flat" : "spatial"});
    result.push_back({"index_dtype", std::string(name_of(index_dtype))});
  }
  return result;
}

std::string PoolCase::text() const {
  std::string result = op();
  for (const Argument& argument : arguments())
    result += " " + argument.name + "=" + to_string(argument.value);
  return result;
}

std::vector<Tensor> reference_pool(const Tensor& input, const PoolCase& pool) {
  const auto first_axis = static_cast<int>(input.layout.letters().find_first_of("DHW"));
  Dims shape = input.shape;
  for (int axis = 0; axis < std::ssize(pool.kernel); ++axis) {
    shape[first_axis + axis] = output_length(shape[first_axis + axis], pool, axis);
    if (shape[first_axis + axis] <= 0) return {};
  }
  const std::vector<double> values = values_of(input);
  std::vector<double> results;
  std::vector<double> indices;
  for (Index i = 0; i < shape.product(); ++i) {
    const WindowTaps window = taps_of(input, pool, first_axis, unravel(i, shape));
    if (window.offsets.empty()) return {};
    if (pool.average) {
      double sum = 0;
      for (const Index offset : window.offsets) sum += values[offset];
      results.push_back(
          sum / (pool.count_include_pad ? window.padded : static_cast<double>(window.offsets.size())));
    } else {
      const std::size_t winner = winner_of(values, window, pool.propagate_nan);
      results.push_back(values[window.offsets[winner]]);
      indices.push_back(static_cast<double>((pool.flat ? window.offsets : window.pixels)[winner]));
    }
  }
  if (pool.average) return {tensor_of(fractional(input.dtype), shape, results)};
  return {tensor_of(input.dtype, shape, results), tensor_of(pool.index_dtype, shape, indices)};
}

}  // namespace foveal::test
