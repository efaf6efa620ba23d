// A strided copy reduced to its fewest axes, which the host and GPU kernels both start from.
#pragma once

#include "backends/strided_copy.hpp"

namespace foveal {

/// Copies `shape.product()` runs of `run_bytes` contiguous bytes. It has at least two axes, if need be of
/// length 1.
struct CopyPlan {
  std::byte* to;
  const std::byte* from;
  Dims shape;
  Dims strides;  // in bytes
  Index run_bytes;

  Index bytes() const { return shape.product() * run_bytes; }

  /// Whether the last axis takes adjacent runs backwards, as a horizontal flip does.
  bool is_reversal() const { return strides.back() == -run_bytes; }

  /// Whether each run can be moved as one aligned number.
  bool has_single_values() const {
    return run_bytes <= 8 && (run_bytes & (run_bytes - 1)) == 0 && alignment() >= run_bytes;
  }

  /// Whether runs are single values that lie side by side along the last axis but one, both axes being long.
  bool is_transposition() const {
    const int rows = shape.size() - 2;
    return has_single_values() && strides[rows] == run_bytes && shape[rows] >= 16 && shape.back() >= 16;
  }

  /// The largest power of two, up to 16, that divides the addresses, the strides and `run_bytes`.
  Index alignment() const {
    Index bits = run_bytes | misalignment(from, 16) | misalignment(to, 16) | 16;
    for (const Index stride : strides) bits |= stride;
    return bits & -bits;
  }
};

void copy_on_host(const Context& context, const char* label, std::span<const CopyPlan> plans);
void copy_on_gpu(Context& context, const char* label, std::span<const CopyPlan> plans);

}  // namespace foveal
