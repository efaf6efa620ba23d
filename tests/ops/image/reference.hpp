// The image ops, naively and in doubles.
#pragma once

#include <functional>

#include "tests/support/backends.hpp"

namespace foveal::test {

struct Pixel {
  Index n, c, y, x;
  Index z = 0;
};

struct ImageSize {
  Index n, c, height, width;
  Index depth = 1;
};

/// Reads a tensor of any layout by its axes' meaning.
class Image {
 public:
  explicit Image(const Tensor& tensor) : tensor_(tensor), values_(values_of(tensor)) {}

  double operator()(Pixel at) const {
    return values_[at.n * tensor_.stride('N') + at.c * tensor_.stride('C') + at.y * tensor_.stride('H') +
                   at.x * tensor_.stride('W') + at.z * tensor_.stride('D')];
  }

 private:
  Tensor tensor_;
  std::vector<double> values_;
};

ImageSize size_of_image(const Tensor& tensor);
Dims shape_of(std::string_view layout, ImageSize size);
Tensor make_image(DType dtype, std::string_view layout, ImageSize size,
                  const std::function<double(Pixel)>& value);
Tensor random_image(Random& random, DType dtype, std::string_view layout, ImageSize size);

/// Mostly the usual layouts, and now and then an odd one.
std::string_view random_layout(Random& random);
std::string_view random_volume_layout(Random& random);

/// Without a `depth`, slice by slice.
Tensor reference_resize(const Tensor& input, Index height, Index width, std::string_view interpolation,
                        bool antialias, std::optional<Index> depth = {});

/// The window of `height` by `width` from (top, left), with `fill[c]` outside the image.
Tensor reference_window(const Tensor& input, Index top, Index left, Index height, Index width,
                        const std::vector<double>& fill = {});

/// The same for a box of a volume. Only the spatial entries of `start` and `size` count.
Tensor reference_box(const Tensor& input, Pixel start, ImageSize size, const std::vector<double>& fill = {});

}  // namespace foveal::test
