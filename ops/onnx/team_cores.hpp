#pragma once

#include <sched.h>

namespace foveal::onnx {

/// While it lives, this thread, and for good any that it starts, may run wherever a thread of the process
/// may. Under OMP_PROC_BIND each thread of the team has one core, and new threads would all inherit the same.
class OnTeamCores {
 public:
  OnTeamCores();
  OnTeamCores(const OnTeamCores&) = delete;
  OnTeamCores& operator=(const OnTeamCores&) = delete;
  ~OnTeamCores();

 private:
  cpu_set_t own_{};
};

}  // namespace foveal::onnx
