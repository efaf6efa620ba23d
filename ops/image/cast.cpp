// cast: scales values and stores them in another dtype.
#include "core/registry.hpp"
#include "ops/image/image_op.hpp"
#include "ops/image/parameters.hpp"

namespace foveal {
namespace {

Schema schema() {
  return {.name = "cast",
          .summary = "Scales values and stores them in another dtype.",
          .details =
              "It multiplies in f32, or in f64 where either dtype is i32, i64 or f64. Integers round half to "
              "even and saturate, and NaN becomes 0. f16 and bf16 are rounded from f32, as in PyTorch.",
          .inputs = {{"input", "any tensor"}},
          .outputs = image_output("the same shape"),
          .parameters = {
              {.name = "dtype",
               .kind = Kind::word,
               .help = "of the result",
               .required = true,
               .words = dtype_names()},
              {.name = "scale", .kind = Kind::real, .help = "multiplies each value first", .fallback = 1}}};
}

class Cast : public ImageOp {
 public:
  explicit Cast(const Parameters& parameters)
      : dtype_(parse_dtype(parameters.text("dtype"))), scale_(parameters.real("scale")) {}

  void apply(ImageBuilder& image) const override {
    const double shift = 0;
    image.compute({&shift, 1}, {&scale_, 1}, dtype_);
  }

  ImageTraits traits() const override { return {.changes_values = true, .moves_values = false}; }

 private:
  DType dtype_;
  double scale_;
};

const bool registered = register_op<Cast>(schema());

}  // namespace
}  // namespace foveal
