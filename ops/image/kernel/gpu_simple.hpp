// The GPU's variants for the simplest programs. Like those in job.hpp, each makes one launch or returns
// false.
#pragma once

#include "ops/image/kernel/volume_job.hpp"

namespace foveal {

/// `has_like_channels` says that each step does the same to all.
bool run_stream_on_gpu(Context& context, const Program<float>& program, std::span<const ImageJob> jobs,
                       bool has_like_channels);

/// Job is ImageJob or VolumeJob. All pads and channels have this `fill`.
template <class Real, class Job>
bool run_moves_on_gpu(Context& context, const Program<Real>& program, std::span<const Job> jobs, Real fill);

}  // namespace foveal
