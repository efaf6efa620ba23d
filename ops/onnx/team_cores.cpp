#include "ops/onnx/team_cores.hpp"

#include <filesystem>
#include <string>

namespace foveal::onnx {

// A call that fails leaves its set empty, and the system refuses to apply an empty set.
OnTeamCores::OnTeamCores() {
  sched_getaffinity(0, sizeof own_, &own_);
  cpu_set_t all = own_;
  std::error_code unreadable;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", unreadable)) {
    cpu_set_t cores{};
    sched_getaffinity(std::stoi(thread.path().filename()), sizeof cores, &cores);
    CPU_OR(&all, &all, &cores);
  }
  sched_setaffinity(0, sizeof all, &all);
}

OnTeamCores::~OnTeamCores() { sched_setaffinity(0, sizeof own_, &own_); }

}  // namespace foveal::onnx
