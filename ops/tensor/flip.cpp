// flip: reverses a tensor along some of its axes.
#include "backends/strided_copy.hpp"
#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/image/image_op.hpp"

namespace foveal {
namespace {

Schema schema() {
  return {
      .name = "flip",
      .summary = "Reverses a tensor along some of its axes.",
      .details =
          "As `torch.flip`. Any dtype, any strides, and any rank up to 8. An axis named twice is an error.",
      .inputs = {{"input", "any tensor"}},
      .outputs = {{"output", "the same dtype and shape"}},
      .parameters = {{.name = "axes",
                      .kind = Kind::integer,
                      .nesting = Nesting::list,
                      .help = "numbers, negative ones counting from the last, or layout letters",
                      .required = true,
                      .least = -max_rank,
                      .most = max_rank - 1,
                      .words = {"N", "C", "D", "H", "W"}}}};
}

// Alone it is a strided copy; beside other image ops it becomes part of their kernel.
class Flip : public ImageOp {
 public:
  explicit Flip(const Parameters& parameters) : axes_(parameters.list("axes")) {}

  void apply(ImageBuilder& image) const override {
    const unsigned flipped = flipped_axes(image.tensor());
    for (int axis = 0; axis < image.tensor().layout.size(); ++axis) {
      if ((flipped >> axis & 1U) != 0) image.flip(image.tensor().layout[axis]);
    }
  }

  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override {
    const int element_bytes = size_of(inputs[0][0].tensor.dtype);
    PooledVector<StridedCopy> copies;
    for (std::size_t i = 0; i < inputs[0].size(); ++i) {
      const Tensor& input = inputs[0][i].tensor;
      const unsigned flipped = flipped_axes(input);
      Dims strides = input.strides;
      Index start = 0;
      for (int axis = 0; axis < input.rank(); ++axis) {
        if ((flipped >> axis & 1U) == 0) continue;
        start += (input.shape[axis] - 1) * strides[axis];
        strides[axis] = -strides[axis];
      }
      copies.push_back(
          {outputs[0][i].tensor.data, input.as<std::byte>() + start * element_bytes, input.shape, strides});
    }
    copy_strided(context, "foveal::flip", element_bytes, copies);
  }

  std::unique_ptr<Prepared> prepare(std::span<const Batch> /*inputs*/,
                                    std::span<const Batch> /*outputs*/) const override {
    return nullptr;
  }

 private:
  // One bit an axis.
  unsigned flipped_axes(const Tensor& input) const {
    unsigned flipped = 0;
    for (const Value& given : axes_) {
      Index axis = given.is<Index>() ? given.as<Index>() : input.layout.find(given.as<std::string>()[0]);
      if (given.is<Index>() && axis < 0) axis += input.rank();
      if (axis < 0 || axis >= input.rank()) {
        throw UsageError("{} has no axis {}{}", to_string(input), to_string(given),
                         given.is<Index>() || !input.layout.empty() ? "" : "; letters need a layout");
      }
      if ((flipped >> axis & 1U) != 0) throw UsageError("axes names axis {} twice", axis);
      flipped |= 1U << axis;
    }
    return flipped;
  }

  Value::List axes_;
};

const bool registered = register_op<Flip>(schema());

}  // namespace
}  // namespace foveal
