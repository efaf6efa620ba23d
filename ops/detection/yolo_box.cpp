// yolo_box: decodes the heads of an anchor-based YOLO into boxes and class scores.
#include "ops/detection/yolo_box.hpp"

#include "core/error.hpp"
#include "core/registry.hpp"

namespace foveal {
namespace {

// Kernels number the entries of one head of one image with an int.
constexpr Index most_entries = Index{1} << 30;

constexpr const char* details = R"(As PaddlePaddle's `yolo_box`, for YOLOv3, YOLOv4, PP-YOLO and their kin.

A head is `[N, A*(5+C), H, W]`: for each of its A anchors, the channels tx, ty, tw, th, objectness and C class
logits. Its layout must be `NCHW` or none. A sample `[A*(5+C), H, W]` (`CHW`) gives outputs without the N axis.
There is one head for each entry of `downsample_ratio`, and one list of `anchors` for each. The B entries of the
outputs are ordered by head, anchor, row and column. With s the sigmoid and k = `scale_x_y`:

    cx = (column + s(tx) * k - (k - 1) / 2) * img_w / W
    w = exp(tw) * anchor_w * img_w / (downsample_ratio * W)
    confidence = s(objectness)
    score = confidence * s(class logit)

and likewise for y. With `iou_aware`, a head is `[N, A*(6+C), H, W]`, the A extra channels come first, and
confidence = s(objectness)^(1-f) * s(iou)^f, f being `iou_aware_factor`. An entry whose confidence is below
`conf_thresh` is all zeros. `clip_bbox` raises x1 and y1 to 0, and lowers x2 and y2 to the image's size less 1.

Without `img_size`, boxes are in the pixels of the network's input, which is `downsample_ratio` times the grid.
With it they are in the source image's, which holds only if that image was stretched to the network's input, so
it is refused after any geometry but `resize`.

Heads are f16, bf16, f32 or f64, and scores have their dtype. Boxes are f32, or f64 for f64 heads, because 16
bits are too few for positions: past 512, bf16 has only every fourth pixel. Only a NaN logit gives NaN; without
clipping, a box too large for its dtype has infinite corners. A head has at most 2^30 entries an image.)";

Schema schema() {
  return {
      .name = "yolo_box",
      .summary = "Decodes the heads of an anchor-based YOLO into boxes and class scores.",
      .details = details,
      .inputs = {{.name = "heads",
                  .help = "each `[N, A*(5+C), H, W]`, floats",
                  .counted_by = "downsample_ratio"},
                 {.name = "img_size",
                  .help = "integers, height then width: `[N, 2]`, or `[2]` for all images alike",
                  .optional = true}},
      .outputs = {{"boxes", "`[N, B, 4]`, as x1, y1, x2, y2"}, {"scores", "`[N, B, C]`"}},
      .parameters = {
          {.name = "anchors",
           .kind = Kind::real,
           .nesting = Nesting::list_of_lists,
           .help = "width, height, width, height, ... in the network's input pixels; one such list a head",
           .required = true,
           .least = 0,
           .most = 1e9},
          {.name = "class_num",
           .kind = Kind::integer,
           .help = "the number of classes, C",
           .required = true,
           .least = 1,
           .most = 1 << 24},
          {.name = "downsample_ratio",
           .kind = Kind::integer,
           .nesting = Nesting::list,
           .help = "the network's input pixels along one cell's side; one number a head",
           .required = true,
           .least = 1,
           .most = 1 << 24},
          {.name = "conf_thresh",
           .kind = Kind::real,
           .help = "entries of lower confidence are all zeros",
           .fallback = 0.01,
           .least = 0,
           .most = 1},
          {.name = "clip_bbox",
           .kind = Kind::boolean,
           .help = "whether to clip boxes to the image",
           .fallback = true},
          {.name = "scale_x_y",
           .kind = Kind::real,
           .help = "how many cells a box's centre can range over",
           .fallback = 1,
           .least = 0,
           .most = 1e9},
          {.name = "iou_aware",
           .kind = Kind::boolean,
           .help = "whether heads start with a predicted IoU for each anchor",
           .fallback = false},
          {.name = "iou_aware_factor",
           .kind = Kind::real,
           .help = "the predicted IoU's share in the confidence",
           .fallback = 0.5,
           .least = 0,
           .most = 1}}};
}

Index images_of(const Tensor& head) { return head.rank() == 4 ? head.shape[0] : 1; }
Index channels_of(const Tensor& head) { return head.shape[head.rank() - 3]; }
Index rows_of(const Tensor& head) { return head.shape[head.rank() - 2]; }
Index cells_of(const Tensor& head) { return rows_of(head) * head.shape.back(); }

template <class T>
void decode(const YoloBox& op, Context& context, std::span<const Batch> inputs,
            std::span<const Batch> outputs) {
  PooledVector<YoloTask<T>> tasks;
  for (std::size_t i = 0; i < inputs[0].size(); ++i) {
    for (const YoloHead<T>& head : op.heads<T>(context, {inputs, i})) {
      if (head.images == 0 || head.entries() == 0) continue;
      tasks.push_back({head, outputs[0][i].tensor.as<RealOf<T>>(),
                       outputs.size() > 1 ? outputs[1][i].tensor.as<T>() : nullptr});
    }
  }
  if (context.is_gpu()) return decode_yolo_on_gpu<T>(context, tasks);
  decode_yolo_on_host<T>(context, tasks);
}

const bool registered = register_op<YoloBox>(schema());

}  // namespace

