// How many classes the model has that some boxes came from, which their shape no longer tells.
#pragma once

#include "core/geometry.hpp"

namespace foveal {

/// Only the first note counts. 0 says that the model's output does not tell.
void note_class_count(Geometry& geometry, Index classes);

/// 0 if it is not known.
Index class_count_of(const Geometry& geometry);

}  // namespace foveal
