// Each op's parameters as a struct, which is also a step of a Pipeline, and a function that calls the op.
// `foveal ops --cpp > ops/api/functions.hpp` writes this file from the schemas, so make changes there.
// clang-format off
#pragma once

#include "core/api/setting.hpp"

namespace foveal::ops {

using namespace setting;

/// Takes the mean of each window.
struct AvgPool {
  List<IntegerOrWord> kernel{};  // the window's taps: one number, or one a spatial axis
  Switch global{};  // one window over all the spatial axes, in place of kernel [false]
  List<Integer> stride{};  // the step between windows; by default the kernel
  List<Integer> dilation{};  // the step between a window's taps [1]
  List<IntegerOrWord> pad{};  // one number, one an axis, or all the leading pads and then all the trailing ones [0]
  Switch ceil_mode{};  // keep a last window that hangs beyond the padding [false]
  Switch count_include_pad{};  // whether padding counts as zeros [false]
  operator StepDescription() const { return {"avg_pool", given({{"kernel", &kernel.value}, {"global", &global.value}, {"stride", &stride.value}, {"dilation", &dilation.value}, {"pad", &pad.value}, {"ceil_mode", &ceil_mode.value}, {"count_include_pad", &count_include_pad.value}})}; }
};

/// Rewrites boxes in another format.
struct BoxConvert {
  Text from{};  // the input's format [required]
  Text to{};  // the output's format [required]
  operator StepDescription() const { return {"box_convert", given({{"from", &from.value}, {"to", &to.value}})}; }
};

/// Scales values and stores them in another dtype.
struct Cast {
  Text dtype{};  // of the result [required]
  Real scale{};  // multiplies each value first [1]
  operator StepDescription() const { return {"cast", given({{"dtype", &dtype.value}, {"scale", &scale.value}})}; }
};

/// Keeps the middle of an image or a volume.
struct CenterCrop {
  List<Integer> size{};  // [H, W], one number for both, or [D, H, W] [required]
  operator StepDescription() const { return {"center_crop", given({{"size", &size.value}})}; }
};

/// Multiplies each pixel's channels by a matrix, and adds an offset.
struct ChannelMix {
  List<List<Real>> matrix{};  // a row for each output channel, with a weight for each input channel [required]
  List<Real> offset{};  // one value, or one a row [0]
  operator StepDescription() const { return {"channel_mix", given({{"matrix", &matrix.value}, {"offset", &offset.value}})}; }
};

/// Limits values to a range, such as an intensity window.
struct Clamp {
  List<Real> min{};  // one value, or one a channel
  List<Real> max{};  // one value, or one a channel
  operator StepDescription() const { return {"clamp", given({{"min", &min.value}, {"max", &max.value}})}; }
};

/// Converts between RGB, BGR and grey, and from NV12.
struct Color {
  Text from{};  // what the input holds; rgb by default, but required after a reader's `color: bgr`
  Text to{};  // what the result holds [required]
  Text matrix{};  // for nv12: the standard of its colours [bt601]
  Text range{};  // for nv12: luma from 16 to 235, or from 0 to 255 [limited]
  operator StepDescription() const { return {"color", given({{"from", &from.value}, {"to", &to.value}, {"matrix", &matrix.value}, {"range", &range.value}})}; }
};

/// Keeps a rectangle of an image, or a box of a volume.
struct Crop {
  List<Integer> start{};  // [y, x] of the top left pixel, or [z, y, x] [required]
  List<Integer> size{};  // [H, W], one number for both, or [D, H, W] [required]
  operator StepDescription() const { return {"crop", given({{"start", &start.value}, {"size", &size.value}})}; }
};

/// Draws detections, with their classes and scores, on images.
struct DrawBoxes {
  List<Text> class_names{};  // a name for each class from 0 on, or a text file with one a line
  Switch labels{};  // false draws only the outlines [true]
  Integer scale{};  // the pixels across a line or a letter's stroke; by default 2 at 480x640, and in proportion
  operator StepDescription() const { return {"draw_boxes", given({{"class_names", &class_names.value}, {"labels", &labels.value}, {"scale", &scale.value}})}; }
};

/// Reverses a tensor along some of its axes.
struct Flip {
  List<IntegerOrWord> axes{};  // numbers, negative ones counting from the last, or layout letters [required]
  operator StepDescription() const { return {"flip", given({{"axes", &axes.value}})}; }
};

/// Gives each detection of a segmentation model its mask.
struct InstanceMasks {
  Text format{};  // as `yolo_decode`'s: v8, taken by default, is `[N, ...+M, B]`, and the others `[N, B, ...+M]`
  operator StepDescription() const { return {"instance_masks", given({{"format", &format.value}})}; }
};

/// Gives a scan's label map, on the grid that the scan has at this point.
struct Labels {
  Integer fill{};  // the label where the scan was padded [0]
  operator StepDescription() const { return {"labels", given({{"fill", &fill.value}})}; }
};

/// Resizes an image to fit inside a size, keeping its aspect, and pads it to that size.
struct Letterbox {
  List<Integer> size{};  // [H, W], or one number for both [required]
  List<Real> fill{};  // the value of new pixels, or one a channel, in the input's own range; by default 114, and 0 in a label map
  Switch center{};  // pad on both sides; otherwise below and to the right [true]
  Text interpolation{};  // the filter [linear]
  Switch antialias{};  // widen `linear` and `cubic` when shrinking, as Pillow does [false]
  operator StepDescription() const { return {"letterbox", given({{"size", &size.value}, {"fill", &fill.value}, {"center", &center.value}, {"interpolation", &interpolation.value}, {"antialias", &antialias.value}})}; }
};

/// Takes the maximum of each window, and on request its index.
struct MaxPool {
  List<IntegerOrWord> kernel{};  // the window's taps: one number, or one a spatial axis
  Switch global{};  // one window over all the spatial axes, in place of kernel [false]
  List<Integer> stride{};  // the step between windows; by default the kernel
  List<Integer> dilation{};  // the step between a window's taps [1]
  List<IntegerOrWord> pad{};  // one number, one an axis, or all the leading pads and then all the trailing ones [0]
  Switch ceil_mode{};  // keep a last window that hangs beyond the padding [false]
  Switch propagate_nan{};  // whether a NaN beats every number [true]
  Text index{};  // what the indices count [spatial]
  Text index_dtype{};  // the dtype of the indices [i32]
  operator StepDescription() const { return {"max_pool", given({{"kernel", &kernel.value}, {"global", &global.value}, {"stride", &stride.value}, {"dilation", &dilation.value}, {"pad", &pad.value}, {"ceil_mode", &ceil_mode.value}, {"propagate_nan", &propagate_nan.value}, {"index", &index.value}, {"index_dtype", &index_dtype.value}})}; }
};

/// Joins the detections of an image's tiles, so that each object is found once.
struct MergeTiles {
  Real iou_threshold{};  // boxes that overlap by more, in what both their tiles show, are one object [0.45]
  Real margin{};  // a box this near a seam, as a share of the tile's side, counts as cut by it [0.02]
  Switch class_agnostic{};  // whether boxes of different classes may be one object [false]
  operator StepDescription() const { return {"merge_tiles", given({{"iou_threshold", &iou_threshold.value}, {"margin", &margin.value}, {"class_agnostic", &class_agnostic.value}})}; }
};

/// Keeps the best of each group of overlapping boxes.
struct Nms {
  Real iou_threshold{};  // a greater overlap with a kept box removes a candidate [0.45]
  Real score_threshold{};  // only greater scores are candidates [0.25]
  Integer max_detections{};  // the most that an image keeps [300]
  IntegerOrWord max_per_class{};  // the most of one class that an image keeps [none]
  Switch class_agnostic{};  // whether a box also removes those of other classes [false]
  Switch multi_label{};  // whether a box may be kept for several classes [true]
  operator StepDescription() const { return {"nms", given({{"iou_threshold", &iou_threshold.value}, {"score_threshold", &score_threshold.value}, {"max_detections", &max_detections.value}, {"max_per_class", &max_per_class.value}, {"class_agnostic", &class_agnostic.value}, {"multi_label", &multi_label.value}})}; }
};

/// Computes (x - mean) / std for each channel.
struct Normalize {
  List<Real> mean{};  // one value, or one a channel [required]
  List<Real> std{};  // one value, or one a channel; not 0 [required]
  operator StepDescription() const { return {"normalize", given({{"mean", &mean.value}, {"std", &std.value}})}; }
};

/// Adds a border to an image or a volume.
struct Pad {
  List<Integer> pad{};  // one number, [H, W], [top, left, bottom, right], [D, H, W] or [front, top, left, back, bottom, right]
  List<Integer> multiple_of{};  // pad at the far ends, up to a multiple of this number, [H, W] or [D, H, W]
  List<Real> fill{};  // the value of new pixels, or one a channel, in the input's own range [0]
  operator StepDescription() const { return {"pad", given({{"pad", &pad.value}, {"multiple_of", &multiple_of.value}, {"fill", &fill.value}})}; }
};

/// Flips each image along each of some axes, or not, at random.
struct RandomFlip {
  List<Text> axes{};  // each is drawn for by itself [W]
  Real probability{};  // of a flip along one axis [0.5]
  Integer seed{};  // another seed gives other draws [0]
  operator StepDescription() const { return {"random_flip", given({{"axes", &axes.value}, {"probability", &probability.value}, {"seed", &seed.value}})}; }
};

/// Crops a random rectangle of each image, and resizes it.
struct RandomResizedCrop {
  List<Integer> size{};  // [H, W], or one number for both [required]
  List<Real> scale{};  // the least and the most area, as a share of the image's [[0.08, 1]]
  List<Real> ratio{};  // the least and the most width over height [[0.75, 1.3333333333333333]]
  Integer seed{};  // another seed gives other draws [0]
  Text interpolation{};  // the filter [linear]
  Switch antialias{};  // widen `linear` and `cubic` when shrinking, as Pillow does [false]
  operator StepDescription() const { return {"random_resized_crop", given({{"size", &size.value}, {"scale", &scale.value}, {"ratio", &ratio.value}, {"seed", &seed.value}, {"interpolation", &interpolation.value}, {"antialias", &antialias.value}})}; }
};

/// Exchanges and reverses a volume's axes, to give it a set anatomical orientation.
struct Reorient {
  Text to{};  // one each of R or L, A or P, and S or I, in any order [RAS]
  operator StepDescription() const { return {"reorient", given({{"to", &to.value}})}; }
};

/// Resamples an image or a volume to another size.
struct Resize {
  List<Integer> size{};  // [H, W], one number for both, or [D, H, W]
  Integer shorter_side{};  // keeps the aspect; the other side is truncated
  Integer longer_side{};  // keeps the aspect; the other side is rounded half to even
  List<Real> spacing{};  // of voxels, in the file's unit: [D, H, W], one number for all three, or [H, W]; each side is rounded half to even
  Text interpolation{};  // the filter [linear]
  Switch antialias{};  // widen `linear` and `cubic` when shrinking, as Pillow does [false]
  operator StepDescription() const { return {"resize", given({{"size", &size.value}, {"shorter_side", &shorter_side.value}, {"longer_side", &longer_side.value}, {"spacing", &spacing.value}, {"interpolation", &interpolation.value}, {"antialias", &antialias.value}})}; }
};

/// Takes boxes back to the pixels of the source image.
struct RestoreBoxes {
  Switch clip{};  // whether to keep corners within the source image, from 0 to its size [false]
  operator StepDescription() const { return {"restore_boxes", given({{"clip", &clip.value}})}; }
};

/// Gives each sample a mean of 0 and a deviation of 1.
struct Standardize {
  Switch per_channel{};  // a mean and a deviation for each channel; C comes first or last, behind any N [false]
  operator StepDescription() const { return {"standardize", given({{"per_channel", &per_channel.value}})}; }
};

/// Cuts a large image into tiles.
struct Tile {
  List<Integer> size{};  // [H, W], or one number for both [required]
  List<Integer> overlap{};  // the pixels that neighbours share, [H, W] or one number; an object smaller than this is whole in some tile [0]
  operator StepDescription() const { return {"tile", given({{"size", &size.value}, {"overlap", &overlap.value}})}; }
};

/// Puts channels first, and scales u8 and u16 to [0, 1].
struct ToTensor {
  Text dtype{};  // of the result [f32]
  operator StepDescription() const { return {"to_tensor", given({{"dtype", &dtype.value}})}; }
};

/// Reorders the axes into another layout.
struct Transpose {
  Text layout{};  // the input's letters in the new order [required]
  operator StepDescription() const { return {"transpose", given({{"layout", &layout.value}})}; }
};

/// Turns corners into centre x, centre y, width and height.
struct Xyxy2xywh {
  operator StepDescription() const { return {"xyxy2xywh", given({})}; }
};

/// Decodes the heads of an anchor-based YOLO into boxes and class scores.
struct YoloBox {
  List<List<Real>> anchors{};  // width, height, width, height, ... in the network's input pixels; one such list a head [required]
  Integer class_num{};  // the number of classes, C [required]
  List<Integer> downsample_ratio{};  // the network's input pixels along one cell's side; one number a head [required]
  Real conf_thresh{};  // entries of lower confidence are all zeros [0.01]
  Switch clip_bbox{};  // whether to clip boxes to the image [true]
  Real scale_x_y{};  // how many cells a box's centre can range over [1]
  Switch iou_aware{};  // whether heads start with a predicted IoU for each anchor [false]
  Real iou_aware_factor{};  // the predicted IoU's share in the confidence [0.5]
  operator StepDescription() const { return {"yolo_box", given({{"anchors", &anchors.value}, {"class_num", &class_num.value}, {"downsample_ratio", &downsample_ratio.value}, {"conf_thresh", &conf_thresh.value}, {"clip_bbox", &clip_bbox.value}, {"scale_x_y", &scale_x_y.value}, {"iou_aware", &iou_aware.value}, {"iou_aware_factor", &iou_aware_factor.value}})}; }
};

/// Turns the output of an exported YOLO into boxes and class scores.
struct YoloDecode {
  Text format{};  // the model's family [required]
  Integer class_num{};  // C, to check the input against; by default what its shape gives, or 8192 for end2end
  Integer mask_count{};  // a segmentation model's coefficients an entry, usually 32 [0]
  List<Integer> size{};  // for yolox: the model's input, [H, W]; by default what the model saw, or else a square
  List<Integer> strides{};  // for yolox: the pixels along one cell's side, for each level [[8, 16, 32]]
  operator StepDescription() const { return {"yolo_decode", given({{"format", &format.value}, {"class_num", &class_num.value}, {"mask_count", &mask_count.value}, {"size", &size.value}, {"strides", &strides.value}})}; }
};

}  // namespace foveal::ops

