// Who may launch work on the host's threads.
#pragma once

namespace foveal {

/// Only one thread may, as a rule the one that started Kokkos, and not from within a task or a parallel
/// region.
bool may_start_host_team();

}  // namespace foveal
