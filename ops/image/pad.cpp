// pad: adds a border to an image or a volume.
#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/image/image_op.hpp"
#include "ops/image/parameters.hpp"

namespace foveal {
namespace {

constexpr const char* pad_help =
    "one number, [H, W], [top, left, bottom, right], [D, H, W] or [front, top, left, back, bottom, right]";

Schema schema() {
  return {.name = "pad",
          .summary = "Adds a border to an image or a volume.",
          .details = "Give one of `pad` and `multiple_of`. Only lists of three or six pad along D.",
          .inputs = image_input(),
          .outputs = image_output("the same dtype and layout"),
          .parameters = {
              extent_parameter("pad", pad_help, 0, false),
              extent_parameter("multiple_of",
                               "pad at the far ends, up to a multiple of this number, [H, W] or [D, H, W]", 1,
                               false),
              fill_parameter(0)}};
}

class Pad : public ImageOp {
 public:
  explicit Pad(const Parameters& parameters) : fill_(per_channel(parameters, "fill")) {
    if (parameters.has("pad") == parameters.has("multiple_of"))
      throw UsageError("give exactly one of pad and multiple_of");
    const std::vector<Index> pads = parameters.integers("pad");
    if (parameters.has("multiple_of")) {
      multiple_ = volume_extent_of(parameters, "multiple_of");
      before_ = after_ = by_axis([](Index) { return 0; }, multiple_);
      return;
    }
    if (pads.size() == 6) {
      before_ = {pads[1], pads[2], pads[0]};
      after_ = {pads[4], pads[5], pads[3]};
    } else if (pads.size() == 4) {
      before_ = {pads[0], pads[1]};
      after_ = {pads[2], pads[3]};
    } else if (!pads.empty() && pads.size() <= 3) {
      before_ = after_ = volume_extent_of(parameters, "pad");
    } else {
      throw ParameterError("pad", "pad must be {}, but has {} values", pad_help, pads.size());
    }
  }

  void apply(ImageBuilder& image) const override {
    const auto with_rest = [](Index after, Index now, Index multiple) {
      return after + round_up(now, multiple) - now;
    };
    image.pad(before_, by_axis(with_rest, after_, image.size(after_.z.has_value()), multiple_), fill_);
  }

  ImageTraits traits() const override { return {.pads = 1}; }

 private:
  std::vector<double> fill_;
  Extent before_{0, 0};
  Extent after_{0, 0};
  Extent multiple_{1, 1, 1};
};

const bool registered = register_op<Pad>(schema());

}  // namespace
}  // namespace foveal
