// The rule that merges neighbouring image ops, in any order, for as long as they fit the image kernel's form.
#include <algorithm>

#include "core/dispatcher.hpp"
#include "ops/image/image_op.hpp"

namespace foveal {
namespace {

class Chain : public ImageOp {
 public:
  Chain(const ImageOp& first, const ImageOp& second)
      : first_(first.shared_from_this()), second_(second.shared_from_this()) {
    const ImageTraits a = first.traits();
    const ImageTraits b = second.traits();
    traits_ = {.resamples = a.resamples || b.resamples,
               .pads = (b.resamples ? 0 : a.pads) + b.pads,
               .changes_values = a.changes_values || b.changes_values,
               .mixes_channels = a.mixes_channels || b.mixes_channels,
               .is_random = a.is_random || b.is_random,
               .moves_values = a.moves_values || b.moves_values};
  }

  void apply(ImageBuilder& image) const override {
    first_->apply(image);
    second_->apply(image);
  }

  ImageTraits traits() const override { return traits_; }

  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override {
    // The kernel knows axes by their letters, so it cannot flip those of a bare array, nor one longer than
    // any image.
    const auto fits = [](const Sample& sample) {
      return !sample.tensor.layout.empty() && std::max({sample.tensor.extent('D'), sample.tensor.extent('H'),
                                                        sample.tensor.extent('W')}) <= longest_side;
    };
    // A GPU's fast resampling kernels end in floats, so a cast that needs doubles is quicker on its own.
    const bool widens_late = context.is_gpu() && traits_.resamples &&
                             !needs_double(inputs[0][0].tensor.dtype) &&
                             needs_double(outputs[0][0].tensor.dtype);
    if (!widens_late && (!traits_.moves_values || std::all_of(inputs[0].begin(), inputs[0].end(), fits)))
      return ImageOp::run(context, inputs, outputs);
    Batches between(1);
    Batches results(outputs.begin(), outputs.end());
    run_op(*first_, context, inputs, between);
    run_op(*second_, context, between, results);
  }

  std::unique_ptr<Prepared> prepare(std::span<const Batch> /*inputs*/,
                                    std::span<const Batch> /*outputs*/) const override {
    return nullptr;
  }

 private:
  std::shared_ptr<const ImageOp> first_;
  std::shared_ptr<const ImageOp> second_;
  ImageTraits traits_;
};

Fusion merge_image_ops(const Op& first_op, const Op& second_op) {
  const auto* first = dynamic_cast<const ImageOp*>(&first_op);
  const auto* second = dynamic_cast<const ImageOp*>(&second_op);
  if (first == nullptr || second == nullptr) return {};
  const ImageTraits a = first->traits();
  const ImageTraits b = second->traits();
  if (b.resamples && a.resamples)
    return {nullptr, "the next step resamples again, and a group resamples once"};
  if (b.resamples && a.changes_values) {
    return {nullptr, "the next step resamples the changed values; resize first to make one group"};
  }
  if (b.mixes_channels && a.mixes_channels) return {nullptr, "the next step turns colour to grey again"};
  if (!b.resamples && a.pads + b.pads > most_pads)
    return {nullptr, "the next step pads, and four pads in a row are the most"};
  return {std::make_shared<Chain>(*first, *second)};
}

const bool registered = Registry::add(merge_image_ops);

}  // namespace
}  // namespace foveal
