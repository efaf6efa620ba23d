// Where a YOLO head keeps each entry, and the arithmetic that decodes one. Every kernel that decodes goes
// through these functions, so on one backend they all give the same bits.
#pragma once

#include "backends/divisor.hpp"
#include "backends/exponential.hpp"
#include "backends/pack.hpp"
#include "ops/detection/element.hpp"

namespace foveal {

/// The channels of one anchor, in order.
struct YoloChannel {
  enum : std::uint8_t { x, y, width, height, objectness, first_class };
};

/// What turns one anchor's boxes into an image's pixels, along one axis.
template <class Real>
struct YoloAxis {
  Real cell_length;
  Real anchor_length;
  Real least, most;  // infinite without clipping
};

template <class Real>
struct YoloFrame {
  YoloAxis<Real> x, y;
};

/// The op's parameters, and its formulas.
template <class Real>
struct YoloRule {
  Real threshold;
  Real scale_x_y;
  Real iou_factor;
  bool iou_aware;
  bool clip;

  /// With iou_aware, the confidence from the sigmoids of objectness and IoU. Without, it is the first of
  /// them.
  FOVEAL_FUNCTION Real blend(Real objectness, Real iou) const {
    if (iou_factor == Real{0.5}) return std::sqrt(objectness * iou);
    return std::pow(objectness, 1 - iou_factor) * std::pow(iou, iou_factor);
  }

  /// A NaN is not dropped, so that a broken model shows.
  FOVEAL_FUNCTION bool drops(Real confidence) const { return confidence < threshold; }

  /// Never above the confidence. The op stores it rounded to the heads' dtype.
  FOVEAL_FUNCTION Real score(Real confidence, Real logit) const {
    const Real kept = sigmoid(logit, confidence);
    return drops(confidence) ? 0 : kept;
  }

  /// The corners x1, y1, x2, y2, from the logits of YoloChannel's first four.
  FOVEAL_FUNCTION Pack<Real, 4> box(Real confidence, const Pack<Real, 4>& logits, int row, int column,
                                    const YoloFrame<Real>& frame) const {
    const Span x = span(column, logits[YoloChannel::x], logits[YoloChannel::width], frame.x);
    const Span y = span(row, logits[YoloChannel::y], logits[YoloChannel::height], frame.y);
    const bool dropped = drops(confidence);
    return {{dropped ? 0 : x.low, dropped ? 0 : y.low, dropped ? 0 : x.high, dropped ? 0 : y.high}};
  }

 private:
  struct Span {
    Real low, high;
  };

  FOVEAL_FUNCTION Span span(int cell, Real offset, Real growth, const YoloAxis<Real>& axis) const {
    const Real within = sigmoid(offset, scale_x_y) - (scale_x_y - 1) / 2;
    const Real centre = (static_cast<Real>(cell) + within) * axis.cell_length;
    // Kept finite, so that an anchor or an image of no length gives 0 and not NaN.
    const Real half = exponential(lesser(growth, Real{most_exponent<Real>})) * (axis.anchor_length / 2);
    return {greater(centre - half, axis.least), lesser(centre + half, axis.most)};
  }
};

/// One head of one sample, in the memory of the context that decodes it. An image's entries are numbered by
/// anchor, row and column; the entries of one anchor are its cells.
template <class T>
struct YoloHead {
  using Real = RealOf<T>;

  const T* logits;
  const Real* anchors;  // the width and height of each, in cells
  const void* sizes;    // img_size, or null
  Index images;
  Index first_entry;  // its place among the entries of all heads of an image
  Index all_entries;  // of all heads of an image
  int anchor_count;
  int classes;
  int rows;
  Divisor columns;
  Divisor cells;
  Real ratio;
  YoloRule<Real> rule;
  DType size_dtype;
  std::uint8_t size_stride;  // 0 where all images share one size

  FOVEAL_FUNCTION int entries() const { return anchor_count * cells.value(); }

  /// The row of the op's outputs that holds this entry.
  FOVEAL_FUNCTION Index output_row(Index image, int entry) const {
    return image * all_entries + first_entry + entry;
  }

  /// The cells of an anchor's first channel. Its other channels follow.
  FOVEAL_FUNCTION const T* channels(Index image, int anchor) const {
    return image_start(image) +
           ((rule.iou_aware ? anchor_count : 0) + anchor * anchor_channels()) * cells.value();
  }

  /// The cells of an anchor's IoU channel, where there is one.
  FOVEAL_FUNCTION const T* iou_channel(Index image, int anchor) const {
    return image_start(image) + Index{anchor} * cells.value();
  }

  FOVEAL_FUNCTION YoloFrame<Real> frame(Index image, int anchor) const {
    const Real* lengths = anchors + 2 * Index{anchor};
    return {axis(columns.value(), lengths[0], image * size_stride + 1),
            axis(rows, lengths[1], image * size_stride)};
  }

 private:
  FOVEAL_FUNCTION YoloAxis<Real> axis(int grid_length, Real anchor_length, Index size_position) const {
    constexpr Real infinity = std::numeric_limits<Real>::infinity();
    Real cell_length = ratio;
    Real image_length = static_cast<Real>(grid_length) * ratio;
    if (sizes != nullptr) {
      image_length = load_as<Real>(size_dtype, sizes, size_position);
      cell_length = image_length / static_cast<Real>(grid_length);
    }
    return {cell_length, anchor_length * cell_length, rule.clip ? 0 : -infinity,
            rule.clip ? image_length - 1 : infinity};
  }

  FOVEAL_FUNCTION Index anchor_channels() const { return Index{classes} + YoloChannel::first_class; }

  FOVEAL_FUNCTION const T* image_start(Index image) const {
    return logits + image * entries() * (anchor_channels() + (rule.iou_aware ? 1 : 0));
  }
};

/// One entry, for kernels that decode them one at a time. It reads only what is asked for.
template <class T>
class YoloEntry {
 public:
  using Real = RealOf<T>;

  FOVEAL_FUNCTION YoloEntry(const YoloHead<T>& head, Index image, int entry)
      : head_(head),
        image_(image),
        place_(head.cells.divide(entry)),
        first_(head.channels(image, anchor()) + cell()) {}

  FOVEAL_FUNCTION const T* address(int channel) const {
    return first_ + Index{channel} * head_.cells.value();
  }

  FOVEAL_FUNCTION Real logit(int channel) const { return widen<Real>(*address(channel)); }

  FOVEAL_FUNCTION Pack<Real, 4> box_logits() const { return {{logit(0), logit(1), logit(2), logit(3)}}; }

  FOVEAL_FUNCTION Real confidence() const {
    const Real objectness = sigmoid(logit(YoloChannel::objectness));
    if (!head_.rule.iou_aware) return objectness;
    return head_.rule.blend(objectness, sigmoid(widen<Real>(head_.iou_channel(image_, anchor())[cell()])));
  }

  FOVEAL_FUNCTION Pack<Real, 4> box(Real confidence, const Pack<Real, 4>& logits) const {
    const Divisor::Result position = head_.columns.divide(cell());
    return head_.rule.box(confidence, logits, position.quotient, position.remainder,
                          head_.frame(image_, anchor()));
  }

 private:
  FOVEAL_FUNCTION int anchor() const { return place_.quotient; }
  FOVEAL_FUNCTION int cell() const { return place_.remainder; }

  const YoloHead<T>& head_;
  Index image_;
  Divisor::Result place_;
  const T* first_;
};

}  // namespace foveal
