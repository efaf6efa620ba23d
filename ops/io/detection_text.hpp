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

  /// `masks` may be null. Throws std::runtime_error for a class that has no name or id.
  std::string entry(const Sample& detections, const Sample* masks) const;

  std::string skipped_entry(const Source& source, std::string_view reason) const;

 private:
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
