// The GPU's pooling through scratch.
#pragma once

#include "ops/pooling/plan.hpp"

namespace foveal::pooling {

/// Like the other choices of plan.hpp, this looks at one sample's own sizes alone.
bool suits_tiles(const Rule& rule, const Plan& plan);
void pool_in_tiles(Context& context, const Rule& rule, std::span<const Plan> plans);

}  // namespace foveal::pooling
