// A size, a position or a margin, in pixels or voxels.
#pragma once

#include <optional>
#include <string_view>

#include "backends/portable.hpp"

namespace foveal {

struct Extent {
  Index y;
  Index x;
  std::optional<Index> z{};  // without it, a step treats each slice of a volume as an image

  /// The axes that it has.
  std::string_view letters() const { return z ? "DHW" : "HW"; }
  Index operator[](char letter) const { return letter == 'D' ? *z : (letter == 'H' ? y : x); }
};

/// `function` of the extents' entries, axis by axis. The others have at least the axes of the first.
template <class Function, class... Others>
Extent by_axis(const Function& function, const Extent& first, const Others&... others) {
  return {function(first.y, others.y...), function(first.x, others.x...),
          first.z ? std::optional<Index>(function(*first.z, *others.z...)) : std::nullopt};
}

}  // namespace foveal
