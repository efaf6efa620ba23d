// Takes the masks of instance_masks to the source image, as COCO's run lengths.
#pragma once

#include "ops/detection/detections.hpp"

namespace foveal {

/// Throws UsageError unless `masks` has one for each row of `detections`, and a known place in the source.
void require_masks(const Sample& masks, const Sample& detections);

/// The first image's mask number `row`, cropped to `box`, which is in the source's pixels: the lengths of the
/// runs outside and inside it in turn, down the source's columns. It never holds the pixels themselves.
std::vector<Index> run_lengths(const Sample& masks, Index row, const Detection& box);

/// The `counts` of a compressed COCO mask.
std::string coco_counts(std::span<const Index> runs);

}  // namespace foveal
