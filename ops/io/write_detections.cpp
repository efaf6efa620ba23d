// write_detections: COCO results, YOLO labels, CSV or JSON Lines.
#include <unordered_map>

#include "core/atomic_file.hpp"
#include "core/error.hpp"
#include "core/registry.hpp"
#include "core/sources.hpp"
#include "ops/detection/class_names.hpp"
#include "ops/detection/run_lengths.hpp"
#include "ops/io/detection_text.hpp"
#include "ops/io/output_folder.hpp"

namespace foveal {
namespace {

namespace fs = std::filesystem;

constexpr const char* details = R"(| `format` | `path` | holds |
|---|---|---|
| `coco` | a file | a JSON list of results, as pycocotools loads it |
| `yolo` | a folder | a `.txt` file an input: class, centre and size as shares of the image, and score |
| `csv` | a file | a row a detection: the input's relative path, corners, score and class |
| `jsonl` | a file | a line an input, empty and failed ones too |

Boxes and masks are always in the pixels of the source image, upright unless `exif` was false, and inputs in the order of their names.
[results.md](results.md) shows each format.)";

Schema schema() {
  return {
      .name = "write_detections",
      .summary = "Writes detections as COCO results, YOLO labels, CSV or JSON Lines.",
      .details = details,
      .inputs = {{"detections", "from `nms`, of one image an input"},
                 {.name = "masks", .help = "from `instance_masks`; for coco and jsonl", .optional = true}},
      .parameters = {
          {.name = "path",
           .kind = Kind::text,
           .help = "the file to write, or for yolo the folder",
           .required = true},
          {.name = "format",
           .kind = Kind::word,
           .help = "what to write",
           .required = true,
           .words = {"coco", "yolo", "csv", "jsonl"},
           .refusals = {{"json", "write coco for one list of results, or jsonl for a line an input"}}},
          {.name = "category_ids",
           .kind = Kind::integer,
           .nesting = Nesting::list,
           .help = "an id for each class from 0 on; `coco` for those of COCO's 80, or `class` for the class "
                   "itself",
           .fallback = "class",
           .words = {"class", "coco"}},
          class_names_parameter(),
          {.name = "image_id",
           .kind = Kind::word,
           .help = "for coco: the file's stem, as an integer where it is one, or its relative path",
           .fallback = "stem",
           .words = {"stem", "path"}},
          {.name = "yolo_scores",
           .kind = Kind::boolean,
           .help = "for yolo: end each line with the score; labels for training have none",
           .fallback = true}}};
}

class WriteDetections : public Writer {
 public:
  explicit WriteDetections(const Parameters& parameters) : text_(parameters) {
    if (text_.format() == DetectionFormat::yolo) {
      folder_.emplace(parameters);
    } else {
      path_ = common_file_path(parameters);
    }
  }

  std::optional<fs::path> destination(const Source& source) const override {
    return folder_ ? std::optional(folder_->file_for(source, ".txt")) : std::nullopt;
  }

  std::optional<CommonFile> common_file() const override {
    return folder_ ? std::nullopt : std::optional(text_.common_file(path_));
  }

  void check_sources(const Sources& sources) const override {
    if (text_.format() != DetectionFormat::coco) return;
    const TextHashes ids([&](auto add) {
      for (const Source& source : sources) add(text_.coco_id(source));
    });
    if (!ids.has_repeats()) return;
    std::unordered_map<std::string, std::string> owners;
    for (const Source& source : sources) {
      if (ids.count(text_.coco_id(source)) < 2) continue;
      const auto [owner, is_new] = owners.try_emplace(text_.coco_id(source), source.name);
      if (is_new) continue;
      throw UsageError(
          "{} and {} would both have the image_id {}; set `image_id: path`, or rename one of them",
          owner->second, source.name, owner->first);
    }
  }

  void check(Inputs inputs) const override {
    const Sample& detections = inputs[0];
    require_detections(detections);
    require_known_frame(detections);
    text_.check_classes(detections);
    if (const Index images = detections.tensor.shape[0]; images != 1) {
      throw UsageError("it takes one image an input, but {} has {}; write_npy takes any number",
                       detections.name(), images);
    }
    if (folder_ && (detections.geometry.y.source_length == 0 || detections.geometry.x.source_length == 0)) {
      throw UsageError(
          "yolo needs the size of the source image, which {} does not record; choose another format",
          detections.name());
    }
    if (inputs.size() == 1) return;
    if (folder_ || text_.format() == DetectionFormat::csv)
      throw UsageError("only coco and jsonl can hold masks");
    require_masks(inputs[1], detections);
  }

  std::string write(Inputs inputs) const override {
    const Source& source = source_of(inputs[0]);
    std::string entry = text_.entry(inputs[0], inputs.size() > 1 ? &inputs[1] : nullptr);
    if (!folder_) return entry;
    write_file_atomically(folder_->file_for(source, ".txt"), {entry});
    return {};
  }

  std::string skipped_entry(const Source& source, std::string_view reason) const override {
    return text_.skipped_entry(source, reason);
  }

 private:
  DetectionText text_;
  std::optional<OutputFolder> folder_;  // for yolo; the others have a path
  fs::path path_;
};

const bool registered = register_op<WriteDetections>(schema());

}  // namespace
}  // namespace foveal
