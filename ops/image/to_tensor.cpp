// to_tensor: an image as a network takes it, channels first and scaled to [0, 1].
#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/image/image_op.hpp"
#include "ops/image/parameters.hpp"

namespace foveal {
namespace {

Schema schema() {
  return {.name = "to_tensor",
          .summary = "Puts channels first, and scales u8 and u16 to [0, 1].",
          .details =
              "u8 is divided by 255 and u16 by 65535; other dtypes keep their values. C moves to the front, "
              "behind any N. An image without C gains one of length 1.",
          .inputs = {{"input", "any dtype and channel count; it needs a layout"}},
          .outputs = image_output("HWC becomes CHW, NHWC becomes NCHW, and so on"),
          .parameters = {{.name = "dtype",
                          .kind = Kind::word,
                          .help = "of the result",
                          .fallback = "f32",
                          .words = {"f16", "bf16", "f32", "f64"}}}};
}

class ToTensor : public ImageOp {
 public:
  explicit ToTensor(const Parameters& parameters) : dtype_(parse_dtype(parameters.text("dtype"))) {}

  void apply(ImageBuilder& image) const override {
    const Tensor& input = image.tensor();
    if (input.layout.empty())
      throw UsageError("it needs a layout, such as HWC or NHWC, but {} has none", image.input().name());
    std::string letters = input.layout.has('N') ? "NC" : "C";
    for (const char letter : input.layout.letters()) {
      if (letter != 'N' && letter != 'C') letters += letter;
    }
    const double shift = 0;
    const double scale = input.dtype == DType::u8 ? 1.0 / 255 : (input.dtype == DType::u16 ? 1.0 / 65535 : 1);
    image.transpose(Layout(letters));
    image.compute({&shift, 1}, {&scale, 1}, dtype_);
  }

  ImageTraits traits() const override { return {.changes_values = true}; }

 private:
  DType dtype_;
};

const bool registered = register_op<ToTensor>(schema());

}  // namespace
}  // namespace foveal
