// What the image kernels are told: one Program for the batch, and an ImageJob for each sample. Together they
// fill in this form, each part of which is optional:
//
//     crops, pads, flips -> one resampling -> crops, pads, flips -> value steps -> store in any dtype and
//     layout
#pragma once

#include <span>

#include "backends/context.hpp"
#include "ops/image/kernel/filter.hpp"

namespace foveal {

/// The pads on each side of the resampling.
inline constexpr int most_pads = 4;

/// The longest side of an image, which keeps positions and twice a length within an int.
inline constexpr Index longest_side = (Index{1} << 30) - 1;

/// Where an image lay along one axis before each pad. The spans nest, and the first is the content.
struct Frames {
  struct Span {
    int begin = 0;
    int end = 0;
    FOVEAL_FUNCTION bool holds(int position) const { return position >= begin && position < end; }
    FOVEAL_FUNCTION int length() const { return end - begin; }
    friend bool operator==(const Span&, const Span&) = default;
  };

  Span spans[most_pads]{};
  int pads = 0;

  friend bool operator==(const Frames&, const Frames&) = default;

  FOVEAL_FUNCTION Span content() const { return spans[0]; }

  /// 0 in the content, and k where the k-th pad put the position. A pixel takes the greater of its axes' two.
  FOVEAL_FUNCTION int layer(int position) const {
    int layer = 0;
    FOVEAL_UNROLL
    for (int k = 0; k < most_pads; ++k) layer += k < pads && !spans[k].holds(position) ? 1 : 0;
    return layer;
  }
};

/// The part of [begin, begin + count) within `span`.
FOVEAL_FUNCTION Frames::Span part_within(Frames::Span span, int begin, int count) {
  const int first = clamped(span.begin, begin, begin + count);
  return {first, clamped(span.end, first, begin + count)};
}

/// One spatial axis, from the output back to the source. Strides are in elements.
struct Axis {
  int length = 1;
  Frames frames;
  int origin = 0;
  int direction = 1;
  Filter filter{0};
  Frames source_frames;  // of what the filter sees
  Index from_stride = 0;
  Index to_stride = 0;

  friend bool operator==(const Axis&, const Axis&) = default;

  /// The filter's position that an output position within the content shows.
  FOVEAL_FUNCTION int resampled(int position) const { return origin + direction * position; }
};

/// Images of one size, treated alike.
struct ImageJob {
  const void* from = nullptr;
  void* to = nullptr;
  Index from_offset = 0;  // of position 0 as the filters see it, which a pad puts outside the source
  Index images = 1;
  Index from_image_stride = 0;
  Index to_image_stride = 0;
  Index from_lane_stride = 0;  // negative where channels are swapped, 0 where one is repeated
  Index to_channel_stride = 0;
  Axis y;
  Axis x;

  bool resamples() const {
    return !y.filter.is_identity() || !x.filter.is_identity() || x.source_frames.pads > 0;
  }
  bool has_content() const { return y.frames.content().length() > 0 && x.frames.content().length() > 0; }
  bool reads_pixels(int lanes) const {
    return std::abs(from_lane_stride) == 1 && std::abs(x.from_stride) == lanes;
  }
  bool writes_planes() const { return x.to_stride == 1; }
  bool writes_pixels(int channels) const { return to_channel_stride == 1 && x.to_stride == channels; }

  /// The job for `count` of these images, from `first` on.
  ImageJob part(Index first, Index count, int to_bytes) const {
    ImageJob job = *this;
    job.images = count;
    job.from_offset += first * from_image_stride;
    job.to = static_cast<std::byte*>(to) + first * to_image_stride * to_bytes;
    return job;
  }
};

inline Index pixels_of(std::span<const ImageJob> jobs) {
  Index pixels = 0;
  for (const ImageJob& job : jobs) pixels += job.images * job.y.length * job.x.length;
  return pixels;
}

/// (value - shift) * scale for one channel, then rounded as storing it would; or else a clamp. Steps are
/// never folded together, so a fused chain gives the very bits that its steps would give one by one.
template <class Real>
struct alignas(16) ValueStep {
  Real shift;
  Real scale;
  DType rounds_to;  // f64 for no rounding
  bool in_float;    // as the step would compute alone, even where another needs doubles
  bool clamps;      // to [shift, scale], and does nothing else; NaN stays NaN

