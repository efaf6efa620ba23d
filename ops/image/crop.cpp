// crop and center_crop: keep a rectangle of an image, or a box of a volume.
#include <functional>

#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/image/image_op.hpp"
#include "ops/image/parameters.hpp"

namespace foveal {
namespace {

Schema crop_schema() {
  return {.name = "crop",
          .summary = "Keeps a rectangle of an image, or a box of a volume.",
          .details =
              "One that leaves the image is an error. If `start` or `size` has D, one number in the other is "
              "for all three axes.",
          .inputs = image_input(),
          .outputs = image_output("the same dtype and layout"),
          .parameters = {extent_parameter("start", "[y, x] of the top left pixel, or [z, y, x]", 0, true),
                         extent_parameter("size", volume_size_help, 0, true)}};
}

Schema center_crop_schema() {
  return {.name = "center_crop",
          .summary = "Keeps the middle of an image or a volume.",
          .details =
              "As torchvision's: the offset is rounded half to even, and a smaller image is padded with "
              "zeros, the odd row or column last.",
          .inputs = image_input(),
          .outputs = image_output("the same dtype and layout"),
          .parameters = {extent_parameter("size", volume_size_help, 0, true)}};
}

class Crop : public ImageOp {
 public:
  explicit Crop(const Parameters& parameters)
      : start_(volume_extent_of(parameters, "start", parameters.list("size").size() == 3)),
        size_(volume_extent_of(parameters, "size", start_.z.has_value())) {
    if (start_.letters() != size_.letters())
      throw ParameterError("start", "start is for {}, but size is for {}", start_.letters(), size_.letters());
  }

  void apply(ImageBuilder& image) const override { image.crop(start_, size_); }

 private:
  Extent start_;
  Extent size_;
};

class CenterCrop : public ImageOp {
 public:
  explicit CenterCrop(const Parameters& parameters) : size_(volume_extent_of(parameters, "size")) {}

  void apply(ImageBuilder& image) const override {
    const Extent now = image.size(size_.z.has_value());
    const Extent kept = by_axis(lesser<Index>, now, size_);
    const Extent spare = by_axis(std::minus(), size_, kept);
    const Extent before = by_axis([](Index both) { return both / 2; }, spare);
    const double zero = 0;
    image.crop(by_axis([](Index whole, Index part) { return rounded_ratio(whole - part, 2); }, now, kept),
               kept);
    image.pad(before, by_axis(std::minus(), spare, before), {&zero, 1});
  }

  ImageTraits traits() const override { return {.pads = 1}; }

 private:
  Extent size_;
};

const bool registered = register_op<Crop>(crop_schema()) && register_op<CenterCrop>(center_crop_schema());

}  // namespace
}  // namespace foveal
