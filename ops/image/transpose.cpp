// transpose: reorders axes by their letters.
#include <algorithm>

#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/image/image_op.hpp"
#include "ops/image/parameters.hpp"

namespace foveal {
namespace {

Schema schema() {
  return {.name = "transpose",
          .summary = "Reorders the axes into another layout.",
          .inputs = {{"input", "any dtype; it needs a layout"}},
          .outputs = image_output("dense in the new layout"),
          .parameters = {{.name = "layout",
                          .kind = Kind::text,
                          .help = "the input's letters in the new order",
                          .required = true}}};
}

class Transpose : public ImageOp {
 public:
  explicit Transpose(const Parameters& parameters) : layout_(parameters.text("layout")) {}

  void apply(ImageBuilder& image) const override {
    const Layout now = image.tensor().layout;
    if (now.empty()) throw UsageError("it needs the input's layout, but {} has none", image.input().name());
    if (!std::ranges::is_permutation(now.letters(), layout_.letters())) {
      throw UsageError("layout {} does not reorder {}, the layout of {}", layout_.letters(), now.letters(),
                       image.input().name());
    }
    image.transpose(layout_);
  }

 private:
  Layout layout_;
};

const bool registered = register_op<Transpose>(schema());

}  // namespace
}  // namespace foveal