  /// For scalars and SIMD vectors alike.
  template <class T>
  static FOVEAL_FUNCTION T affine(T value, T shift, T scale) {
    return (value - shift) * scale;
  }

  FOVEAL_FUNCTION bool rounds() const { return rounds_to != DType::f64; }

  FOVEAL_FUNCTION Real operator()(Real value) const {
    if (clamps) return clamped(value, shift, scale);
    value = in_float ? affine(static_cast<float>(value), static_cast<float>(shift), static_cast<float>(scale))
                     : affine(value, shift, scale);
    return rounds() ? round_to(rounds_to, value) : value;
  }
};

/// Adds red (lane 0), green or blue to a grey level, with the weights of ITU-R BT.601.
template <class Real>
FOVEAL_FUNCTION Real add_to_gray(Real gray, int lane, Real value, bool in_float) {
  const double weight = lane == 0 ? 0.299 : (lane == 1 ? 0.587 : 0.114);
  if (sizeof(Real) > sizeof(float) && !in_float) return static_cast<Real>(std::fma(weight, value, gray));
  return std::fma(static_cast<float>(weight), static_cast<float>(value), static_cast<float>(gray));
}

/// What happens to values. A lane is a channel as it is read: the same as an output channel, unless three
/// lanes are mixed to grey. Real is double if any step needs it.
template <class Real>
struct Program {
  DType from;
  DType to;
  bool rounds_between_passes;
  bool rounds;  // in any value step
  bool clamps;
  bool is_window;  // its steps are, each optional: rounding to `from`, affine, a clamp, affine
  bool mixes;
  bool mixes_in_float;
  int lanes;
  int channels;
  int lane_steps;
  int mixed_steps;
  const ValueStep<Real>* steps;  // [lane_steps][lanes], then [mixed_steps][channels]
  const Real* fills;             // [pad][channels], already through the steps that follow the pad
  const Real* source_fills;      // [pad][lanes]

  FOVEAL_FUNCTION const ValueStep<Real>& lane_step(int step, int lane) const {
    return steps[step * lanes + lane];
  }
  FOVEAL_FUNCTION const ValueStep<Real>& mixed_step(int step, int channel) const {
    return steps[lane_steps * lanes + step * channels + channel];
  }
  FOVEAL_FUNCTION Real fill(int layer, int channel) const { return fills[(layer - 1) * channels + channel]; }
  FOVEAL_FUNCTION Real source_fill(int layer, int lane) const {
    return source_fills[(layer - 1) * lanes + lane];
  }

  template <class Sum>
  FOVEAL_FUNCTION Blend<Sum> blend() const {
    return {from, rounds_between_passes};
  }
};

/// Calls `body(T{})` with the type of `dtype`, among those that a Program<Real> can meet.
template <class Real, class Body>
FOVEAL_FUNCTION void with_type_within(DType dtype, const Body& body) {
  with_type(dtype, [&](auto zero) {
    if constexpr (sizeof(RealOf<decltype(zero)>) <= sizeof(Real)) body(zero);
  });
}

// The kernel variants. Each makes one launch, or returns false, having done nothing, if it cannot take all
// jobs.
inline constexpr const char* image_label = "foveal::image";
template <class Real>
bool run_image_on_host(const Context& context, const Program<Real>& program, std::span<const ImageJob> jobs);
template <class Real>
bool run_pointwise_on_gpu(Context& context, const Program<Real>& program, std::span<const ImageJob> jobs);
bool run_two_taps_on_gpu(Context& context, const Program<float>& program, std::span<const ImageJob> jobs);
bool run_two_passes_on_gpu(Context& context, const Program<float>& program, std::span<const ImageJob> jobs);

/// Takes any job on any backend, an element at a time.
template <class Real>
void run_image_by_elements(Context& context, const Program<Real>& program, std::span<const ImageJob> jobs);

}  // namespace foveal
