#include "tests/ops/image/reference.hpp"

#include <cmath>

namespace foveal::test {
namespace {

using Weights = std::vector<std::pair<Index, double>>;

double kernel(std::string_view interpolation, double a, double x) {
  x = std::abs(x);
  if (interpolation == "linear") return std::max(0.0, 1 - x);
  if (x <= 1) return (a + 2) * x * x * x - (a + 3) * x * x + 1;
  return x < 2 ? a * x * x * x - 5 * a * x * x + 8 * a * x - 4 * a : 0;
}

Weights weights_at(Index i, Index in, Index out, std::string_view interpolation, bool antialias) {
  if (interpolation == "nearest") return {{(2 * i + 1) * in / (2 * out), 1}};
  const double scale = static_cast<double>(in) / out;
  Weights weights;
  double total = 0;
  for (Index p = -2; p < in + 2; ++p) {
    const bool inside = p >= 0 && p < in;
    const double distance = p + 0.5 - (i + 0.5) * scale;
    double weight = 0;
    if (interpolation == "area") {
      weight = inside
                   ? std::max(0.0, std::min<double>(p + 1, (i + 1) * scale) - std::max<double>(p, i * scale))
                   : 0;
    } else if (antialias) {
      weight = inside ? kernel(interpolation, -0.5, distance / std::max(scale, 1.0)) : 0;
    } else {
      weight = kernel(interpolation, -0.75, distance);
    }
    if (weight != 0) weights.emplace_back(std::clamp<Index>(p, 0, in - 1), weight);
    total += weight;
  }
  for (auto& entry : weights) entry.second /= total;
  return weights;
}

}  // namespace

ImageSize size_of_image(const Tensor& tensor) {
  return {tensor.extent('N'), tensor.extent('C'), tensor.extent('H'), tensor.extent('W')};
}

Dims shape_of(std::string_view layout, ImageSize size) {
  const std::array lengths{size.n, size.c, size.height, size.width};
  Dims shape;
  for (const char letter : layout) shape.push_back(lengths[std::string_view("NCHW").find(letter)]);
  return shape;
}

Tensor make_image(DType dtype, std::string_view layout, ImageSize size,
                  const std::function<double(Pixel)>& value) {
  const Tensor model = Tensor::describe(dtype, shape_of(layout, size), Layout(layout));
  size = size_of_image(model);
  const std::array strides{model.stride('N'), model.stride('C'), model.stride('H'), model.stride('W')};
  std::vector<double> values(model.size());
  for (Index n = 0; n < size.n; ++n) {
    for (Index c = 0; c < size.c; ++c) {
      for (Index y = 0; y < size.height; ++y) {
        for (Index x = 0; x < size.width; ++x) {
          values[n * strides[0] + c * strides[1] + y * strides[2] + x * strides[3]] = value({n, c, y, x});
        }
      }
    }
  }
  return tensor_of(dtype, model.shape, values, layout);
}

Tensor random_image(Random& random, DType dtype, std::string_view layout, ImageSize size) {
  return random_tensor(random, dtype, shape_of(layout, size), layout);
}

std::string_view random_layout(Random& random) {
  return pick<std::string_view>(
      random, {"HWC", "HWC", "HWC", "CHW", "CHW", "NHWC", "NHWC", "NCHW", "NCHW", "WHC", "HCW", "CNHW"});
}

Tensor reference_resize(const Tensor& input, Index height, Index width, std::string_view interpolation,
                        bool antialias) {
  const ImageSize size = size_of_image(input);
  const auto pass = [&](const Tensor& from, DType dtype, Index in, ImageSize to, Index Pixel::* axis) {
    const Index out = axis == &Pixel::x ? to.width : to.height;
    std::vector<Weights> weights(out);
    for (Index i = 0; i < out; ++i) weights[i] = weights_at(i, in, out, interpolation, antialias);
    const Image image(from);
    return make_image(dtype, input.layout.letters(), to, [&](Pixel at) {
      double sum = 0;
      for (const auto& [position, weight] : weights[at.*axis]) {
        at.*axis = position;
        sum += weight * image(at);
      }
      // u8 rounds ties up, as Pillow does.
      return dtype == DType::u8 ? std::floor(sum + 0.5) : sum;
    });
  };
  const bool rounds =
      antialias && !is_float(input.dtype) && (interpolation == "linear" || interpolation == "cubic");
  const Tensor across = pass(input, rounds ? input.dtype : DType::f64, size.width,
                             {size.n, size.c, size.height, width}, &Pixel::x);
  return pass(across, input.dtype, size.height, {size.n, size.c, height, width}, &Pixel::y);
}

Tensor reference_window(const Tensor& input, Index top, Index left, Index height, Index width,
                        const std::vector<double>& fill) {
  const ImageSize size = size_of_image(input);
  const Image image(input);
  return make_image(input.dtype, input.layout.letters(), {size.n, size.c, height, width}, [&](Pixel at) {
    at.y += top;
    at.x += left;
    const bool inside = at.y >= 0 && at.y < size.height && at.x >= 0 && at.x < size.width;
    return inside ? image(at) : fill.at(at.c);
  });
}

}  // namespace foveal::test