YoloBox::YoloBox(const Parameters& parameters)
    : classes_(parameters.integer("class_num")),
      rule_{parameters.real("conf_thresh"), parameters.real("scale_x_y"), parameters.real("iou_aware_factor"),
            parameters.boolean("iou_aware"), parameters.boolean("clip_bbox")} {
  const Value::List& anchors = parameters.list("anchors");
  const std::vector<Index> ratios = parameters.integers("downsample_ratio");
  if (anchors.size() != ratios.size()) {
    throw ParameterError(
        "anchors",
        "anchors has {} list(s) and downsample_ratio {} number(s), but each needs one a head, as "
        "in anchors: [[116, 90, 156, 198], [30, 61, 62, 45]] with downsample_ratio: [32, 16]",
        anchors.size(), ratios.size());
  }
  auto& [singles, doubles] = anchors_;
  for (std::size_t head = 0; head < ratios.size(); ++head) {
    const auto& lengths = anchors[head].as<Value::List>();
    if (lengths.empty() || lengths.size() % 2 != 0) {
      throw ParameterError("anchors", "anchors needs pairs of width and height, but head {} has {} number(s)",
                           head + 1, lengths.size());
    }
    heads_.push_back({ratios[head], std::ssize(lengths) / 2, std::ssize(doubles) / 2});
    for (const Value& length : lengths)
      doubles.push_back(length.as<double>() / static_cast<double>(ratios[head]));
  }
  singles.assign(doubles.begin(), doubles.end());
}

// Checks a head, and counts its entries in one image.
Index YoloBox::entries_of(Inputs inputs, std::size_t head) const {
  const Tensor& tensor = inputs[head].tensor;
  const auto refuse = [&](std::string_view fault) {
    return UsageError("head {} of {} is {}, but {}", head + 1, inputs[head].name(), to_string(tensor), fault);
  };
  const std::string_view letters = tensor.layout.letters();
  if (!letters.empty() && letters != "NCHW" && letters != "CHW") {
    throw refuse("heads must be NCHW or CHW; transpose it first");
  }
  if (tensor.rank() != 3 && tensor.rank() != 4) throw refuse("a head is [N, A*(5+C), H, W]");
  if (!is_float(tensor.dtype)) throw refuse("heads must be f16, bf16, f32 or f64; cast it first");
  const Tensor& first = inputs[0].tensor;
  if (tensor.dtype != first.dtype || tensor.rank() != first.rank() || images_of(tensor) != images_of(first)) {
    throw refuse(fmt::format("head 1 is {}; all need one dtype and one N", to_string(first)));
  }
  const Index anchors = heads_[head].anchor_count;
  const Index fixed = YoloChannel::first_class + (rule_.iou_aware ? 1 : 0);
  if (channels_of(tensor) != anchors * (fixed + classes_)) {
    throw refuse(
        fmt::format("{0} anchor(s) and {1} class(es) need {0}*({2}+{1}) = {3} channels, not {4}; check "
                    "anchors, class_num "
                    "and iou_aware",
                    anchors, classes_, fixed, anchors * (fixed + classes_), channels_of(tensor)));
  }
  const Index entries = anchors * cells_of(tensor);
  if (entries > most_entries) throw refuse("a head may have at most 2^30 entries an image");
  return entries;
}

void YoloBox::check_sizes(Inputs inputs) const {
  const Tensor& sizes = inputs[head_count()].tensor;
  const Index images = images_of(inputs[0].tensor);
  if (is_float(sizes.dtype) || (sizes.shape != Dims{2} && sizes.shape != Dims{images, 2})) {
    throw UsageError(
        "img_size must be integers of shape {}x2 or 2, height then width, but for {} it is {}{}", images,
        inputs[0].name(), to_string(sizes),
        sizes.rank() > 2 ? "; if that is a head, give it its own anchors and downsample_ratio" : "");
  }
  for (std::size_t head = 0; head < head_count(); ++head) {
    if (inputs[head].geometry.only_resized) continue;
    throw UsageError(
        "img_size would misplace the boxes of {}, which was cropped, padded or flipped; leave img_size out, "
        "and restore_boxes will take them to the source image",
        inputs[0].name());
  }
}

