// pad: adds a border to an image.
#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/image/image_op.hpp"
#include "ops/image/parameters.hpp"

namespace foveal {
namespace {

Schema schema() {
  return {
      .name = "pad",
      .summary = "Adds a border to an image.",
      .details = "Give one of `pad` and `multiple_of`.",
      .inputs = image_input(),
      .outputs = image_output("the same dtype and layout"),
      .parameters = {
          extent_parameter("pad", "one number, [H, W], or [top, left, bottom, right]", 0, false),
          extent_parameter("multiple_of",
                           "pad below and to the right, up to a multiple of this number or [H, W]", 1, false),
          fill_parameter(0)}};
}

class Pad : public ImageOp {
 public:
  explicit Pad(const Parameters& parameters) : fill_(per_channel(parameters, "fill")) {
    if (parameters.has("pad") == parameters.has("multiple_of"))
      throw UsageError("give exactly one of pad and multiple_of");
    const std::vector<Index> pads = parameters.integers("pad");
    if (parameters.has("multiple_of")) {
      multiple_ = extent_of(parameters, "multiple_of");
    } else if (pads.size() == 4) {
      before_ = {pads[0], pads[1]};
      after_ = {pads[2], pads[3]};
    } else if (pads.size() == 1 || pads.size() == 2) {
      before_ = after_ = extent_of(parameters, "pad");
    } else {
      throw ParameterError("pad",
                           "pad must be one number, [H, W] or [top, left, bottom, right], but has {} values",
                           pads.size());
    }
  }

  void apply(ImageBuilder& image) const override {
    const Extent now = image.size();
    const Extent rest{round_up(now.y, multiple_.y) - now.y, round_up(now.x, multiple_.x) - now.x};
    image.pad(before_, {after_.y + rest.y, after_.x + rest.x}, fill_);
  }

  ImageTraits traits() const override { return {.pads = 1}; }

 private:
  std::vector<double> fill_;
  Extent before_{0, 0};
  Extent after_{0, 0};
  Extent multiple_{1, 1};
};

const bool registered = register_op<Pad>(schema());

}  // namespace
}  // namespace foveal
