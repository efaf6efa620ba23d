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
  return {tensor.extent('N'), tensor.extent('C'), tensor.extent('H'), tensor.extent('W'), tensor.extent('D')};
}

Dims shape_of(std::string_view layout, ImageSize size) {
  const std::array lengths{size.n, size.c, size.height, size.width, size.depth};
  Dims shape;
  for (const char letter : layout) shape.push_back(lengths[std::string_view("NCHWD").find(letter)]);
  return shape;
}

Tensor make_image(DType dtype, std::string_view layout, ImageSize size,
                  const std::function<double(Pixel)>& value) {
  const Tensor model = Tensor::describe(dtype, shape_of(layout, size), Layout(layout));
  std::vector<double> values(model.size());
  Pixel at{};
  const std::array places{&at.n, &at.c, &at.y, &at.x, &at.z};
  for (double& own : values) {
    own = value(at);
    for (int axis = model.rank() - 1; axis >= 0; --axis) {
      Index& place = *places[std::string_view("NCHWD").find(layout[axis])];
      if (++place < model.shape[axis]) break;
      place = 0;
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

std::string_view random_volume_layout(Random& random) {
  return pick<std::string_view>(
      random, {"DHW", "DHW", "DHW", "CDHW", "CDHW", "DHWC", "NCDHW", "NDHWC", "DCHW", "HWD", "CWHDN"});
}

Tensor reference_resize(const Tensor& input, Index height, Index width, std::string_view interpolation,
                        bool antialias, std::optional<Index> depth) {
  const ImageSize size = size_of_image(input);
  const auto pass = [&](const Tensor& from, DType dtype, Index in, ImageSize to, Index Pixel::* axis) {
    const Index out = axis == &Pixel::x ? to.width : (axis == &Pixel::y ? to.height : to.depth);
    std::vector<Weights> weights(out);
    for (Index i = 0; i < out; ++i) weights[i] = weights_at(i, in, out, interpolation, antialias);
    const Image image(from);
    return make_image(dtype, input.layout.letters(), to, [&](Pixel at) {
      double sum = 0;
      for (const auto& [position, weight] : weights[at.*axis]) {
        at.*axis = position;
        sum += weight * image(at);
      }
      // u8 images round ties up, as Pillow does.
      return dtype == DType::u8 && !depth ? std::floor(sum + 0.5) : sum;
    });
  };
  const bool rounds =
      antialias && !is_float(input.dtype) && (interpolation == "linear" || interpolation == "cubic");
  const DType between = rounds ? input.dtype : DType::f64;
  const Tensor across =
      pass(input, between, size.width, {size.n, size.c, size.height, width, size.depth}, &Pixel::x);
  const Tensor down = pass(across, depth ? between : input.dtype, size.height,
                           {size.n, size.c, height, width, size.depth}, &Pixel::y);
  return depth ? pass(down, input.dtype, size.depth, {size.n, size.c, height, width, *depth}, &Pixel::z)
               : down;
}

Tensor reference_window(const Tensor& input, Index top, Index left, Index height, Index width,
                        const std::vector<double>& fill) {
  return reference_box(input, {0, 0, top, left}, {0, 0, height, width, input.extent('D')}, fill);
}

Tensor reference_box(const Tensor& input, Pixel start, ImageSize size, const std::vector<double>& fill) {
  const ImageSize whole = size_of_image(input);
  const Image image(input);
  size.n = whole.n;
  size.c = whole.c;
  return make_image(input.dtype, input.layout.letters(), size, [&](Pixel at) {
    at = {at.n, at.c, at.y + start.y, at.x + start.x, at.z + start.z};
    const bool inside = at.y >= 0 && at.y < whole.height && at.x >= 0 && at.x < whole.width && at.z >= 0 &&
                        at.z < whole.depth;
    return inside ? image(at) : fill.at(at.c);
  });
}

}  // namespace foveal::test
