#!/usr/bin/env bash
# Runs a pipeline on many ranks, and requeues itself until every input is done.
#   sbatch [OPTIONS] requeue.sbatch PIPELINE.yaml [var=value ...]
# For GPUs, add --gpus-per-task=1. FOVEAL names the program if it is not on PATH.
#SBATCH --job-name=foveal
#SBATCH --ntasks=8
#SBATCH --cpus-per-task=8
#SBATCH --time=4:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# srun gives the greatest of its ranks' exit codes, and 4 means that one was stopped.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 --wait=0 "${FOVEAL:-foveal}" run "$@"
status=$?
if ((status == 4)); then scontrol requeue "$SLURM_JOB_ID"; fi
exit "$status"
