// Collects what a chain of image steps does to values, and turns it into the kernels' Program.
#pragma once

#include "backends/recycling.hpp"
#include "ops/image/kernel/job.hpp"

namespace foveal {

/// Lists of numbers have one entry, or one for each channel.
class ValuePlan {
 public:
  ValuePlan(DType dtype, int channels)
      : from_(dtype), dtype_(dtype), channels_(channels), wide_(needs_double(dtype)) {}

  /// (value - shift) * scale, stored as `to`.
  void add_step(std::span<const double> shift, std::span<const double> scale, DType to);
  void add_clamp(std::span<const double> low, std::span<const double> high);
  void add_pad(std::span<const double> fill);

  /// The pads so far come before the resampling. No value step may.
  void add_resampling(Interpolation interpolation, bool antialias, bool along_depth);

  void reverse_channels();
  void repeat_channel(int channels) { channels_ = channels; }
  void mix_to_gray();

  /// Whether values are only moved, and keep their dtype.
  bool only_moves() const { return steps_.empty() && !mixes_ && !blends_ && from_ == dtype_; }
  bool needs_doubles() const { return wide_; }

  /// The tables that a Program points into.
  template <class Real>
  struct Tables {
    PooledVector<ValueStep<Real>> steps;
    PooledVector<Real> fills;
  };

  /// `tables` must outlive the result, which points to them or to their copies on the context's GPU.
  template <class Real>
  Program<Real> program(Context& context, Tables<Real>& tables) const;

 private:
  // Each has one entry for all channels, or one for each.
  using Step = PooledVector<ValueStep<double>>;
  using Fill = PooledVector<double>;

  void append(const Step& step);

  /// What Program::is_window says, of the first `count` steps.
  bool is_window(std::size_t count) const;

  DType from_;
  DType dtype_;
  int channels_;
  bool wide_;
  bool blends_ = false;
  bool rounds_between_passes_ = false;
  bool mixes_ = false;
  bool mixes_in_float_ = false;
  std::size_t steps_before_mix_ = 0;
  PooledVector<Step> steps_;
  PooledVector<Fill> fills_;
  PooledVector<Fill> source_fills_;
};

}  // namespace foveal
