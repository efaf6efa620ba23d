// What the GPU's kernels for strided copies share.
#pragma once

#include <cstdlib>

#include "backends/copy_plan.hpp"
#include "backends/divisor.hpp"

namespace foveal::gpu_copy {

/// Positions within a job are 32-bit, so larger copies are cut.
inline constexpr Index most_bytes = (Index{1} << 30) - 4096;

/// The most bytes between any two of the source.
inline Index source_span(const CopyPlan& plan) {
  Index span = plan.run_bytes;
  for (int axis = 0; axis < plan.shape.size(); ++axis)
    span += (plan.shape[axis] - 1) * std::abs(plan.strides[axis]);
  return span;
}

/// Finds the source of each row, a row being the plan's last axis. Offsets count units of `unit_bytes`.
template <class Offset>
class Rows {
 public:
  Rows(const CopyPlan& plan, Index unit_bytes)
      : first_stride_(static_cast<Offset>(plan.strides[0] / unit_bytes)) {
    for (int axis = plan.shape.size() - 2; axis > 0; --axis, ++inner_axes_) {
      lengths_[inner_axes_] = Divisor(plan.shape[axis]);
      strides_[inner_axes_] = static_cast<Offset>(plan.strides[axis] / unit_bytes);
    }
  }

  FOVEAL_FUNCTION Offset operator[](int row) const {
    Offset at = 0;
    FOVEAL_NO_UNROLL
    for (int axis = 0; axis < inner_axes_; ++axis) {
      const auto [outer, index] = lengths_[axis].divide(row);
      at += index * strides_[axis];
      row = outer;
    }
    return at + row * first_stride_;
  }

 private:
  Offset first_stride_;
  int inner_axes_ = 0;
  Divisor lengths_[max_rank - 2];
  Offset strides_[max_rank - 2]{};
};

/// Makes one launch if the plans, of at most most_bytes each, read along one axis and write along another.
bool transpose(Context& context, const char* label, std::span<const CopyPlan> plans);

}  // namespace foveal::gpu_copy
