#include "ops/io/detection_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/error.hpp"
#include "ops/detection/class_count.hpp"
#include "ops/detection/class_names.hpp"
#include "ops/detection/run_lengths.hpp"
#include "ops/io/output_folder.hpp"
#include "ops/io/quoting.hpp"

namespace foveal {
namespace {

using Box = std::array<float, 4>;

Index class_of(const Detection& detection) { return narrow<Index>(detection.label); }

// The shortest text that reads back as the same f32.
std::string number(float value, const char* if_not_finite) {
  return std::isfinite(value) ? fmt::to_string(value) : if_not_finite;
}

std::string corners(const Detection& box, const char* if_not_finite) {
  return fmt::format("{},{},{},{}", number(box.x1, if_not_finite), number(box.y1, if_not_finite),
                     number(box.x2, if_not_finite), number(box.y2, if_not_finite));
}

// The readers of COCO and YOLO files take only numbers. An empty box matches nothing, so a detection that has
// no place still counts as a false one.
Box finite(const Box& box) {
  return std::ranges::all_of(box, [](float value) { return std::isfinite(value); }) ? box : Box{};
}

float finite(float score) {
  return std::isnan(score) ? 0 : std::clamp(score, lowest_of<float>, highest_of<float>);
}

std::string segmentation(const Sample* masks, Index row, const Detection& box) {
  if (masks == nullptr) return {};
  return fmt::format(R"(,"segmentation":{{"size":[{},{}],"counts":{}}})", masks->geometry.y.source_length,
                     masks->geometry.x.source_length,
                     json_string(coco_counts(run_lengths(*masks, row, box))));
}

// The centre and size of the part within the image, as shares of its length.
std::pair<float, float> yolo_span(double low, double high, Index source_length) {
  const auto length = static_cast<double>(source_length);
  low = std::clamp(low / length, 0.0, 1.0);
  high = std::clamp(high / length, 0.0, 1.0);
  return {static_cast<float>((low + high) / 2), static_cast<float>(high - low)};
}

// None where the class is its own id.
std::vector<Index> category_ids_of(const Value::List& given) {
  if (given.empty()) throw ParameterError("category_ids", "category_ids holds no ids");
  std::vector<Index> ids;
  for (const Value& id : given) {
    if (id.is<Index>()) {
      ids.push_back(id.as<Index>());
    } else if (given.size() > 1) {
      throw ParameterError("category_ids", "category_ids is one word, or else all numbers");
    } else if (id.as<std::string>() == "coco") {
      constexpr std::array never_annotated{12, 26, 29, 30, 45, 66, 68, 69, 71, 83};
      for (int category = 1; category <= 90; ++category) {
        if (!std::ranges::contains(never_annotated, category)) ids.push_back(category);
      }
    }
  }
  return ids;
}

}  // namespace

DetectionText::DetectionText(const Parameters& parameters)
    : format_(parameters.choice<DetectionFormat>("format")),
      id_is_path_(parameters.text("image_id") == "path"),
      yolo_scores_(parameters.boolean("yolo_scores")),
      category_ids_(category_ids_of(parameters.list("category_ids"))),
      quoted_names_(class_names_of(parameters)) {
  if (!category_ids_.empty() && !quoted_names_.empty() && category_ids_.size() != quoted_names_.size()) {
    throw ParameterError("category_ids",
                         "there are {} category_ids and {} class_names, but both have one entry a class",
                         category_ids_.size(), quoted_names_.size());
  }
  for (std::string& name : quoted_names_)
    name = format_ == DetectionFormat::csv ? csv_cell(name) : json_string(name);
}

std::string DetectionText::coco_id(const Source& source) const {
  if (id_is_path_) return json_string(source.name);
  const std::string stem = std::filesystem::path(source.name).stem();
  if (stem.empty() || stem.find_first_not_of("0123456789") != std::string::npos) return json_string(stem);
  return stem.substr(std::min(stem.find_first_not_of('0'), stem.size() - 1));
}

CommonFile DetectionText::common_file(const std::filesystem::path& path) const {
  if (format_ == DetectionFormat::coco) return {path, "[", ",", "\n]\n"};
  if (format_ != DetectionFormat::csv) return {path};
  return {path, fmt::format("path,x1,y1,x2,y2,score,class{}{}\n", category_ids_.empty() ? "" : ",category_id",
                            quoted_names_.empty() ? "" : ",name")};
}

void DetectionText::check_classes(const Sample& detections) const {
  const Index classes = class_count_of(detections.geometry);
  if (classes > 0 && std::ssize(quoted_names_) > classes) {
    throw UsageError(
        "the model has {} classes, but class_names has {}; they are another model's, or start with a "
        "background",
        classes, quoted_names_.size());
  }
  if (listed_classes() == 0 || listed_classes() >= classes) return;
  throw UsageError("the model has {} classes, but {} covers only {}; give it an entry for each", classes,
                   list_name(), listed_classes());
}

std::string DetectionText::entry(const Sample& detections, const Sample* masks) const {
  switch (format_) {
    case DetectionFormat::coco: return coco(detections, masks);
    case DetectionFormat::yolo: return yolo(detections);
    case DetectionFormat::csv: return csv(detections);
    default: return jsonl(detections, masks);
  }
}

std::string DetectionText::skipped_entry(const Source& source, std::string_view reason) const {
  if (format_ != DetectionFormat::jsonl) return {};
  return fmt::format(R"({{"path":{},"error":{},"detections":[]}})", json_string(source.name),
                     json_string(reason)) +
         '\n';
}

std::vector<Detection> DetectionText::restored(const Sample& detections) const {
  const Index known = listed_classes();
  std::vector<Detection> result;
  for (const Detection& detection : detections_of(detections.tensor, 0)) {
    if (const Index label = class_of(detection); known > 0 && (label < 0 || label >= known)) {
      throw std::runtime_error(
          fmt::format("write_detections: {} has a detection of class {}, but {} covers only classes 0 to {}",
                      detections.name(), label, list_name(), known - 1));
    }
    result.push_back(in_source(detection, detections.geometry.y, detections.geometry.x));
  }
  return result;
}

std::string DetectionText::coco(const Sample& detections, const Sample* masks) const {
  const std::string id = coco_id(source_of(detections));
  std::string text;
  for (Index row = 0; const Detection& box : restored(detections)) {
    const Index label = class_of(box);
    text += row == 0 ? "\n" : ",\n";
    text += fmt::format(R"({{"image_id":{},"category_id":{},"bbox":[{}],"score":{})", id,
                        category_ids_.empty() ? label : category_ids_[label],
                        fmt::join(finite({box.x1, box.y1, box.x2 - box.x1, box.y2 - box.y1}), ","),
                        finite(box.score));
    if (!quoted_names_.empty()) text += R"(,"category_name":)" + quoted_names_[label];
    text += segmentation(masks, row++, box) + '}';
  }
  return text;
}

std::string DetectionText::yolo(const Sample& detections) const {
  std::string text;
  for (const Detection& detection : restored(detections)) {
    const Box box = finite({detection.x1, detection.y1, detection.x2, detection.y2});
    const auto [x, width] = yolo_span(box[0], box[2], detections.geometry.x.source_length);
    const auto [y, height] = yolo_span(box[1], box[3], detections.geometry.y.source_length);
    text += fmt::format("{} {} {} {} {}", class_of(detection), x, y, width, height);
    text += yolo_scores_ ? fmt::format(" {}\n", finite(detection.score)) : "\n";
  }
  return text;
}

std::string DetectionText::csv(const Sample& detections) const {
  const std::string path = csv_cell(source_of(detections).name);
  std::string text;
  for (const Detection& box : restored(detections)) {
    const Index label = class_of(box);
    text += fmt::format("{},{},{},{}", path, corners(box, ""), number(box.score, ""), label);
    if (!category_ids_.empty()) text += fmt::format(",{}", category_ids_[label]);
    if (!quoted_names_.empty()) text += ',' + quoted_names_[label];
    text += '\n';
  }
  return text;
}

std::string DetectionText::jsonl(const Sample& detections, const Sample* masks) const {
  const Geometry& geometry = detections.geometry;
  std::string text = R"({"path":)" + json_string(source_of(detections).name);
  if (geometry.y.source_length > 0 && geometry.x.source_length > 0) {
    text += fmt::format(R"(,"height":{},"width":{})", geometry.y.source_length, geometry.x.source_length);
  }
  text += fmt::format(R"(,"cut":{},"detections":[)", images_cut(detections.tensor) > 0);
  for (Index row = 0; const Detection& box : restored(detections)) {
    const Index label = class_of(box);
    text += fmt::format(R"({}{{"box":[{}],"score":{},"class":{})", row == 0 ? "" : ",", corners(box, "null"),
                        number(box.score, "null"), label);
    if (!category_ids_.empty()) text += fmt::format(R"(,"category_id":{})", category_ids_[label]);
    if (!quoted_names_.empty()) text += R"(,"name":)" + quoted_names_[label];
    text += segmentation(masks, row++, box) + '}';
  }
  return text + "]}\n";
}

}  // namespace foveal
