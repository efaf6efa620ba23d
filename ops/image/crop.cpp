// crop and center_crop: keep a rectangle of an image.
#include <algorithm>

#include "core/registry.hpp"
#include "ops/image/image_op.hpp"
#include "ops/image/parameters.hpp"

namespace foveal {
namespace {

Schema crop_schema() {
  return {.name = "crop",
          .summary = "Keeps a rectangle of an image.",
          .details = "A rectangle that leaves the image is an error.",
          .inputs = image_input(),
          .outputs = image_output("the same dtype and layout"),
          .parameters = {extent_parameter("start", "[y, x] of the top left pixel", 0, true),
                         extent_parameter("size", "[H, W], or one number for both", 0, true)}};
}

Schema center_crop_schema() {
  return {.name = "center_crop",
          .summary = "Keeps the middle of an image.",
          .details =
              "As torchvision's: the offset is rounded half to even, and a smaller image is padded with "
              "zeros, the odd row or column last.",
          .inputs = image_input(),
          .outputs = image_output("the same dtype and layout"),
          .parameters = {extent_parameter("size", "[H, W], or one number for both", 0, true)}};
}

class Crop : public ImageOp {
 public:
  explicit Crop(const Parameters& parameters)
      : start_(extent_of(parameters, "start")), size_(extent_of(parameters, "size")) {}

  void apply(ImageBuilder& image) const override { image.crop(start_, size_); }

 private:
  Extent start_;
  Extent size_;
};

class CenterCrop : public ImageOp {
 public:
  explicit CenterCrop(const Parameters& parameters) : size_(extent_of(parameters, "size")) {}

  void apply(ImageBuilder& image) const override {
    const Extent now = image.size();
    const Extent kept{std::min(now.y, size_.y), std::min(now.x, size_.x)};
    const Extent spare{size_.y - kept.y, size_.x - kept.x};
    const double zero = 0;
    image.crop({rounded_ratio(now.y - kept.y, 2), rounded_ratio(now.x - kept.x, 2)}, kept);
    image.pad({spare.y / 2, spare.x / 2}, {spare.y - spare.y / 2, spare.x - spare.x / 2}, {&zero, 1});
  }

  ImageTraits traits() const override { return {.pads = 1}; }

 private:
  Extent size_;
};

const bool registered = register_op<Crop>(crop_schema()) && register_op<CenterCrop>(center_crop_schema());

}  // namespace
}  // namespace foveal
