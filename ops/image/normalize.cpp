// normalize: (x - mean) / std for each channel.
#include <cmath>

#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/image/image_op.hpp"
#include "ops/image/parameters.hpp"

namespace foveal {
namespace {

Schema schema() {
  return {.name = "normalize",
          .summary = "Computes (x - mean) / std for each channel.",
          .details = "The division is a multiplication by 1 / std. It may run in place.",
          .inputs = {{"input", "any dtype and channel count; values for each channel need a layout with C"}},
          .outputs = image_output("floats keep their dtype, and integers give f32"),
          .parameters = {{.name = "mean",
                          .kind = Kind::real,
                          .nesting = Nesting::list,
                          .help = "one value, or one a channel",
                          .required = true},
                         {.name = "std",
                          .kind = Kind::real,
                          .nesting = Nesting::list,
                          .help = "one value, or one a channel; not 0",
                          .required = true}}};
}

class Normalize : public ImageOp {
 public:
  explicit Normalize(const Parameters& parameters)
      : mean_(per_channel(parameters, "mean")), scale_(per_channel(parameters, "std")) {
    if (mean_.size() > 1 && scale_.size() > 1 && mean_.size() != scale_.size()) {
      throw ParameterError("std", "mean has {} values, but std has {}", mean_.size(), scale_.size());
    }
    for (double& scale : scale_) {
      if (!std::isfinite(static_cast<float>(1 / scale)))
        throw ParameterError("std", "std holds {}, which cannot be divided by", scale);
      scale = 1 / scale;
    }
  }

  void apply(ImageBuilder& image) const override {
    image.require_per_channel("mean", mean_);
    image.require_per_channel("std", scale_);
    image.compute(mean_, scale_, fractional(image.tensor().dtype));
  }

  ImageTraits traits() const override { return {.changes_values = true, .moves_values = false}; }

 private:
  std::vector<double> mean_;
  std::vector<double> scale_;
};

const bool registered = register_op<Normalize>(schema());

}  // namespace
}  // namespace foveal
