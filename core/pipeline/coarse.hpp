// Decides whether an input may be read at a lower resolution.
#pragma once

#include "core/pipeline/plan.hpp"

namespace foveal {

/// Reading::may_coarsen (core/reading.hpp). It holds where every way from the reader to a result goes through
/// a step that gives the same size and view from either, and no more detail than `coarse` has.
bool may_coarsen(const Plan& plan, const Source& source, const std::vector<Sample>& full,
                 const std::vector<Sample>& coarse);

}  // namespace foveal
