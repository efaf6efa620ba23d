// What ImageJ, OME-TIFF and tifffile say of a stack, each in its way, in the first page's description.
#pragma once

#include <vector>

#include "ops/io/tiff.hpp"
#include "ops/io/tiff/file.hpp"

namespace foveal::tiff {

struct Hyperstack {
  struct Axis {
    char letter;  // Z, C or T; in `array` also Y or X
    Index length;
  };

  std::vector<Axis> axes{};  // along which the pages lie, the slowest first; none if the file does not say
  Index pages_at_least = 1;  // ImageJ and tifffile may list only the first page, and put the others behind it
  bool is_exact = false;     // further pages are no slices, even if only one is described
  std::vector<Axis> array{};  // all axes of the values as stored, if a page's own are not Y, X and channels
  std::optional<std::array<double, 3>> spacing{};  // 0 where it is not stated
  std::string unit{};
};

/// Whether the current page stores its samples plane by plane.
bool has_planes(const File& file);

/// `file` must be on its first page.
Hyperstack hyperstack_of(const File& file);

/// ImageJ's, for pages in the order Z, C.
std::string describe_hyperstack(const TiffStack& stack);

}  // namespace foveal::tiff
