// Ops that exist only in the tests, for host backends and f32:
//
//     test_add   amount, alone [false]: adds `amount`, in place if asked. Neighbours fuse unless one is
//     `alone`. test_mix   weights: takes `parts`, one for each weight, and an optional `bias`. Gives their
//     weighted `sum`
//                and, if asked for, its `negative`.
#pragma once

#include "core/pipeline/load.hpp"
#include "core/pipeline/plan.hpp"

namespace foveal::test {

/// A pipeline from the YAML entries of its `steps`, which start on line 3, on the serial backend.
PipelineDescription toy_pipeline(const std::string& steps);

}  // namespace foveal::test
