#!/usr/bin/env bash
# swap_compiler.sh HOST GPU COMMAND...: runs COMMAND with the compiler GPU in place of the compiler HOST.
# CMake has one C++ compiler for a project, and Kokkos's own launcher serves neither HIP nor ccache.
host=$1 gpu=$2
shift 2
command=()
for word; do
  if [[ $word == "$host" ]]; then word=$gpu; fi
  command+=("$word")
done
# nvcc's preprocessed text shows only the device's side of a file, so ccache must hash the sources themselves.
export CCACHE_DEPEND=1
exec "${command[@]}"
