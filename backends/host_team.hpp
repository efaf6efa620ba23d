// Who may launch work on the host's threads.
#pragma once

namespace foveal {

/// Only the thread that started Kokkos may, and not from within a task.
bool may_start_host_team();

}  // namespace foveal
