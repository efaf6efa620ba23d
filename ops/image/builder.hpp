// Follows one sample through a chain of image steps. Steps say what they do in its terms, once, and from that
// come the shape rule, the recorded geometry and the kernels' job.
#pragma once

#include "backends/strided_copy.hpp"
#include "core/batch.hpp"
#include "ops/image/extent.hpp"
#include "ops/image/kernel/volume_job.hpp"
#include "ops/image/value_plan.hpp"

namespace foveal {

struct Filtering {
  Interpolation interpolation;
  bool antialias;
};

/// Throws UsageError if the kernels cannot count its channels.
void require_channel_count(const Tensor& tensor);

/// Records that the values of `tensor` no longer give positions, if they were boxes or an image's size.
void note_changed_values(const Tensor& tensor, Geometry& geometry);

/// Its methods throw UsageError where the sample does not fit.
class ImageBuilder {
 public:
  /// `values` collects the value steps; they are the same for a whole batch, so one sample is enough. With an
  /// `image`, only that one along N is followed.
  ImageBuilder(const Sample& input, ValuePlan* values, std::optional<Index> image);

  /// Follows only the shape and the geometry, which is quicker, and so can give no jobs.
  explicit ImageBuilder(const Sample& input);

  /// The result so far, without data or strides.
  const Tensor& tensor() const { return now_; }
  const Geometry& geometry() const { return geometry_; }
  const Sample& input() const { return input_; }

  /// Where the followed image now is along N.
  Index image() const { return image_.value_or(0); }

  /// Asks for a layout with H and W, and with D if the size is to have it.
  Extent size(bool with_depth = false) const;

  void flip(char letter);

  // The extents of one call all have D, or none has.
  void crop(Extent start, Extent size);
  void pad(Extent before, Extent after, std::span<const double> fill);
  void resize(Extent size, Filtering filtering);

  /// Reorders the axes. A C that is new to the layout has length 1.
  void transpose(Layout layout);

  /// (value - shift) * scale, stored as `to`. Each list has one entry, or one a channel.
  void compute(std::span<const double> shift, std::span<const double> scale, DType to);

  /// Limits values to [low, high], both lists of that kind.
  void clamp(std::span<const double> low, std::span<const double> high);

  /// Checks that the parameter `name` is such a list.
  void require_per_channel(std::string_view name, std::span<const double> list) const;

  void repeat_channel(int channels);
  void mix_to_gray();

  /// A resampling along D makes volume jobs, and everything else image jobs.
  void add_jobs(const Tensor& output, PooledVector<ImageJob>& jobs, PooledVector<VolumeJob>& volumes) const;

  /// The result as a view of the input, if nothing was padded or resampled and no channel was moved.
  std::optional<StridedCopy> as_copy(const Tensor& output) const;

 private:
  Axis& axis(char letter) { return letter == 'D' ? z_ : (letter == 'H' ? y_ : x_); }
  Index& length(char letter) { return now_.shape[now_.layout.find(letter)]; }
  bool has_border() const;

  /// Whether the result's pixels are just some of the input's.
  bool is_view() const;

  /// Along an axis of a view, the input's stride.
  Index view_stride(char letter) const;
  Index view_offset() const {
    return offset_ + z_.origin * z_.from_stride + y_.origin * y_.from_stride + x_.origin * x_.from_stride;
  }

  const Sample& input_;
  ValuePlan* values_ = nullptr;
  bool follows_pixels_ = false;
  std::optional<Index> image_;
  Tensor now_;
  Geometry geometry_;
  Axis z_;
  Axis y_;
  Axis x_;
  Index offset_ = 0;
  Index image_stride_ = 0;
  Index lane_stride_ = 0;

  bool mixed_ = false;
  bool resamples_depth_ = false;
};

}  // namespace foveal
