#include "ops/volume/track.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/error.hpp"

namespace foveal {
namespace {

constexpr char axes_exchanged[] = "reorient exchanged the volume's axes";

// Of the reasons why Geometry's own maps of H and W do not hold, those that leave a track whole.
bool can_follow(std::string_view lost) {
  return lost == axes_exchanged || lost == Geometry::model_output_moved;
}

// The voxel that holds a position, the later one at a tie. The slack makes up for the position's rounding.
double voxel_at(double position) { return std::floor(position + 1e-14 * (std::abs(position) + 1e3)); }

}  // namespace

std::optional<std::array<double, 3>> spacing_of(const Geometry& geometry) {
  const VolumeTrack* track = VolumeTrack::of(geometry);
  if (track == nullptr) return {};
  const Placement placement = track->placement();
  if (placement.known == Placement::Known::nothing) return {};
  return placement.stated_spacing();
}

bool is_label_map(const Geometry& geometry) {
  const VolumeTrack* track = VolumeTrack::of(geometry);
  return track != nullptr && track->is_label_map();
}

void require_intensities(const Sample& sample) {
  if (!is_label_map(sample.geometry)) return;
  throw UsageError(
      "its input is a label map, whose values must stay as they are; give this step the scan (see `in`), and "
      "take `labels` of the result");
}

void require_labels_fit(const Geometry& geometry, DType dtype) {
  if (!is_label_map(geometry) || dtype == DType::f64) return;
  const LabelRange& labels = VolumeTrack::of(geometry)->labels();
  // Beyond this, a float has gaps between the whole numbers.
  const double gapless = dtype == DType::bf16 ? 0x1p8 : (dtype == DType::f16 ? 0x1p11 : 0x1p24);
  for (const double label : {std::rint(labels.least), std::rint(labels.most)}) {
    if (is_float(dtype) ? std::abs(label) <= gapless : round_to(dtype, label) == label) continue;
    throw UsageError(
        "its input is a label map with labels as far as {}, which {} cannot all hold; take a wider dtype",
        label, name_of(dtype));
  }
}

void add_label(Geometry& geometry, DType dtype, double label) {
  if (!is_label_map(geometry)) return;
  if (round_to(dtype, label) != label)
    throw UsageError("fill is {}, which a label map of {} cannot hold", label, name_of(dtype));
  geometry.track = VolumeTrack::of(geometry)->as_label_map(label);
}

LabelRange LabelRange::of(const Tensor& map) {
  return with_type(map.dtype, [&]<class T>(T) {
    using Label = std::conditional_t<std::is_integral_v<T>, T, double>;
    Label least = 0;
    Label most = 0;
    for (const T value : std::span(map.as<T>(), map.size())) {
      Label label{};
      if constexpr (std::is_integral_v<T>) {
        label = value;
      } else {
        label = widen<RealOf<T>>(value);
      }
      least = std::min(least, label);
      most = std::max(most, label);
    }
    return LabelRange{static_cast<double>(least), static_cast<double>(most)};
  });
}

const VolumeTrack* VolumeTrack::of(const Geometry& geometry) {
  return dynamic_cast<const VolumeTrack*>(geometry.track.get());
}

const char* VolumeTrack::why_lost(const Sample& sample) {
  const VolumeTrack* track = of(sample.geometry);
  if (track == nullptr) return "it does not come from read_volumes";
  if (const char* lost = sample.geometry.lost; lost != nullptr && !can_follow(lost)) return lost;
  if (track->is_broken_) return Geometry::unrecorded;
  for (int axis = 0; axis < 3; ++axis) {
    if (!sample.tensor.layout.has(volume_axes[axis])) return "its layout lacks D, H or W";
    const int source = track->source_axis(axis);
    const auto first = std::ranges::find(track->steps_, source, &Step::source_axis);
    const Index length =
        first == track->steps_.end() ? sample.tensor.extent(volume_axes[axis]) : first->length;
    if (length != track->origin().lengths[source]) return Geometry::unrecorded;
  }
  return nullptr;
}

const VolumeTrack& VolumeTrack::require(const Sample& sample) {
  if (const char* why = why_lost(sample))
    throw UsageError("it needs to know where the voxels of {} lie, but {}", sample.name(), why);
  return *of(sample.geometry);
}

std::shared_ptr<VolumeTrack> VolumeTrack::copy() const {
  return std::allocate_shared<VolumeTrack>(Recycling<VolumeTrack>(), *this);
}

std::shared_ptr<const Track> VolumeTrack::after(char letter, Index length, double scale,
                                                double offset) const {
  const std::size_t axis = volume_axes.find(letter);
  if (axis == std::string_view::npos) return shared_from_this();
  const auto next = copy();
  if (std::isnormal(scale)) {
    next->steps_.push_back({source_axes_[axis], length, scale, offset});
  } else {
    next->is_broken_ = true;
  }
  return next;
}

void VolumeTrack::exchange_axes(Geometry& geometry, const std::array<int, 3>& from) {
  if (std::ranges::is_sorted(from)) return;
  const VolumeTrack& track = *of(geometry);
  const auto next = track.copy();
  for (int axis = 0; axis < 3; ++axis) next->source_axes_[axis] = track.source_axes_[from[axis]];
  geometry.track = next;
  if (geometry.lost == nullptr) geometry.lost = axes_exchanged;
}

std::shared_ptr<const Track> VolumeTrack::as_label_map(double fill) const {
  const auto next = copy();
  next->is_label_map_ = true;
  next->labels_ = {std::min(labels_.least, fill), std::max(labels_.most, fill)};
  return next;
}

Affine VolumeTrack::moved(const Affine& affine) const {
  Affine result = affine;
  for (int axis = 0; axis < 3; ++axis) {
    AxisMap map;
    for (const Step& step : steps_) {
      if (step.source_axis == source_axes_[axis])
        map = {map.scale * step.scale, map.offset * step.scale + step.offset};
    }
    // Steps count edges, and an affine counts centres.
    const double first = map.to_source(0.5) - 0.5;
    for (int row = 0; row < 3; ++row) {
      const double direction = affine[row][column_of(source_axes_[axis])];
      result[row][column_of(axis)] = direction / map.scale + 0;  // adding zero turns -0 into 0
      result[row][3] += direction * first;
    }
  }
  return result;
}

Placement VolumeTrack::placement() const {
  if (is_broken_) return {};
  Placement placement = origin_->placement;
  placement.affine = moved(placement.affine);
  placement.qform = moved(placement.qform);
  return placement;
}

void VolumeTrack::find_source_indices(int axis, std::span<Index> indices) const {
  PooledVector<Step> own;
  std::ranges::copy_if(steps_, std::back_inserter(own),
                       [&](const Step& step) { return step.source_axis == source_axes_[axis]; });
  const auto resamples = [](const Step& step) {
    return std::abs(step.scale) != 1 || step.offset != std::floor(step.offset);
  };
  // Rounding at each resampling would let the map drift off its scan.
  const Step* const rounding = std::to_address(std::ranges::find_if(own, resamples));
  const auto source_index = [&](double position) -> Index {
    for (const Step& step : own | std::views::reverse) {
      const auto length = static_cast<double>(step.length);
      position = (position - step.offset) / step.scale;
      if (!resamples(step) && (voxel_at(position) < 0 || voxel_at(position) >= length)) return -1;
      position = std::clamp(&step == rounding ? voxel_at(position) + 0.5 : position, 0.5, length - 0.5);
    }
    return static_cast<Index>(position);
  };
  for (Index i = 0; i < std::ssize(indices); ++i) indices[i] = source_index(static_cast<double>(i) + 0.5);
}

}  // namespace foveal
