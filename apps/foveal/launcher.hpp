// What a batch system tells a process: its rank, and when to stop.
#pragma once

#include <atomic>

#include "apps/foveal/commands.hpp"
#include "core/pipeline/run.hpp"

namespace foveal::command {

/// Sets the shard from the rank that mpirun, srun or a Slurm job array gave this process. Throws UsageError.
void take_rank_from_environment(RunOptions& options);

/// Runs `job`. Under mpirun it then waits for the other ranks, and gives the gravest of their exits.
Exit together_with_other_ranks(const std::function<Exit()>& job);

/// From now on SIGTERM, SIGUSR1 and a first SIGINT only set this flag.
const std::atomic<bool>& catch_stop_signals();

}  // namespace foveal::command
