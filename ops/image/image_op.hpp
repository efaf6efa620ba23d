// The ops that the image kernel runs, alone or fused.
#pragma once

#include "core/any_thread.hpp"
#include "core/prepared.hpp"
#include "ops/image/builder.hpp"

namespace foveal {

/// What an image op uses of the kernel's form. The fusion rule needs to know no more.
struct ImageTraits {
  bool resamples = false;
  int pads = 0;  // after any resampling
  bool changes_values = false;
  bool mixes_channels = false;
  bool is_random = false;    // each image along N may be treated differently
  bool moves_values = true;  // false if every value stays at its address
};

class ImageOp : public ReusableOp, public RunsOnAnyThread, public std::enable_shared_from_this<ImageOp> {
 public:
  /// Tells `image` what the op does to it.
  virtual void apply(ImageBuilder& image) const = 0;
  virtual ImageTraits traits() const { return {}; }

  void infer(Inputs inputs, Outputs outputs) const override;
  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override;
  std::unique_ptr<Prepared> prepare(std::span<const Batch> inputs,
                                    std::span<const Batch> outputs) const override;
  bool reads_strides() const override { return true; }
  bool reads_names() const override { return traits().is_random; }
  bool runs_in_place() const override { return !traits().moves_values; }
};

}  // namespace foveal
