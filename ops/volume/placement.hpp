// Where a volume's voxels lie in space.
#pragma once

#include <array>
#include <cstdint>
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

/// In the order of NIfTI's codes.
enum class LengthUnit : std::uint8_t { unknown, metre, millimetre, micrometre };

/// "m", "mm" or "um"; empty for unknown.
std::string_view name_of(LengthUnit unit);

/// Also takes "micron" and the like. Any other name gives unknown.
LengthUnit length_unit(std::string_view name);

struct Placement {
  /// How much of the affine a file stated. The rest is a convention.
  enum class Known : std::uint8_t { nothing, spacing, orientation };

  Affine affine = scaling({1, 1, 1});
  Known known = Known::nothing;
  LengthUnit unit = LengthUnit::unknown;

  // What only NIfTI records. The qform may lead to another space than the affine does.
  Affine qform = affine;
  int qform_code = 0;
  int sform_code = 0;
  double time_step = 1;
  int time_unit = 0;

  /// Nothing is known of the result if the affine is not sound.
  static Placement of(const Affine& affine, Known known, LengthUnit unit);
};

}  // namespace foveal
