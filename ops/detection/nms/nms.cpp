// nms: exact greedy non-maximum suppression.
#include "ops/detection/nms/nms.hpp"

#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/detection/class_count.hpp"
#include "ops/detection/nms/score_rows.hpp"

namespace foveal {
namespace {

constexpr const char* details = R"(Exact greedy NMS for each image and class, at any number of candidates.

A candidate is a box and a class whose score is above `score_threshold`; without `multi_label`, only each box's
best class counts. Candidates are ordered by falling score, then box index, then class. One is removed by a kept
one of its class (of any class, with `class_agnostic`) whose IoU with it is above `iou_threshold`. IoU is
inter / (a + b - inter). Boxes, scores and thresholds are rounded to f32, so it keeps what ONNX Runtime keeps. A NaN
score is no candidate, and a box without area or with a NaN removes nothing. `max_per_class` and then
`max_detections` cut what is kept.

In a `.npy` file, detections are f32 rows `image, x1, y1, x2, y2, score, class, box index`, by image and then in
the order above, with x1 <= x2 and y1 <= y2. Inputs `[B, 4]` and `[B, C]` are one image. An image has at most 2^24
boxes, 2^24 classes and 2^31 - 1 scores. On a GPU, working memory is 8 bytes a score, or a box without
`multi_label`.

Straight after `yolo_box` or `yolo_decode` it is fused with that step, and the dense scores are never written.)";

Parameter limit(const char* name, const char* help, Value fallback, std::vector<std::string> words = {}) {
  return {.name = name,
          .kind = Kind::integer,
          .help = help,
          .fallback = std::move(fallback),
          .least = 0,
          .most = highest_of<int>,
          .words = std::move(words)};
}

Schema schema() {
  return {
      .name = "nms",
      .summary = "Keeps the best of each group of overlapping boxes.",
      .details = details,
      .inputs = {{"boxes", "`[N, B, 4]`, the corners of either diagonal; any dtype"},
                 {"scores", "`[N, B, C]`, floats"}},
      .outputs = {{"detections", "a list for each image"}},
      .parameters = {{.name = "iou_threshold",
                      .kind = Kind::real,
                      .help = "a greater overlap with a kept box removes a candidate",
                      .fallback = 0.45,
                      .least = 0,
                      .most = 1},
                     {.name = "score_threshold",
                      .kind = Kind::real,
                      .help = "only greater scores are candidates",
                      .fallback = 0.25},
                     limit("max_detections", "the most that an image keeps", 300),
                     limit("max_per_class", "the most of one class that an image keeps", "none", {"none"}),
                     {.name = "class_agnostic",
                      .kind = Kind::boolean,
                      .help = "whether a box also removes those of other classes",
                      .fallback = false},
                     {.name = "multi_label",
                      .kind = Kind::boolean,
                      .help = "whether a box may be kept for several classes",
                      .fallback = true}}};
}

Index images_of(const Tensor& rows) { return rows.rank() == 3 ? rows.shape[0] : 1; }
Index entries_of(const Tensor& rows) { return rows.shape[rows.rank() - 2]; }
nms::RowStrides strides_of(const Tensor& rows) {
  return {entries_of(rows) * rows.shape.back(), rows.shape.back(), 1};
}

const bool registered = register_op<Nms>(schema());

}  // namespace

Nms::Nms(const Parameters& parameters)
    : rule_{static_cast<float>(parameters.real("iou_threshold")),
            static_cast<float>(
                std::clamp<double>(parameters.real("score_threshold"), lowest_of<float>, highest_of<float>)),
            static_cast<int>(parameters.integer("max_detections")),
            parameters["max_per_class"].is<Index>() ? static_cast<int>(parameters.integer("max_per_class"))
                                                    : nms::Rule::no_limit,
            parameters.boolean("class_agnostic"),
            parameters.boolean("multi_label")} {}

void Nms::infer(Inputs inputs, Outputs outputs) const {
  const Tensor& boxes = inputs[0].tensor;
  const Tensor& scores = inputs[1].tensor;
  const auto refuse = [&](std::string_view fault) {
    return UsageError("{}, but {} has boxes {} and scores {}", fault, inputs[0].name(), to_string(boxes),
                      to_string(scores));
  };
  if ((boxes.rank() != 2 && boxes.rank() != 3) || boxes.shape.back() != 4 || scores.rank() != boxes.rank() ||
      images_of(scores) != images_of(boxes) || entries_of(scores) != entries_of(boxes)) {
    throw refuse("it takes boxes [N, B, 4] and scores [N, B, C]");
  }
  if (!is_float(scores.dtype)) throw refuse("scores must be floats");
  const Index entries = entries_of(boxes);
  const Index classes = scores.shape.back();
  if (std::max({entries, classes, images_of(boxes)}) > most_counted_rows ||
      entries * classes > highest_of<int>) {
    throw refuse("N, B and C may be at most 2^24, and B * C less than 2^31");
  }
  require_corners(inputs[0]);
  const Index capacity = std::min<Index>(rule_.max_detections, entries * (rule_.multi_label ? classes : 1));
  if (capacity > most_counted_rows)
    throw refuse("an image can keep at most 2^24 detections; lower max_detections");
  outputs[0].tensor = describe_counted(images_of(boxes), capacity, detection_width);
  note_class_count(outputs[0].geometry, classes);
}

void Nms::run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const {
  with_float_type(inputs[1][0].tensor.dtype, [&]<class T>(T) {
    PooledVector<nms::Task<nms::ScoreRows<T>>> tasks;
    tasks.reserve(inputs[0].size());
    for (std::size_t i = 0; i < inputs[0].size(); ++i) {
      const Tensor& boxes = inputs[0][i].tensor;
      const Tensor& scores = inputs[1][i].tensor;
      const nms::ScoreRows<T> rows{{boxes.data, strides_of(boxes), boxes.dtype},
                                   scores.as<T>(),
                                   strides_of(scores),
                                   static_cast<int>(entries_of(scores)),
                                   static_cast<int>(scores.shape.back())};
      tasks.push_back(
          task(PooledVector<nms::ScoreRows<T>>{rows}, rows.classes, rows.classes, outputs[0][i].tensor));
    }
    run_tasks(context, std::move(tasks));
  });
}

}  // namespace foveal
