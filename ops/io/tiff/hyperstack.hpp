// What ImageJ, OME-TIFF and tifffile say of a stack, each in its way, in the first page's description.
#pragma once

#include <vector>

#include "ops/io/tiff.hpp"
#include "ops/io/tiff/file.hpp"

namespace foveal::tiff {

struct Hyperstack {
  struct Axis {
    char letter;  // Z, C or T
    Index length;
  };

  std::vector<Axis> axes{};  // along which the pages lie, the slowest first; none if the file does not say
  Index pages_at_least = 1;  // ImageJ and tifffile may list only the first page, and put the others behind it
  std::optional<std::array<double, 3>> spacing{};
  std::string unit{};
};

/// `file` must be on its first page.
Hyperstack hyperstack_of(const File& file);

/// ImageJ's, for pages in the order Z, C.
std::string describe_hyperstack(const TiffStack& stack);

}  // namespace foveal::tiff
