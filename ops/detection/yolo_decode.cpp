// yolo_decode: turns the one output of an exported YOLO into boxes and class scores.
#include "ops/detection/yolo_decode.hpp"

#include <cmath>

#include "backends/strided_copy.hpp"
#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/detection/class_count.hpp"

namespace foveal {
namespace {

// An end2end output names its classes and does not count them.
constexpr Index end2end_classes = 8192;

constexpr const char* details = R"(| `format` | models | input | an entry |
|---|---|---|---|
| `v5` | YOLOv5, v6, v7 | `[N, B, 5+C]` | centre, size, objectness, class probabilities |
| `v8` | YOLOv8, v9, YOLO11 | `[N, 4+C, B]` | centre, size, class scores |
| `yolox` | YOLOX | `[N, B, 5+C]` | as `v5`, but cx = (x + column) * stride and w = exp(w) * stride |
| `end2end` | YOLOv10, and exports with NMS inside | `[N, B, 6]` | corners, score, class |

With objectness, a score is objectness times the class probability, the latter kept within 0 and 1. An `end2end`
entry scores 0 for every class but its own, and for all if its own is `class_num` or more; follow it with `nms` at
`iou_threshold: 1`, which only filters and sorts. YOLOX's entries run by stride, row and column, over a grid of
`size` / stride cells, rounded down.

A segmentation model has `mask_count` more channels, which come last. Give that number even if you want no masks, or
they are taken for classes. An input without the N axis gives outputs without it.

The input is f16, bf16, f32 or f64. Boxes are f32, in the pixels of the model's input; the other outputs keep the
dtype.)";

Schema schema() {
  const auto count = [](const char* name, const char* help, double least, Value fallback = {},
                        Nesting nesting = Nesting::single) {
    return Parameter{.name = name,
                     .kind = Kind::integer,
                     .nesting = nesting,
                     .help = help,
                     .fallback = std::move(fallback),
                     .least = least,
                     .most = most_counted_rows};
  };
  return {.name = "yolo_decode",
          .summary = "Turns the output of an exported YOLO into boxes and class scores.",
          .details = details,
          .inputs = {{"predictions", "the model's output"}},
          .outputs = {{"boxes", "`[N, B, 4]`, as x1, y1, x2, y2"},
                      {"scores", "`[N, B, C]`"},
                      {.name = "coefficients", .help = "`[N, B, mask_count]`", .optional = true}},
          .parameters = {
              {.name = "format",
               .kind = Kind::word,
               .help = "the model's family",
               .required = true,
               .words = {"v5", "v8", "yolox", "end2end"}},
              count("class_num",
                    "C, to check the input against; by default what its shape gives, or 8192 for end2end", 1),
              count("mask_count", "a segmentation model's coefficients an entry, usually 32", 0, 0),
              count("size",
                    "for yolox: the model's input, [H, W]; by default what the model saw, or else a square",
                    1, {}, Nesting::list),
              count("strides", "for yolox: the pixels along one cell's side, for each level", 1,
                    Value::list({8, 16, 32}), Nesting::list)}};
}

const bool registered = register_op<YoloDecode>(schema());

}  // namespace

YoloDecode::YoloDecode(const Parameters& parameters)
    : format_(parameters.choice<Format>("format")),
      format_name_(parameters.text("format")),
      masks_(parameters.integer("mask_count")),
      strides_(parameters.integers("strides")) {
  if (parameters.has("class_num")) classes_ = parameters.integer("class_num");
  if (strides_.empty() || strides_.size() > nms::most_levels) {
    throw ParameterError("strides", "strides needs 1 to {} numbers, one a level", nms::most_levels);
  }
  if (!parameters.has("size")) return;
  const std::vector<Index> size = parameters.integers("size");
  if (size.empty() || size.size() > 2) throw ParameterError("size", "size is [H, W], or one number for both");
  if (format_ != Format::yolox) throw ParameterError("size", "size is only for format yolox");
  size_ = {size.front(), size.back()};
}

YoloDecode::Shape YoloDecode::shape_of(const Sample& input) const {
  const Tensor& tensor = input.tensor;
  const bool by_channels = format_ == Format::v8;
  const auto refuse = [&](std::string_view advice) {
    constexpr const char* forms[] = {"[N, B, 5+C{}]", "[N, 4+C{}, B]", "[N, B, 5+C{}]", "[N, B, 6{}]"};
    const std::string form = fmt::format(fmt::runtime(forms[static_cast<int>(format_)]),
                                         masks_ > 0 ? fmt::format("+{}", masks_) : "");
    return UsageError("format {} takes {}, but the output for {} is {}{}", format_name_, form, input.name(),
                      to_string(tensor), advice);
  };
  if (tensor.rank() != 2 && tensor.rank() != 3)
    throw refuse(tensor.rank() > 3 ? "; raw heads go to yolo_box" : "");
  if (!is_float(tensor.dtype)) throw refuse("; cast it to a float");
  const Index height = tensor.shape[tensor.rank() - 2];
  const Index width = tensor.shape.back();
  Shape shape{tensor.rank() == 3 ? tensor.shape[0] : 1,
              by_channels ? width : height,
              by_channels ? height : width,
              0,
              {height * width, by_channels ? 1 : width, by_channels ? width : 1}};
  shape.classes = shape.channels - first_score() - masks_;
  if (shape.classes < 1 || (format_ == Format::end2end && shape.classes != 2)) throw refuse("");
  if (std::max(shape.entries, shape.channels) > most_counted_rows)
    throw refuse("; an axis may be at most 2^24 long");
  if (format_ == Format::end2end) {
    shape.classes = classes_.value_or(end2end_classes);
  } else if (classes_ && *classes_ != shape.classes) {
    throw refuse(fmt::format(", so C is {} and not {}; check format, class_num and mask_count", shape.classes,
                             *classes_));
  } else if (!classes_ && shape.classes > 1000 && shape.entries > 4 && shape.entries < shape.classes) {
    throw refuse(fmt::format("; that looks like format {}, so if there really are {} classes, set class_num",
                             by_channels ? "v5 or yolox" : "v8", shape.classes));
  }
  return shape;
}

