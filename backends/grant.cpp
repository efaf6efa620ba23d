#include "backends/grant.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>

namespace foveal {
namespace {

namespace fs = std::filesystem;

// The leading number of the first of these variables that has one.
std::optional<int> number_in(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* text = std::getenv(name);
    if (text != nullptr && *text >= '0' && *text <= '9')
      return static_cast<int>(std::min(std::strtol(text, nullptr, 10), 1L << 20));
  }
  return {};
}

// The cores' worth of time that the control groups above this process allow, as a container's --cpus sets.
int quota_cores() {
  int cores = std::numeric_limits<int>::max();
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (fs::path group = line.substr(4);; group = group.parent_path()) {
      long quota = 0;
      long period = 0;
      if (std::ifstream("/sys/fs/cgroup" / group / "cpu.max") >> quota >> period && period > 0)
        cores = static_cast<int>(std::min<long>(cores, (quota + period - 1) / period));
      if (group.empty()) break;
    }
  }
  return cores;
}

}  // namespace

std::optional<int> granted_threads(int usable) {
  if (number_in({"OMP_NUM_THREADS", "KOKKOS_NUM_THREADS"})) return {};
  const int neighbours =
      std::max(number_in({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"}).value_or(1), 1);
  // Ranks that are bound to nothing, or to a whole socket, share its cores.
  int cores = std::min(
      {usable, static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)) / neighbours, quota_cores() / neighbours});
  // Not every site has Slurm bind its tasks.
  if (const auto asked = number_in({"SLURM_CPUS_PER_TASK"})) cores = std::min(cores, *asked);
  if (const auto on_node = number_in({"SLURM_CPUS_ON_NODE"})) {
    const int tasks =
        number_in({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE"}).value_or(1);
    cores = std::min(cores, *on_node / std::max(tasks, 1));
  }
  return std::max(cores, 1);
}

std::optional<int> granted_gpu(int visible) {
  const auto rank = number_in({"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"});
  if (!rank || visible == 0 || number_in({"KOKKOS_DEVICE_ID", "KOKKOS_VISIBLE_DEVICES"})) return {};
  return *rank % visible;
}

// A call that fails leaves its set empty, and the system refuses to apply an empty set.
OnAllCores::OnAllCores() {
  sched_getaffinity(0, sizeof own_, &own_);
  cpu_set_t all = own_;
  std::error_code unreadable;
  for (const fs::path& thread : fs::directory_iterator("/proc/self/task", unreadable)) {
    cpu_set_t cores{};
    sched_getaffinity(std::stoi(thread.filename()), sizeof cores, &cores);
    CPU_OR(&all, &all, &cores);
  }
  sched_setaffinity(0, sizeof all, &all);
}

OnAllCores::~OnAllCores() { sched_setaffinity(0, sizeof own_, &own_); }

}  // namespace foveal
