// What a volume carries from its file through every step: its place in space, and its label map.
#pragma once

#include <optional>

#include "core/batch.hpp"
#include "ops/volume/placement.hpp"

namespace foveal {

/// The present size of a voxel along D, H and W, in the file's unit. Nothing if the sample is no volume, its
/// file stated none, or a step has lost it. D has 0 if the file stated only H and W.
std::optional<std::array<double, 3>> spacing_of(const Geometry& geometry);

/// Whether the sample's values are labels, which may be moved but never blended or scaled.
bool is_label_map(const Geometry& geometry);

/// For a step that blends or changes values. Throws UsageError if the sample is a label map.
void require_intensities(const Sample& sample);

/// For a cast. Throws UsageError if the sample is a label map with a label that `dtype` would change.
void require_labels_fit(const Geometry& geometry, DType dtype);

/// For a pad. Throws UsageError if the sample is a label map whose `dtype` cannot hold `label`.
void add_label(Geometry& geometry, DType dtype, double label);

/// The least and the greatest of a map's labels and 0.
struct LabelRange {
  double least = 0;
  double most = 0;

  /// `map` is dense, in host memory.
  static LabelRange of(const Tensor& map);
};

class VolumeTrack : public Track {
 public:
  /// What was read.
  struct Origin {
    Placement placement;
    std::array<Index, 3> lengths;  // D, H, W
    std::optional<Tensor> map{};   // DHW or CDHW, in host memory
    LabelRange labels{};
  };

  explicit VolumeTrack(std::shared_ptr<const Origin> origin)
      : origin_(std::move(origin)), labels_(origin_->labels) {}

  /// Null if the sample did not come from a volume file.
  static const VolumeTrack* of(const Geometry& geometry);

  /// Why the steps do not tell where the sample's voxels lie, as a clause for a message; null if they do.
  static const char* why_lost(const Sample& sample);

  /// The sample's track. Throws UsageError if it has none, or is lost.
  static const VolumeTrack& require(const Sample& sample);

  /// A scale that is NaN stands for a step that cannot be followed.
  std::shared_ptr<const Track> after(char letter, Index length, double scale, double offset) const override;

  /// Records that each axis takes the place of another: the new `axis` is the old `from[axis]`.
  static void exchange_axes(Geometry& geometry, const std::array<int, 3>& from);

  /// The same, for the label map on the sample's grid, which may have `fill` besides its own labels.
  std::shared_ptr<const Track> as_label_map(double fill = 0) const;
  const LabelRange& labels() const { return labels_; }
  bool is_label_map() const { return is_label_map_; }

  const Origin& origin() const { return *origin_; }

  /// Of the sample as it is now.
  Placement placement() const;

  /// The axis of the file that a present axis runs along.
  int source_axis(int axis) const { return source_axes_[axis]; }

  /// For each index along a present axis, which is as long as `indices`: the index of the file's nearest
  /// voxel, or -1 in a pad.
  void find_source_indices(int axis, std::span<Index> indices) const;

 private:
  struct Step {
    int source_axis;
    Index length;  // before it
    double scale;
    double offset;
  };

  std::shared_ptr<VolumeTrack> copy() const;
  Affine moved(const Affine& affine) const;

  std::shared_ptr<const Origin> origin_;
  LabelRange labels_;
  std::array<int, 3> source_axes_{0, 1, 2};
  PooledVector<Step> steps_;
  bool is_label_map_ = false;
  bool is_broken_ = false;
};

}  // namespace foveal
