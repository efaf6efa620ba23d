// This process's share of the node: what its launcher, its CPU mask and its control group leave it.
#pragma once

#include <sched.h>

#include <optional>

namespace foveal {

/// How many of the `usable` cores in its mask. Nothing where the user has set a number of threads.
std::optional<int> granted_threads(int usable);

/// Which of the `visible` GPUs: each of a node's ranks takes the next. Nothing where the user has chosen one.
std::optional<int> granted_gpu(int visible);

/// While it lives, this thread may run on all the process's cores, and so may the threads that it starts.
/// Under OMP_PROC_BIND they would inherit a single one.
class OnAllCores {
 public:
  OnAllCores();
  OnAllCores(const OnAllCores&) = delete;
  OnAllCores& operator=(const OnAllCores&) = delete;
  ~OnAllCores();

 private:
  cpu_set_t own_{};
};

}  // namespace foveal