Index YoloDecode::cells_in(Size size) const {
  Index cells = 0;
  for (const Index stride : strides_) cells += (size.height / stride) * (size.width / stride);
  return cells;
}

YoloDecode::Size YoloDecode::grid_size(const Sample& input, Index entries) const {
  const Size seen{input.geometry.y.model_length, input.geometry.x.model_length};
  Size size = size_.value_or(seen);
  if (seen.height != 0 && (size.height != seen.height || size.width != seen.width)) {
    throw ParameterError("size", "size is {}x{}, but the model saw {} at {}x{}", size.height, size.width,
                         input.name(), seen.height, seen.width);
  }
  if (size.height == 0) {
    const Index coarsest = std::ranges::max(strides_);
    const Index side =
        coarsest * std::llround(std::sqrt(static_cast<double>(entries) /
                                          static_cast<double>(cells_in({coarsest, coarsest}))));
    size = {side, side};
  }
  if (cells_in(size) != entries) {
    throw UsageError(
        "the grids of a {}x{} input have {} cells, but the output for {} has {} entries; check size and "
        "strides",
        size.height, size.width, cells_in(size), input.name(), entries);
  }
  return size;
}

void YoloDecode::infer(Inputs inputs, Outputs outputs) const {
  const Tensor& input = inputs[0].tensor;
  const Shape shape = shape_of(inputs[0]);
  if (outputs.size() > 2 && masks_ == 0)
    throw UsageError("the coefficients need mask_count, which is usually 32");
  const std::optional<Size> size =
      format_ == Format::yolox ? std::optional(grid_size(inputs[0], shape.entries)) : std::nullopt;
  const Index widths[] = {4, shape.classes, masks_};
  for (std::size_t port = 0; port < outputs.size(); ++port) {
    const Dims dims = input.rank() == 3 ? Dims{shape.images, shape.entries, widths[port]}
                                        : Dims{shape.entries, widths[port]};
    outputs[port].tensor = Tensor::describe(port == 0 ? DType::f32 : input.dtype, dims);
    if (size) outputs[port].geometry.enter_model(size->height, size->width);
  }
  outputs[0].geometry.box_format = BoxFormat::xyxy;
  if (format_ == Format::end2end && !classes_) note_class_count(outputs[0].geometry, 0);
}

template <class T>
nms::ScoreRows<T> YoloDecode::rows(const Sample& input) const {
  const Shape shape = shape_of(input);
  const Tensor& tensor = input.tensor;
  nms::BoxRows boxes{tensor.data, shape.strides, tensor.dtype, format_ != Format::end2end};
  if (format_ == Format::yolox) {
    const Size size = grid_size(input, shape.entries);
    boxes.on_grid = true;
    for (std::size_t level = 0; level < strides_.size(); ++level) {
      const Index stride = strides_[level];
      boxes.levels[level] = {static_cast<int>((size.height / stride) * (size.width / stride)),
                             Divisor(size.width / stride), static_cast<float>(stride)};
    }
  }
  constexpr nms::Scoring scorings[] = {nms::Scoring::objectness, nms::Scoring::plain,
                                       nms::Scoring::objectness, nms::Scoring::labelled};
  return {boxes,
          tensor.as<T>() + (tensor.size() == 0 ? 0 : first_score() * shape.strides.channel),
          shape.strides,
          static_cast<int>(shape.entries),
          static_cast<int>(shape.classes),
          scorings[static_cast<int>(format_)]};
}

template nms::ScoreRows<Half> YoloDecode::rows(const Sample&) const;
template nms::ScoreRows<BFloat16> YoloDecode::rows(const Sample&) const;
template nms::ScoreRows<float> YoloDecode::rows(const Sample&) const;
template nms::ScoreRows<double> YoloDecode::rows(const Sample&) const;

void YoloDecode::run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const {
  with_float_type(inputs[0][0].tensor.dtype, [&]<class T>(T) {
    PooledVector<DecodeTask<T>> tasks;
    PooledVector<StridedCopy> copies;
    for (std::size_t i = 0; i < inputs[0].size(); ++i) {
      const Sample& input = inputs[0][i];
      const Shape shape = shape_of(input);
      if (input.tensor.size() == 0) continue;
      const auto copy_channels = [&](Index first, const Tensor& to) {
        copies.push_back({to.data,
                          input.tensor.as<T>() + first * shape.strides.channel,
                          {shape.images, shape.entries, to.shape.back()},
                          {shape.strides.image, shape.strides.entry, shape.strides.channel}});
      };
      const bool computes_scores = outputs.size() > 1 && (format_ != Format::v8 || !context.is_gpu());
      tasks.push_back({rows<T>(input), shape.images, outputs[0][i].tensor.as<float>(),
                       computes_scores ? outputs[1][i].tensor.as<T>() : nullptr});
      if (outputs.size() > 1 && !computes_scores) copy_channels(first_score(), outputs[1][i].tensor);
      if (outputs.size() > 2) copy_channels(shape.channels - masks_, outputs[2][i].tensor);
    }
    context.is_gpu() ? decode_rows_on_gpu<T>(context, tasks) : decode_rows_on_host<T>(context, tasks);
    copy_strided(context, "foveal::yolo_decode", sizeof(T), copies);
  });
}

}  // namespace foveal
