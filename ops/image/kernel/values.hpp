// Runs a Program's value steps on a few values that one thread holds.
#pragma once

#include "ops/image/kernel/form.hpp"

namespace foveal {

template <class Form, class Real, int N>
FOVEAL_FUNCTION void apply_step(const ValueStep<Real> step, Real (&values)[N]) {
  if (Form::clamps && step.clamps) {
    FOVEAL_UNROLL
    for (Real& value : values) value = clamped(value, step.shift, step.scale);
  } else if (Form::plain || (sizeof(Real) == sizeof(float) && !step.rounds())) {
    FOVEAL_UNROLL
    for (Real& value : values) value = ValueStep<Real>::affine(value, step.shift, step.scale);
  } else {
    FOVEAL_UNROLL
    for (Real& value : values) value = step(value);
  }
}

/// Computes N values of one output channel. `read(lane, values)` gives the N values of a lane.
template <class Form, class Real, int N, class Read>
FOVEAL_FUNCTION void compute_channel(const Program<Real>& program, int channel, Real (&values)[N],
                                     const Read& read) {
  const bool mixes = program.mixes && !Form::plain;
  Real gray[N]{};
  // One loop serves both cases, so that `read` is compiled once.
  for (int lane = mixes ? 0 : channel;; ++lane) {
    read(lane, values);
    FOVEAL_NO_UNROLL
    for (int step = 0; step < program.lane_steps; ++step)
      apply_step<Form>(program.lane_step(step, lane), values);
    if (!mixes) return;
    FOVEAL_UNROLL
    for (int i = 0; i < N; ++i)
      values[i] = gray[i] = add_to_gray(gray[i], lane, values[i], program.mixes_in_float);
    if (lane == 2) break;
  }
  FOVEAL_NO_UNROLL
  for (int step = 0; step < program.mixed_steps; ++step)
    apply_step<Form>(program.mixed_step(step, channel), values);
}

/// The pixel that the filters see at (y, x) of a lane, `start` being the offset of its position 0.
template <class Sum, class T, class Real>
FOVEAL_FUNCTION Sum source_pixel(const Program<Real>& program, const ImageJob& job, Index start, int lane,
                                 int y, int x, int slice_layer = 0) {
  const int layer = greater(slice_layer, greater(job.y.source_frames.layer(y), job.x.source_frames.layer(x)));
  if (layer > 0) return static_cast<Sum>(program.source_fill(layer, lane));
  return Blend<Sum>::load(
      static_cast<const T*>(job.from)[start + y * job.y.from_stride + x * job.x.from_stride]);
}

}  // namespace foveal
