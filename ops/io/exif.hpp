// EXIF orientation: how a camera was held, and so how its stored pixels must be turned.
#pragma once

#include <string_view>

#include "core/tensor.hpp"

namespace foveal {

/// Comes before the tags in a JPEG's APP1 segment.
inline constexpr std::string_view exif_signature{"Exif\0\0", 6};

/// From 1, upright, to 8. It is 1 where `tags`, a TIFF structure, has no valid orientation.
int exif_orientation(std::string_view tags);

/// What makes a stored image upright. From 5 on, its axes then change places.
constexpr bool reverses_rows(int orientation) {
  return orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
}
constexpr bool reverses_columns(int orientation) {
  return orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
}

/// A view of an HWC image that shows it upright.
Tensor upright_view(Tensor stored, int orientation);

}  // namespace foveal
