// Keeps pools from hoarding. Inputs of ever new sizes would leave idle blocks of every size behind.
#pragma once

#include "backends/pool.hpp"

namespace foveal {

/// A pool that gives its idle blocks back before it outgrows `least_limit`, or about twice what it has had in
/// use. When `system` has no more, all such pools do.
std::shared_ptr<Pool> make_bounded_pool(const Pool::System& system,
                                        std::size_t least_limit = std::size_t{512} << 20);

}  // namespace foveal
