#include "backends/strided_copy.hpp"

#include "backends/copy_plan.hpp"
#include "backends/gpu_turn.hpp"
#include "backends/recycling.hpp"

namespace foveal {
namespace {

CopyPlan reduce(const StridedCopy& copy, Index element_bytes) {
  CopyPlan plan{
      static_cast<std::byte*>(copy.to), static_cast<const std::byte*>(copy.from), {}, {}, element_bytes};
  for (int axis = 0; axis < copy.shape.size(); ++axis) {
    const Index length = copy.shape[axis];
    const Index stride = copy.strides[axis] * element_bytes;
    if (length == 1) continue;
    if (!plan.shape.empty() && plan.strides.back() == stride * length) {
      plan.shape.back() *= length;
      plan.strides.back() = stride;
    } else {
      plan.shape.push_back(length);
      plan.strides.push_back(stride);
    }
  }
  if (!plan.shape.empty() && plan.strides.back() == element_bytes) {
    plan.run_bytes *= plan.shape.back();
    plan.shape.pop_back();
    plan.strides.pop_back();
  }
  if (plan.shape.size() < 2) {
    plan.strides = {0, plan.shape.empty() ? 0 : plan.strides[0]};
    plan.shape = {1, plan.shape.product()};
  }
  return plan;
}

}  // namespace

void copy_strided(Context& context, const char* label, int element_bytes,
                  std::span<const StridedCopy> copies) {
  PooledVector<CopyPlan> plans;
  plans.reserve(copies.size());
  for (const StridedCopy& copy : copies) {
    if (copy.shape.product() > 0) plans.push_back(reduce(copy, element_bytes));
  }
  if (plans.empty()) return;
  const GpuTurn turn(context);
  if (context.is_gpu()) return copy_on_gpu(context, label, plans);
  copy_on_host(context, label, plans);
}

}  // namespace foveal
