#include "apps/foveal/launcher.hpp"

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "apps/foveal/mpi.hpp"
#include "core/error.hpp"

namespace foveal::command {
namespace {

std::optional<Index> variable(const char* name, Index least) {
  const char* text = std::getenv(name);
  return text == nullptr || *text == '\0' ? std::nullopt : std::optional(integer_option(name, text, least));
}

std::atomic<bool> stop_requested{false};

}  // namespace

void take_rank_from_environment(RunOptions& options) {
  // MPI's come first, since under Slurm mpirun starts its helpers through srun. SLURM_NTASKS would be wrong:
  // a batch script has it too, and runs once.
  for (const auto& [rank_name, count_name] :
       {std::pair("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"), std::pair("PMI_RANK", "PMI_SIZE"),
        std::pair("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")}) {
    const std::optional<Index> count = variable(count_name, 1);
    const std::optional<Index> rank = count ? variable(rank_name, 0) : std::nullopt;
    if (!count || !rank) continue;
    options.shard = *rank;
    options.shard_count = *count;
    break;
  }

  const std::optional<Index> task = variable("SLURM_ARRAY_TASK_ID", 0);
  const std::optional<Index> tasks = variable("SLURM_ARRAY_TASK_COUNT", 1);
  if (!task || !tasks) return;
  const Index first = variable("SLURM_ARRAY_TASK_MIN", 0).value_or(0);
  const Index step = variable("SLURM_ARRAY_TASK_STEP", 1).value_or(1);
  const Index last = first + (*tasks - 1) * step;
  if (variable("SLURM_ARRAY_TASK_MAX", 0).value_or(last) != last)
    throw UsageError(
        "the job array's numbers have gaps, so they cannot share the inputs out; give --shard I/N");
  options.shard += (*task - first) / step * options.shard_count;
  options.shard_count *= *tasks;
}

Exit together_with_other_ranks(const std::function<Exit()>& job) {
  const bool has_ranks = variable("OMPI_COMM_WORLD_SIZE", 1) > 1 || variable("PMI_SIZE", 1) > 1;
  const auto* mpi = has_ranks ? dynamic_cast<const MpiComponent*>(find_component("mpi")) : nullptr;
  if (mpi == nullptr || !mpi->join()) return job();
  Exit exit = Exit::failed;
  try {
    exit = job();
  } catch (const std::exception& error) {
    complain(error.what());
    exit = exit_for(error);
  }
  static_cast<void>(std::fflush(stdout));
  constexpr std::array by_gravity{Exit::done, Exit::inputs_skipped, Exit::stopped, Exit::bad_usage,
                                  Exit::failed};
  return by_gravity.at(
      mpi->leave(static_cast<int>(std::ranges::find(by_gravity, exit) - by_gravity.begin())));
}

const std::atomic<bool>& catch_stop_signals() {
  for (const int number : {SIGTERM, SIGUSR1, SIGINT}) {
    struct sigaction action{};
    action.sa_handler = [](int) { stop_requested = true; };
    // Schedulers repeat their signals, but someone who types Ctrl-C twice wants no more waiting.
    action.sa_flags = static_cast<int>(number == SIGINT ? SA_RESTART | SA_RESETHAND : SA_RESTART);
    sigaction(number, &action, nullptr);
  }
  static_cast<void>(
      std::signal(SIGXFSZ, SIG_IGN));  // so that a limit on file sizes fails as a full disk does
  return stop_requested;
}

}  // namespace foveal::command