// The geometry of the network's input. A wrong ratio would scale every box, so it is checked where a model
// has recorded what it saw.
Geometry YoloBox::frame_of(Inputs inputs) const {
  Geometry frame = inputs[0].geometry;
  // img_size undoes each head's own stretch.
  const auto is_same = [stretches = inputs.size() > head_count()](const AxisMap& a, const AxisMap& b) {
    return stretches || (a.scale == b.scale && a.offset == b.offset);
  };
  for (std::size_t head = 0; head < head_count(); ++head) {
    const Sample& sample = inputs[head];
    const Index ratio = heads_[head].ratio;
    for (const auto& [map, cells] : {std::pair(sample.geometry.y, rows_of(sample.tensor)),
                                     std::pair(sample.geometry.x, sample.tensor.shape.back())}) {
      if (map.model_length != 0 && std::abs(cells * ratio - map.model_length) >= ratio) {
        throw ParameterError(
            "downsample_ratio",
            "head {} of {} has {} cells along {} pixels of the model's input, which does not fit a "
            "downsample_ratio of {}; check the order of the heads",
            head + 1, sample.name(), cells, map.model_length, ratio);
      }
      if (map.model_length == 0 && map.source_length != 0)
        frame.lost = "the heads were resized, cropped, padded, flipped or pooled";
    }
    if (!is_same(sample.geometry.y, frame.y) || !is_same(sample.geometry.x, frame.x))
      frame.lost = "the heads come from different crops, pads, flips or sizes of it";
    if (sample.geometry.lost != nullptr) frame.lost = sample.geometry.lost;
  }
  const Tensor& first = inputs[0].tensor;
  if (inputs.size() == head_count())
    frame.enter_model(rows_of(first) * heads_[0].ratio, first.shape.back() * heads_[0].ratio);
  return frame;
}

void YoloBox::infer(Inputs inputs, Outputs outputs) const {
  Index entries = 0;
  for (std::size_t head = 0; head < head_count(); ++head) entries += entries_of(inputs, head);
  Geometry geometry = frame_of(inputs);
  if (inputs.size() > head_count()) {
    check_sizes(inputs);
    geometry = geometry.in_source();
    if (geometry.lost == nullptr) geometry.lost = inputs[head_count()].geometry.lost;
  }
  for (std::size_t port = 0; port < outputs.size(); ++port) outputs[port].geometry = geometry;
  outputs[0].geometry.box_format = BoxFormat::xyxy;
  const Tensor& first = inputs[0].tensor;
  const auto rows = [&](DType dtype, Index width) {
    return Tensor::describe(dtype,
                            first.rank() == 4 ? Dims{first.shape[0], entries, width} : Dims{entries, width});
  };
  outputs[0].tensor = rows(first.dtype == DType::f64 ? DType::f64 : DType::f32, 4);
  if (outputs.size() > 1) outputs[1].tensor = rows(first.dtype, classes_);
}

template <class T>
PooledVector<YoloHead<T>> YoloBox::heads(Context& context, Inputs inputs) const {
  using Real = RealOf<T>;
  const Real* anchors = context.stage_constants<Real>(std::get<std::vector<Real>>(anchors_));
  const Tensor none;
  const Tensor& sizes = inputs.size() > head_count() ? inputs[head_count()].tensor : none;
  PooledVector<YoloHead<T>> result;
  result.reserve(head_count());
  Index entries = 0;
  for (std::size_t i = 0; i < head_count(); ++i) {
    const Tensor& tensor = inputs[i].tensor;
    const bool is_empty = cells_of(tensor) == 0;  // a Divisor is at least 1, so such a head has no anchors
    result.push_back({.logits = tensor.as<T>(),
                      .anchors = anchors + 2 * heads_[i].first_anchor,
                      .sizes = sizes.data,
                      .images = images_of(tensor),
                      .first_entry = entries,
                      .all_entries = 0,
                      .anchor_count = is_empty ? 0 : static_cast<int>(heads_[i].anchor_count),
                      .classes = static_cast<int>(classes_),
                      .rows = static_cast<int>(rows_of(tensor)),
                      .columns = Divisor(is_empty ? 1 : tensor.shape.back()),
                      .cells = Divisor(cells_of(tensor)),
                      .ratio = static_cast<Real>(heads_[i].ratio),
                      .rule = {static_cast<Real>(rule_.threshold), static_cast<Real>(rule_.scale_x_y),
                               static_cast<Real>(rule_.iou_factor), rule_.iou_aware, rule_.clip},
                      .size_dtype = sizes.dtype,
                      .size_stride = static_cast<std::uint8_t>(sizes.rank() == 2 ? 2 : 0)});
    entries += result.back().entries();
  }
  for (YoloHead<T>& head : result) head.all_entries = entries;
  return result;
}

template PooledVector<YoloHead<Half>> YoloBox::heads(Context&, Inputs) const;
template PooledVector<YoloHead<BFloat16>> YoloBox::heads(Context&, Inputs) const;
template PooledVector<YoloHead<float>> YoloBox::heads(Context&, Inputs) const;
template PooledVector<YoloHead<double>> YoloBox::heads(Context&, Inputs) const;

void YoloBox::run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const {
  with_float_type(inputs[0][0].tensor.dtype, [&]<class T>(T) { decode<T>(*this, context, inputs, outputs); });
}

}  // namespace foveal
