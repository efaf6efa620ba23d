// color: converts between RGB, BGR and grey, and from NV12.
#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/image/image_op.hpp"
#include "ops/image/nv12/nv12.hpp"
#include "ops/image/parameters.hpp"

namespace foveal {
namespace {

using Space = ColorSpace;

constexpr const char* details =
    R"(Grey is 0.299 R + 0.587 G + 0.114 B, in one channel. From grey, that channel is repeated.

An `nv12` frame of H x W pixels, both even, is u8 `[H * 3/2, W]` in the layout `HW` or `NHW`: the luma rows, and
then half as many rows of U and V in turn. Rows may be padded. It gives `HWC` or `NHWC`. Each U and V serves its 2 x 2
pixels, luma below black counts as black, and `gray` is the luma at full range. The defaults are within one level of
OpenCV's `COLOR_YUV2RGB_NV12`; HD video is usually `bt709`. This conversion is a launch of its own.)";

Schema schema() {
  const auto choice = [](const char* name, const char* help, const std::vector<std::string>& words) {
    return Parameter{.name = name, .kind = Kind::word, .help = help, .fallback = words[0], .words = words};
  };
  return {.name = "color",
          .summary = "Converts between RGB, BGR and grey, and from NV12.",
          .details = details,
          .inputs = {{"input", "any dtype; a layout with C, of length 3, or 1 for `gray`; or NV12 frames"}},
          .outputs = image_output("the same dtype and, but for NV12, layout"),
          .parameters = {
              {.name = "from",
               .kind = Kind::word,
               .help = "what the input holds; rgb by default, but required after a reader's `color: bgr`",
               .words = {"rgb", "bgr", "gray", "nv12"}},
              {.name = "to",
               .kind = Kind::word,
               .help = "what the result holds",
               .required = true,
               .words = {"rgb", "bgr", "gray"}},
              choice("matrix", "for nv12: the standard of its colours", {"bt601", "bt709"}),
              choice("range", "for nv12: luma from 16 to 235, or from 0 to 255", {"limited", "full"})}};
}

Space source_space(const Parameters& parameters) {
  return parameters.has("from") ? parameters.choice<Space>("from") : Space::rgb;
}

class Color : public ImageOp {
 public:
  explicit Color(const Parameters& parameters)
      : from_(source_space(parameters)),
        to_(parameters.choice<Space>("to")),
        has_from_(parameters.has("from")) {}

  void apply(ImageBuilder& image) const override {
    const Tensor& input = image.tensor();
    if (!input.layout.has('C'))
      throw UsageError("it needs a layout with C, but {} is {}", image.input().name(), to_string(input));
    const Index channels = from_ == Space::gray ? 1 : 3;
    if (input.extent('C') != channels) {
      throw UsageError("`from` calls for {} channel(s), but {} has {}", channels, image.input().name(),
                       input.extent('C'));
    }
    if (!has_from_ && image.geometry().was_read_as_bgr)
      throw UsageError(
          "the reader gives BGR, so say what this step takes: `from: bgr`, if nothing has changed that");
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
  bool has_from_;
};

std::shared_ptr<const Op> make(const Parameters& parameters) {
  const VideoCoding coding{parameters.text("matrix") == "bt709", parameters.text("range") == "full"};
  if (source_space(parameters) == Space::nv12) return make_nv12_op(parameters.choice<Space>("to"), coding);
  if (coding.is_bt709 || coding.is_full_range) {
    const char* name = coding.is_bt709 ? "matrix" : "range";
    throw ParameterError(name, "{} applies only to `from: nv12`", name);
  }
  return std::make_shared<Color>(parameters);
}

const bool registered = Registry::add(Definition{schema(), make});

}  // namespace
}  // namespace foveal
