#include "core/pipeline/coarse.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"

namespace foveal {
namespace {

// A sample keeps it for as long as it is only flipped. Margins and windows count pixels, and so would mean
// something else in a coarse image.
class OnlyFlipped : public Track {
 public:
  std::shared_ptr<const Track> after(char /*letter*/, Index /*length*/, double scale,
                                     double /*offset*/) const override {
    return scale == -1 ? shared_from_this() : nullptr;
  }
};

Values values_of(const Plan& plan, const Source& source, const std::vector<Sample>& samples) {
  const auto shared = std::make_shared<const Source>(source);
  Batches ports;
  for (const Sample& sample : samples) ports.push_back({{sample.tensor, shared, sample.geometry}});
  ports[0][0].geometry.track = std::make_shared<OnlyFlipped>();
  return plan.infer(ports);
}

// Sizes are rounded, so the image's edges may differ by a pixel of the result, and by one of the coarse
// image.
bool shows_the_same(const AxisMap& full, const AxisMap& coarse, double read_scale) {
  const auto agrees_at = [&](double edge) {
    return std::abs(full.from_source(edge) - coarse.from_source(edge)) <= 2;
  };
  return std::abs(full.scale) <= read_scale && agrees_at(0) &&
         agrees_at(static_cast<double>(full.source_length));
}

}  // namespace

bool may_coarsen(const Plan& plan, const Source& source, const std::vector<Sample>& full,
                 const std::vector<Sample>& coarse) {
  Values before;
  Values after;
  try {
    before = values_of(plan, source, full);
    after = values_of(plan, source, coarse);
  } catch (const UsageError&) {
    return false;
  }
  const auto is_coarse = [&](int value) {
    return !before[value].empty() && before[value][0].tensor.shape != after[value][0].tensor.shape;
  };
  const auto is_sound = [&](int value) {
    if (before[value].empty()) return false;
    const Geometry& a = before[value][0].geometry;
    const Geometry& b = after[value][0].geometry;
    const Geometry& read = coarse[0].geometry;
    if (is_coarse(value)) return a.track != nullptr;
    return shows_the_same(a.y, b.y, read.y.scale) && shows_the_same(a.x, b.x, read.x.scale);
  };
  return std::ranges::none_of(plan.graph().results, is_coarse) &&
         std::ranges::all_of(plan.graph().steps, [&](const Step& step) {
           return std::ranges::none_of(step.inputs, is_coarse) ||
                  (!step.writer && std::ranges::all_of(step.outputs, is_sound));
         });
}

}  // namespace foveal
