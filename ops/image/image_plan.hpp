// What the kernels are to do for an image op on one batch, and which of them takes it.
#pragma once

#include "ops/image/image_op.hpp"

namespace foveal {

class ImagePlan final : public Prepared {
 public:
  /// The inputs' rows must be dense.
  ImagePlan(const ImageOp& op, const Batch& inputs, const Batch& outputs);

  void launch(Context& context);

  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) override;

 private:
  template <class Real>
  struct Compiled {
    ValuePlan::Tables<Real> tables;
    std::optional<Program<Real>> on_host;
  };

  template <class Real>
  void launch(Context& context, Compiled<Real>& compiled);

  const std::byte* from_;  // of the first sample
  std::byte* to_;
  int element_bytes_;
  ValuePlan values_;
  PooledVector<ImageJob> jobs_;
  PooledVector<VolumeJob> volumes_;
  PooledVector<StridedCopy> copies_;  // in place of the jobs, where values only move
  Compiled<float> in_floats_;
  Compiled<double> in_doubles_;
};

}  // namespace foveal
