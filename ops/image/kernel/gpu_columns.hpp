// What the resampling GPU kernels share: a thread follows one output column, in one lane or in three at once.
#pragma once

#include "backends/gpu_address.hpp"
#include "backends/gpu_loops.hpp"
#include "ops/image/kernel/values.hpp"

namespace foveal {

/// Whether offsets within one source image and one output image fit an int, and the strides of their rows do
/// in bytes.
inline bool has_small_offsets(const ImageJob& job) {
  const auto from_span = [](const Axis& axis) { return axis.filter.from() * std::abs(axis.from_stride); };
  return std::max(std::abs(job.y.from_stride), job.y.to_stride) <= longest_side / 4 &&
         from_span(job.y) + from_span(job.x) <= longest_side &&
         job.y.length * job.y.to_stride + job.x.length * job.x.to_stride <= longest_side;
}

/// The position nearest to `position` within the content, as the filter counts.
FOVEAL_FUNCTION int nearest_resampled(const Axis& axis, int position) {
  return axis.resampled(clamped(position, axis.frames.content().begin, axis.frames.content().end - 1));
}

/// Calls `body(Sum{}, Form{}, lanes)` with the kernel's compile-time choices; `lanes` is an integral
/// constant.
template <class Body>
bool with_column_form(const Context& context, const Program<float>& program, std::span<const ImageJob> jobs,
                      const Body& body) {
  const auto all = [&](const auto& holds) { return std::all_of(jobs.begin(), jobs.end(), holds); };
  const bool adjacent = all([](const ImageJob& job) { return std::abs(job.from_lane_stride) == 1; });
  // Stores to whole pixels are best from neighbouring threads, unless pixels are only three bytes.
  const bool by_elements = all([&](const ImageJob& job) { return job.writes_pixels(program.channels); }) &&
                           (program.lanes != 3 || program.from != DType::u8);
  constexpr std::integral_constant<int, 1> one_lane;
  const auto with_lanes = [&](auto sum, auto form) {
    // The plain forms find three lanes at constant offsets, which saves most of their address arithmetic.
    const bool can_take_three = program.lanes >= 3 && (adjacent || !decltype(form)::plain);
    const bool three =
        program.mixes ||
        (can_take_three &&
         tunable("three lanes a thread", !by_elements && pixels_of(jobs) > context.concurrency() / 2));
    return three ? body(sum, form, std::integral_constant<int, 3>()) : body(sum, form, one_lane);
  };
  if (program.from == DType::u8)
    return with_u8_form(program, jobs, [&](auto form) { return with_lanes(int{}, form); });
  if (program.from == program.to && is_plain(program, jobs)) {
    if (program.to == DType::f32) return body(float{}, PlainForm<float, float>{}, one_lane);
    if (program.to == DType::f16) return body(float{}, PlainForm<Half, Half>{}, one_lane);
  }
  return with_lanes(float{}, AnyForm<float>{});
}

/// Calls `body(T{})` with the source's type.
template <class Sum, class Form, class Body>
FOVEAL_FUNCTION void with_source_type(const Program<float>& program, const Body& body) {
  if constexpr (Form::plain) {
    Form::with_from(program, body);
  } else {
    program.blend<Sum>().with_pixel_type(body);
  }
}

/// What a tile's columns are: pixels or, where a thread takes one lane of whole pixels, their elements.
template <int Lanes>
class Columns {
 public:
  struct Column {
    int x;
    int group;  // of lanes
  };

  Columns(const ImageJob& job, const Program<float>& program)
      : of_pixel_(Lanes == 1 && job.writes_pixels(program.channels) ? program.channels : 1) {}

  FOVEAL_FUNCTION int of_pixel() const { return Lanes == 1 ? of_pixel_.value() : 1; }
  int groups(const Program<float>& program) const { return divide_up(program.lanes, Lanes * of_pixel()); }

  FOVEAL_FUNCTION Column at(int column, int tile_group) const {
    if constexpr (Lanes > 1) return {column, tile_group};
    const Divisor::Result pixel = of_pixel_.divide(column);
    return {pixel.quotient, tile_group + pixel.remainder};
  }

 private:
  Divisor of_pixel_;
};

/// The lanes that a thread takes together. The last group may overlap the one before it, and then writes the
/// same values again.
template <class Form, int Lanes>
class LaneGroup {
 public:
  FOVEAL_FUNCTION LaneGroup(const Program<float>& program, const ImageJob& job, int group)
      : stride_(job.from_lane_stride) {
    const int first = lesser(group * Lanes, program.lanes - Lanes);
    direction_ = at_constant_offsets ? static_cast<int>(stride_) : 1;
    first_ = direction_ > 0 ? first : first + Lanes - 1;
  }

  FOVEAL_FUNCTION int lane(int k) const { return first_ + k * direction_; }

  /// In the source: where lane(0) is, and how far from it lane(k) is.
  FOVEAL_FUNCTION Index start() const { return first_ * stride_; }
  FOVEAL_FUNCTION Index offset(int k) const { return at_constant_offsets ? k : k * stride_; }

