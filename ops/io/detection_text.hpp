// One input's detections as the text of each format, in the source's pixels.
#pragma once

#include "core/op.hpp"
#include "ops/detection/detections.hpp"

namespace foveal {

enum class DetectionFormat : std::uint8_t { coco, yolo, csv, jsonl };

class DetectionText {
 public:
  /// Takes write_detections's parameters. Throws ParameterError.
  explicit DetectionText(const Parameters& parameters);

  DetectionFormat format() const { return format_; }

  /// As JSON.
  std::string coco_id(const Source& source) const;

  CommonFile common_file(const std::filesystem::path& path) const;

  /// Throws UsageError if the model is known to have a class without a name or id, or fewer classes than
  /// names. It sees no data.
  void check_classes(const Sample& detections) const;

  /// `masks` may be null. Throws std::runtime_error for a class that has no name or id.
  std::string entry(const Sample& detections, const Sample* masks) const;

  std::string skipped_entry(const Source& source, std::string_view reason) const;

 private:
  Index listed_classes() const { return std::max(std::ssize(category_ids_), std::ssize(quoted_names_)); }
  const char* list_name() const { return quoted_names_.empty() ? "category_ids" : "class_names"; }
  std::vector<Detection> restored(const Sample& detections) const;
  std::string coco(const Sample& detections, const Sample* masks) const;
  std::string yolo(const Sample& detections) const;
  std::string csv(const Sample& detections) const;
  std::string jsonl(const Sample& detections, const Sample* masks) const;

  DetectionFormat format_;
  bool id_is_path_;
  bool yolo_scores_;
  std::vector<Index> category_ids_;
  std::vector<std::string> quoted_names_;  // as the format spells them
};

}  // namespace foveal