// The inner namespace keeps these names apart from the library's own.
namespace foveal {
inline namespace typed {

inline Tensor avg_pool(const Tensor& input, const ops::AvgPool& parameters = {}, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {input}, options);
}
inline Tensor box_convert(const Tensor& boxes, const ops::BoxConvert& parameters, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {boxes}, options);
}
inline Tensor cast(const Tensor& input, const ops::Cast& parameters, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {input}, options);
}
inline Tensor center_crop(const Tensor& input, const ops::CenterCrop& parameters, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {input}, options);
}
inline Tensor channel_mix(const Tensor& input, const ops::ChannelMix& parameters, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {input}, options);
}
inline Tensor clamp(const Tensor& input, const ops::Clamp& parameters = {}, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {input}, options);
}
inline Tensor color(const Tensor& input, const ops::Color& parameters, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {input}, options);
}
inline Tensor crop(const Tensor& input, const ops::Crop& parameters, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {input}, options);
}
inline Tensor draw_boxes(const Tensor& images, const Tensor& detections, const ops::DrawBoxes& parameters = {}, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {images, detections}, options);
}
inline Tensor flip(const Tensor& input, const ops::Flip& parameters, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {input}, options);
}
inline Tensor instance_masks(const Tensor& detections, const Tensor& predictions, const Tensor& prototypes, const ops::InstanceMasks& parameters = {}, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {detections, predictions, prototypes}, options);
}
inline Tensor labels(const Tensor& volumes, const ops::Labels& parameters = {}, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {volumes}, options);
}
inline Tensor letterbox(const Tensor& input, const ops::Letterbox& parameters, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {input}, options);
}
inline Tensor max_pool(const Tensor& input, const ops::MaxPool& parameters = {}, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {input}, options);
}
inline std::array<Tensor, 2> max_pool_with_indices(const Tensor& input, const ops::MaxPool& parameters = {}, const CallOptions& options = {}) {
  return setting::call_for<2>(parameters, {input}, options);
}
inline Tensor merge_tiles(const Tensor& detections, const ops::MergeTiles& parameters = {}, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {detections}, options);
}
inline Tensor nms(const Tensor& boxes, const Tensor& scores, const ops::Nms& parameters = {}, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {boxes, scores}, options);
}
inline Tensor normalize(const Tensor& input, const ops::Normalize& parameters, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {input}, options);
}
inline Tensor pad(const Tensor& input, const ops::Pad& parameters = {}, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {input}, options);
}
inline Tensor random_flip(const Tensor& input, const ops::RandomFlip& parameters = {}, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {input}, options);
}
inline Tensor random_resized_crop(const Tensor& input, const ops::RandomResizedCrop& parameters, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {input}, options);
}
inline Tensor reorient(const Tensor& volumes, const ops::Reorient& parameters = {}, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {volumes}, options);
}
inline Tensor resize(const Tensor& input, const ops::Resize& parameters = {}, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {input}, options);
}
inline Tensor restore_boxes(const Tensor& boxes, const ops::RestoreBoxes& parameters = {}, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {boxes}, options);
}
inline Tensor standardize(const Tensor& input, const ops::Standardize& parameters = {}, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {input}, options);
}
inline Tensor tile(const Tensor& image, const ops::Tile& parameters, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {image}, options);
}
inline std::array<Tensor, 2> tile_with_starts(const Tensor& image, const ops::Tile& parameters, const CallOptions& options = {}) {
  return setting::call_for<2>(parameters, {image}, options);
}
inline Tensor to_tensor(const Tensor& input, const ops::ToTensor& parameters = {}, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {input}, options);
}
inline Tensor transpose(const Tensor& input, const ops::Transpose& parameters, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {input}, options);
}
inline Tensor xyxy2xywh(const Tensor& boxes, const ops::Xyxy2xywh& parameters = {}, const CallOptions& options = {}) {
  return setting::call_for<1>(parameters, {boxes}, options);
}
inline std::array<Tensor, 2> yolo_box(const std::vector<Tensor>& inputs /* heads, img_size */, const ops::YoloBox& parameters, const CallOptions& options = {}) {
  return setting::call_for<2>(parameters, inputs, options);
}
inline std::array<Tensor, 2> yolo_decode(const Tensor& predictions, const ops::YoloDecode& parameters, const CallOptions& options = {}) {
  return setting::call_for<2>(parameters, {predictions}, options);
}
inline std::array<Tensor, 3> yolo_decode_with_coefficients(const Tensor& predictions, const ops::YoloDecode& parameters, const CallOptions& options = {}) {
  return setting::call_for<3>(parameters, {predictions}, options);
}

}  // namespace typed
}  // namespace foveal
