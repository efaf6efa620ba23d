// Tells what a plan would do.
#pragma once

#include "core/pipeline/plan.hpp"

namespace foveal {

/// The steps with their dtypes and shapes, and the groups with their kernels and memory. To learn these it
/// runs the ops on the first batch of inputs, or else on zeros like the reader's files. It writes nothing.
/// Throws UsageError where results would collide, or the job is one batch of which no input fits.
std::string explain_plan(const Plan& plan);

}  // namespace foveal
