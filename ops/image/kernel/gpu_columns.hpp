// What the resampling GPU kernels share: a thread finishes a few rows of one output column.
#pragma once

#include "ops/image/kernel/values.hpp"

namespace foveal {

/// Whether offsets within one source image and one output image fit an int.
inline bool has_small_offsets(const ImageJob& job) {
  const auto from_span = [](const Axis& axis) { return axis.filter.from() * std::abs(axis.from_stride); };
  return from_span(job.y) + from_span(job.x) <= longest_side &&
         job.y.length * job.y.to_stride + job.x.length * job.x.to_stride <= longest_side;
}

/// The position nearest to `position` within the content, as the filter counts. Rows and columns of the
/// border are given its taps, so that they need no branch.
FOVEAL_FUNCTION int nearest_resampled(const Axis& axis, int position) {
  return axis.resampled(clamped(position, axis.frames.content().begin, axis.frames.content().end - 1));
}

/// Writes rows [y, y + Rows) of column x, those that exist. `read(lane, values)` gives them resampled; it is
/// not called where all lie in the border.
template <class Form, int Rows, class Read>
FOVEAL_FUNCTION void write_column(const Program<float>& program, const ImageJob& job, int image, int channel,
                                  int y, int x, const Read& read) {
  const Frames::Span rows = job.y.frames.content();
  const bool in_columns = job.x.frames.content().holds(x);
  float values[Rows]{};
  if (in_columns && y < rows.end && y + Rows > rows.begin && rows.length() > 0)
    compute_channel<Form>(program, channel, values, read);
  if (job.x.frames.pads > 0 && !(in_columns && y >= rows.begin && y + Rows <= rows.end)) {
    FOVEAL_UNROLL
    for (int i = 0; i < Rows; ++i) {
      const float fill = fill_at<Form>(program, job, channel, y + i, x);
      values[i] = in_columns && rows.holds(y + i) ? values[i] : fill;
    }
  }
  const auto pitch = static_cast<int>(job.y.to_stride);
  const Index start = image * job.to_image_stride + channel * job.to_channel_stride +
                      (y * pitch + x * static_cast<int>(job.x.to_stride));
  const int count = job.y.length - y;
  Form::with_to(program, [&](auto zero) {
    using T = decltype(zero);
    T* to = static_cast<T*>(job.to) + start;
    FOVEAL_UNROLL
    for (int i = 0; i < Rows; ++i, to += pitch) {
      if (i < count) *to = narrow<T>(values[i]);
    }
  });
}

}  // namespace foveal
