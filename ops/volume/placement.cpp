#include "ops/volume/placement.hpp"

#include <cmath>

#include "ops/volume/units.hpp"

namespace foveal {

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

Placement Placement::of(const Affine& affine, Known known, std::string unit) {
  return is_sound(affine) ? Placement{affine, known, std::move(unit)} : Placement{};
}

Placement Placement::of(Spacing spacing, std::string unit) {
  const Known known = spacing[0] == 0 ? Known::slice : Known::spacing;
  if (known == Known::slice) spacing[0] = 1;
  return of(scaling(spacing), known, std::move(unit));
}

Spacing Placement::stated_spacing() const {
  if (known == Known::nothing) return {};
  Spacing spacing = spacing_of(affine);
  if (known == Known::slice) spacing[0] = 0;
  return spacing;
}

Placement Placement::in_unit(std::string_view other) const {
  const std::optional<double> ratio = unit_ratio(unit, other);
  Placement result = *this;
  if (!ratio || known == Known::nothing) return result;
  result.unit = other;
  for (Affine* matrix : {&result.affine, &result.qform}) {
    for (auto& row : *matrix) {
      for (double& entry : row) entry *= *ratio;
    }
  }
  return result;
}

Placement Placement::with_spacing(const Spacing& spacing) const {
  if (known == Known::nothing) return of(spacing, unit);
  Placement result = *this;
  if (known == Known::slice) result.known = Known::spacing;
  for (Affine* matrix : {&result.affine, &result.qform}) {
    const Spacing present = spacing_of(*matrix);
    for (int axis = 0; axis < 3; ++axis) {
      for (auto& row : *matrix) row[column_of(axis)] = row[column_of(axis)] / present[axis] * spacing[axis];
    }
  }
  return result;
}

}  // namespace foveal
