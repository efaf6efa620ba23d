#include "ops/volume/placement.hpp"

#include <algorithm>
#include <cmath>

namespace foveal {
namespace {

constexpr std::array<std::string_view, 4> unit_names{"", "m", "mm", "um"};

}  // namespace

Spacing spacing_of(const Affine& affine) {
  Spacing spacing{};
  for (int axis = 0; axis < 3; ++axis) {
    const int column = column_of(axis);
    double squares = 0;
    for (const auto& row : affine) squares += row[column] * row[column];
    spacing[axis] = std::sqrt(squares);
  }
  return spacing;
}

bool is_sound(const Affine& affine) {
  const auto& [x, y, z] = affine;
  const double volume = x[0] * (y[1] * z[2] - y[2] * z[1]) - x[1] * (y[0] * z[2] - y[2] * z[0]) +
                        x[2] * (y[0] * z[1] - y[1] * z[0]);
  const Spacing spacing = spacing_of(affine);
  return std::isfinite(volume + x[3] + y[3] + z[3]) &&
         std::abs(volume) > 1e-6 * spacing[0] * spacing[1] * spacing[2];
}

std::string_view name_of(LengthUnit unit) { return unit_names[static_cast<int>(unit)]; }

LengthUnit length_unit(std::string_view name) {
  // The last is how ImageJ escapes the micro sign.
  if (name == "micron" || name == "microns" || name == "µm" || name == "\\u00B5m") name = "um";
  return static_cast<LengthUnit>((std::ranges::find(unit_names, name) - unit_names.begin()) %
                                 std::ssize(unit_names));
}

Placement Placement::of(const Affine& affine, Known known, LengthUnit unit) {
  return is_sound(affine) ? Placement{affine, known, unit} : Placement{};
}

}  // namespace foveal
