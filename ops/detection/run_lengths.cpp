#include "ops/detection/run_lengths.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"

namespace foveal {
namespace {

// Neighbouring source pixels that lie between the same two cells of the mask.
struct Stretch {
  Index begin, end;
  Index cell, next_cell;
};

// The pixels along one axis that the box covers and the model saw.
struct Taps {
  std::vector<Stretch> stretches;
  std::vector<float> shares;  // of the next cell, for each pixel

  float blend(Index pixel, float value, float next_value) const {
    const float share = shares[pixel - stretches.front().begin];
    return value * (1 - share) + next_value * share;
  }
};

Taps taps_of(const AxisMap& map, Index cells, float low, float high) {
  Taps taps;
  if (!(low < high) || cells == 0) return taps;
  const auto length = static_cast<double>(map.source_length);
  const auto count = static_cast<double>(cells);
  const auto in_cells = [&](double position) {
    return map.from_source(position) * count / static_cast<double>(map.model_length);
  };
  // Cells that hold only padding take no part. The slack absorbs the rounding of the map.
  constexpr double slack = 1e-6;
  const double first_cell =
      std::clamp(std::floor(std::min(in_cells(0), in_cells(length)) + slack), 0.0, count - 1);
  const double last_cell =
      std::clamp(std::ceil(std::max(in_cells(0), in_cells(length)) - slack) - 1, first_cell, count - 1);
  const auto pixel_from = [&](double edge) {
    return static_cast<Index>(std::ceil(std::clamp(edge, 0.0, length)));
  };
  for (Index pixel = pixel_from(low); pixel < pixel_from(high); ++pixel) {
    const double centre = in_cells(static_cast<double>(pixel) + 0.5);
    if (centre < 0 || centre > count) continue;
    const double position = std::clamp(centre - 0.5, first_cell, last_cell);
    const auto cell = static_cast<Index>(position);
    if (taps.stretches.empty() || taps.stretches.back().cell != cell) {
      taps.stretches.push_back({pixel, pixel, cell, std::min(cell + 1, static_cast<Index>(last_cell))});
    }
    ++taps.stretches.back().end;
    taps.shares.push_back(static_cast<float>(position - static_cast<double>(cell)));
  }
  return taps;
}

class Runs {
 public:
  /// Pixels come in rising order.
  void include(Index begin, Index end) {
    if (begin > end_ || lengths_.empty()) lengths_.insert(lengths_.end(), {begin - end_, 0});
    lengths_.back() += end - begin;
    end_ = end;
  }

  std::vector<Index> finish(Index pixels) {
    if (pixels > end_) lengths_.push_back(pixels - end_);
    return std::move(lengths_);
  }

 private:
  std::vector<Index> lengths_;
  Index end_ = 0;
};

}  // namespace

void require_masks(const Sample& masks, const Sample& detections) {
  const Tensor& tensor = masks.tensor;
  const Dims& rows = detections.tensor.shape;
  if (tensor.dtype != DType::f32 || tensor.rank() != 4 || tensor.shape[0] != rows[0] ||
      tensor.shape[1] != rows[1] - 1) {
    throw UsageError("masks must be what instance_masks gives for the same detections, but {} has {}",
                     masks.name(), to_string(tensor));
  }
  require_known_frame(masks);
  if (masks.geometry.y.model_length == 0 || masks.geometry.x.model_length == 0) {
    throw UsageError("the masks of {} cannot be placed in the source image, because no model step saw it",
                     masks.name());
  }
}

std::vector<Index> run_lengths(const Sample& masks, Index row, const Detection& box) {
  const Index width = masks.tensor.shape[3];
  const Index source_height = masks.geometry.y.source_length;
  const float* logits = masks.tensor.as<float>() + row * masks.tensor.strides[1];
  const Taps down = taps_of(masks.geometry.y, masks.tensor.shape[2], box.y1, box.y2);
  const Taps across = taps_of(masks.geometry.x, width, box.x1, box.x2);
  Runs runs;
  for (const Stretch& columns : across.stretches) {
    for (Index x = columns.begin; x < columns.end; ++x) {
      const Index start = x * source_height;
      const auto logit_in = [&](Index cell) {
        return across.blend(x, logits[cell * width + columns.cell], logits[cell * width + columns.next_cell]);
      };
      for (const Stretch& rows : down.stretches) {
        const float value = logit_in(rows.cell);
        const float next_value = logit_in(rows.next_cell);
        if (value > 0 && next_value > 0) {
          runs.include(start + rows.begin, start + rows.end);
        } else if (value > 0 || next_value > 0) {
          for (Index y = rows.begin; y < rows.end; ++y) {
            if (down.blend(y, value, next_value) > 0) runs.include(start + y, start + y + 1);
          }
        }
      }
    }
  }
  return runs.finish(source_height * masks.geometry.x.source_length);
}

// From the fourth on, a run is stored as its difference from the last of its kind. A number is two's
// complement in groups of five bits, lowest first; a sixth bit says that another group follows.
std::string coco_counts(std::span<const Index> runs) {
  std::string text;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    Index number = runs[i] - (i > 2 ? runs[i - 2] : 0);
    for (; number < -16 || number > 15; number >>= 5) text += static_cast<char>('0' + 32 + (number & 31));
    text += static_cast<char>('0' + (number & 31));
  }
  return text;
}

}  // namespace foveal
