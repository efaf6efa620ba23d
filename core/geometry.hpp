// Where a sample's positions lie in the file that it came from.
#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "backends/portable.hpp"

namespace foveal {

/// Takes a position along one axis of the source to the sample: source * scale + offset. Positions count
/// pixel edges, so the first pixel spans [0, 1]. A flip makes the scale negative.
struct AxisMap {
  double scale = 1;
  double offset = 0;
  Index source_length = 0;  // 0 until a step changes the geometry or a model sees the image
  Index model_length = 0;   // of the image that a model saw; 0 before that

  FOVEAL_FUNCTION double to_source(double position) const { return (position - offset) / scale; }
  FOVEAL_FUNCTION double from_source(double position) const { return position * scale + offset; }
};

enum class BoxFormat : std::uint8_t { xyxy, cxcywh, ltwh };

/// Follows a sample through every step, for a reader or an op that needs to know more than Geometry keeps:
/// where a volume's voxels lie in space, say. It never changes; each step makes another.
class Track : public std::enable_shared_from_this<Track> {
 public:
  virtual ~Track() = default;

  /// Takes what Geometry::add_step does, for any axis.
  virtual std::shared_ptr<const Track> after(char letter, Index length, double scale,
                                             double offset) const = 0;
};

/// What has been done to a sample's geometry since it was read. A model's outputs, and the boxes made from
/// them, keep the geometry of the image that it saw.
struct Geometry {
  AxisMap y;
  AxisMap x;
  bool only_resized = true;      // no crop, pad or flip
  bool was_read_as_bgr = false;  // and its channels have not been reversed since
  std::uint16_t steps = 0;       // counts those recorded, so that an op which records none is noticed
  const char* lost = nullptr;    // why the maps do not hold, as a clause for a message
  std::optional<BoxFormat> box_format{};  // where the sample is known to hold boxes
  std::shared_ptr<const Track> track{};

  static constexpr const char* unrecorded = "a step changed its size without recording how";

  /// The maps are for boxes, which such a step does not move. A track still follows it.
  static constexpr const char* model_output_moved =
      "a model's output was resized, cropped, padded, flipped or pooled";

  /// Records a step that takes positions along the axis `letter`, now `length` long, to position * scale +
  /// offset.
  void add_step(char letter, Index length, double scale, double offset) {
    ++steps;
    if (track) track = track->after(letter, length, scale, offset);
    if (letter != 'H' && letter != 'W') return;
    AxisMap& map = letter == 'H' ? y : x;
    if (map.model_length != 0 && lost == nullptr) lost = model_output_moved;
    map.scale *= scale;
    map.offset = map.offset * scale + offset;
    if (map.source_length == 0) map.source_length = length;
  }

  /// Records the size of the image as a model sees it. Only the first model counts.
  void enter_model(Index height, Index width) {
    for (const auto& [map, length] : {std::pair(&y, height), std::pair(&x, width)}) {
      if (map->source_length == 0) map->source_length = length;
      if (map->model_length == 0) map->model_length = length;
    }
  }

  /// The geometry of boxes that have been taken to the source.
  Geometry in_source() const {
    return {{.source_length = y.source_length},
            {.source_length = x.source_length},
            true,
            was_read_as_bgr,
            steps,
            lost,
            box_format,
            track};
  }
};

}  // namespace foveal
