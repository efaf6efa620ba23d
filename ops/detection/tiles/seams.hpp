// Finds which detections of neighbouring tiles are one object, and gives each object once.
#pragma once

#include <array>
#include <vector>

#include "core/tiling.hpp"

namespace foveal {

struct Interval {
  double low;
  double high;

  double length() const { return high - low; }
};

/// A detection in one tile.
struct Sighting {
  std::array<Interval, 2> box;  // along y and x, in the pixels of the image that was cut
  float score;
  float label;
  Index tile;
  Index row = 0;  // among all sightings; set by merge_across_seams
};

struct SeamRule {
  double iou_threshold;
  double margin;  // as a share of a tile's side
  bool class_agnostic;
};

/// `sightings` are in the order of their tiles. The objects are by falling score, and then in that order.
std::vector<Sighting> merge_across_seams(std::vector<Sighting> sightings, const TileGrid& grid,
                                         const SeamRule& rule);

}  // namespace foveal