 private:
  static constexpr bool at_constant_offsets = Form::plain && Lanes > 1;

  Index stride_;
  int direction_;
  int first_;
};

/// Takes resampled pixels of one column through the value steps to the output.
template <class Form, int Lanes>
class ColumnWriter {
 public:
  FOVEAL_FUNCTION ColumnWriter(const Program<float>& program, const ImageJob& job,
                               const LaneGroup<Form, Lanes>& group, int image, int x)
      : program_(program), job_(job), group_(group), x_(x), pitch_(static_cast<int>(job.y.to_stride)) {
    const Index start = image * job.to_image_stride + x * static_cast<int>(job.x.to_stride);
    FOVEAL_UNROLL
    for (int k = 0; k < Lanes; ++k) {
      Form::with_to(program, [&](auto zero) {
        columns_[k] = static_cast<decltype(zero)*>(job.to) + (start + group.lane(k) * job.to_channel_stride);
      });
      if constexpr (Form::plain) steps_[k] = PlainSteps(program, group.lane(k));
    }
  }

  FOVEAL_FUNCTION void write(int y, float (&pixel)[Lanes]) const {
    FOVEAL_UNROLL
    for (int k = 0; k < Lanes; ++k) {
      if constexpr (Form::plain) {
        store(k, y, steps_[k](pixel[k]));
      } else if (is_channel(k)) {
        float value[1];
        compute_channel<Form>(program_, group_.lane(k), value, [&](int lane, float (&read)[1]) {
          read[0] = !program_.mixes
                        ? pixel[k]
                        : (lane == 0 ? pixel[0] : (lane == 1 ? pixel[Lanes / 2] : pixel[Lanes - 1]));
        });
        store(k, y, value[0]);
      }
    }
  }

  /// Writes every `step`-th row of the border from `begin` up to `end`.
  FOVEAL_FUNCTION void fill(int begin, int end, int step) const {
    if (begin >= end) return;
    float fills[Lanes]{};
    FOVEAL_UNROLL
    for (int k = 0; k < Lanes && Form::plain; ++k) fills[k] = program_.fill(1, group_.lane(k));
    FOVEAL_NO_UNROLL
    for (int y = begin; y < end; y += step) {
      FOVEAL_UNROLL
      for (int k = 0; k < Lanes; ++k) {
        if (is_channel(k))
          store(k, y, Form::plain ? fills[k] : fill_at<Form>(program_, job_, group_.lane(k), y, x_));
      }
    }
  }

 private:
  // Three lanes mixed to grey may give only one channel.
  FOVEAL_FUNCTION bool is_channel(int k) const { return Form::plain || group_.lane(k) < program_.channels; }

  FOVEAL_FUNCTION void store(int k, int y, float value) const {
    Form::with_to(program_, [&](auto zero) {
      using T = decltype(zero);
      *stepped(static_cast<T*>(columns_[k]), y, pitch_) = narrow<T>(value);
    });
  }

  const Program<float>& program_;
  const ImageJob& job_;
  LaneGroup<Form, Lanes> group_;
  int x_;
  int pitch_;
  void* columns_[Lanes]{};
  PlainSteps steps_[Lanes];
};

/// Counts the tiles of a job, and says where one is.
class Tiling {
 public:
  struct Place {
    int image;
    int group;  // of lanes
    int top;
    int left;
  };

  Tiling() = default;
  Tiling(const ImageJob& job, int groups, int rows, int columns, int columns_of_pixel = 1)
      : rows_(rows),
        columns_(columns),
        groups_(groups),
        across_(divide_up(job.x.length * columns_of_pixel, columns)),
        down_(divide_up(job.y.length, rows)) {}

  FOVEAL_FUNCTION int rows() const { return rows_; }
  Index tiles_of_image() const {
    return Index{groups_.value()} * across_.value() * (down_.value() + late_rows_);
  }

  /// Has each image's last `tile_rows` come after the other tiles of all images.
  void put_last(Index images, int tile_rows) {
    late_rows_ = clamped(tile_rows, 0, down_.value() - 1);
    late_ = Divisor(late_rows_);
    down_ = Divisor(down_.value() - late_rows_);
    early_ = static_cast<int>(std::min<Index>(images * down_.value(), highest_of<int>));
  }

  FOVEAL_FUNCTION Place locate(int tile) const {
    const Divisor::Result group = groups_.divide(tile);
    const Divisor::Result across = across_.divide(group.quotient);
    Divisor::Result down = down_.divide(across.quotient);
    if (across.quotient >= early_) {
      down = late_.divide(across.quotient - early_);
      down.remainder += down_.value();
    }
    return {down.quotient, group.remainder, down.remainder * rows_, across.remainder * columns_};
  }

 private:
  int rows_ = 0;
  int columns_ = 0;
  Divisor groups_;
  Divisor across_;
  Divisor down_;
  int early_ = highest_of<int>;  // rows of tiles, over all images
  int late_rows_ = 0;
  Divisor late_;
};

}  // namespace foveal
