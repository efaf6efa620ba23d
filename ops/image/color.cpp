// color: converts between RGB, BGR and grey.
#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/image/image_op.hpp"
#include "ops/image/parameters.hpp"

namespace foveal {
namespace {

enum class Space : std::uint8_t { rgb, bgr, gray };

Schema schema() {
  const std::vector<std::string> spaces{"rgb", "bgr", "gray"};
  return {
      .name = "color",
      .summary = "Converts between RGB, BGR and grey.",
      .details = "Grey is 0.299 R + 0.587 G + 0.114 B, in one channel. From grey, that channel is repeated.",
      .inputs = {{"input", "any dtype; a layout with C, of length 3, or 1 for `gray`"}},
      .outputs = image_output("the same dtype and layout"),
      .parameters = {{.name = "from",
                      .kind = Kind::word,
                      .help = "what the input holds",
                      .fallback = "rgb",
                      .words = spaces},
                     {.name = "to",
                      .kind = Kind::word,
                      .help = "what the result holds",
                      .required = true,
                      .words = spaces}}};
}

class Color : public ImageOp {
 public:
  explicit Color(const Parameters& parameters)
      : from_(parameters.choice<Space>("from")), to_(parameters.choice<Space>("to")) {}

  void apply(ImageBuilder& image) const override {
    const Tensor& input = image.tensor();
    if (!input.layout.has('C'))
      throw UsageError("it needs a layout with C, but {} is {}", image.input().name(), to_string(input));
    const Index channels = from_ == Space::gray ? 1 : 3;
    if (input.extent('C') != channels) {
      throw UsageError("`from` calls for {} channel(s), but {} has {}", channels, image.input().name(),
                       input.extent('C'));
    }
    if (from_ == to_) return;
    if (from_ == Space::gray) return image.repeat_channel(3);
    if (from_ == Space::bgr || to_ == Space::bgr) image.flip('C');
    if (to_ == Space::gray) image.mix_to_gray();
  }

  ImageTraits traits() const override {
    const bool mixes = to_ == Space::gray && from_ != to_;
    return {.changes_values = mixes, .mixes_channels = mixes};
  }

 private:
  Space from_;
  Space to_;
};

const bool registered = register_op<Color>(schema());

}  // namespace
}  // namespace foveal
