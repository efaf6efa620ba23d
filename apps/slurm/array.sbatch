#!/usr/bin/env bash
# Shares a pipeline's inputs among the tasks of a job array. Submit it again, with any array, to do what is missing.
#   sbatch [OPTIONS] array.sbatch PIPELINE.yaml [var=value ...]
# For GPUs, add --gpus=1. FOVEAL names the program if it is not on PATH.
#SBATCH --job-name=foveal
#SBATCH --array=0-15
#SBATCH --cpus-per-task=8
#SBATCH --time=4:00:00

exec "${FOVEAL:-foveal}" run "$@"
