// Where a volume's voxels lie in space.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace foveal {

/// The spatial axes, in the order in which they are numbered here. They are NIfTI's k, j and i.
inline constexpr std::string_view volume_axes = "DHW";

/// A number for each of D, H and W.
using Spacing = std::array<double, 3>;

/// Takes a voxel's (i, j, k, 1) to its centre's x, y and z, which grow to the right, the front and the top.
using Affine = std::array<std::array<double, 4>, 3>;

/// The column of an affine that belongs to an axis.
constexpr int column_of(int axis) { return 2 - axis; }

constexpr Affine scaling(const Spacing& spacing) {
  return {{{spacing[2], 0, 0, 0}, {0, spacing[1], 0, 0}, {0, 0, spacing[0], 0}}};
}

Spacing spacing_of(const Affine& affine);

/// Whether it is finite, and its three directions span space.
bool is_sound(const Affine& affine);

struct Placement {
  /// How much of the affine a file stated. The rest is a convention. `slice` is the spacing of H and W.
  enum class Known : std::uint8_t { nothing, slice, spacing, orientation };

  Affine affine = scaling({1, 1, 1});
  Known known = Known::nothing;
  std::string unit{};  // as plain_unit spells it; may be empty

  // What only NIfTI records. The qform may lead to another space than the affine does.
  Affine qform = affine;
  int qform_code = 0;
  int sform_code = 0;
  double time_step = 1;
  int time_unit = 0;

  /// Nothing is known of the result if the affine is not sound.
  static Placement of(const Affine& affine, Known known, std::string unit);

  /// From a spacing that has 0 for what a file does not state.
  static Placement of(Spacing spacing, std::string unit);

  /// Has 0 for what is not known.
  Spacing stated_spacing() const;

  /// The same place in another unit. It stays as it is unless both units are known lengths.
  Placement in_unit(std::string_view other) const;

  /// With voxels of another size. The first one's place and the axes' directions stay.
  Placement with_spacing(const Spacing& spacing) const;
};

}  // namespace foveal
