// What the kernels are told about a resampling along three axes. It has the form and the Program of job.hpp.
// Each slice is resampled as an image, and then the slices are blended; u8 is summed in floats, like i8.
#pragma once

#include "ops/image/kernel/job.hpp"

namespace foveal {

/// Volumes of one size, treated alike.
struct VolumeJob {
  ImageJob slices;  // at position 0 along D; its images are the volumes
  Axis z;

  bool has_content() const { return slices.has_content() && z.frames.content().length() > 0; }
};

/// `rows` as they are in a slice that has this layer along D: none lies within the pads before.
inline Frames in_slice(Frames rows, int layer) {
  for (int k = 0; k < layer; ++k) rows.spans[k] = {};
  return rows;
}

// The kernel variants, as in job.hpp.
inline constexpr const char* volume_label = "foveal::volume";
template <class Real>
bool run_volumes_on_host(const Context& context, const Program<Real>& program,
                         std::span<const VolumeJob> jobs);
bool run_march_on_gpu(Context& context, const Program<float>& program, std::span<const VolumeJob> jobs);
template <class Real>
bool run_three_passes_on_gpu(Context& context, const Program<Real>& program, std::span<const VolumeJob> jobs);
template <class Real>
void run_volumes_by_elements(Context& context, const Program<Real>& program, std::span<const VolumeJob> jobs);

}  // namespace foveal
