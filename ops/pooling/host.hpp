// A pooling on the host whose kernel is chosen once, for calls that differ only in their addresses.
#pragma once

#include "core/prepared.hpp"
#include "ops/pooling/plan.hpp"

namespace foveal::pooling {

std::unique_ptr<Prepared> prepare_on_host(const Rule& rule, const Plan& plan);

/// Points `plan` at a sample of an op's batches.
inline void point_at(Plan& plan, Inputs inputs, Inputs outputs) {
  plan.input = inputs[0].tensor.data;
  plan.output = outputs[0].tensor.data;
  plan.indices = outputs.size() > 1 ? outputs[1].tensor.data : nullptr;
}

}  // namespace foveal::pooling
