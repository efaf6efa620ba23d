#!/usr/bin/env bash
# run.sh [SECONDS]: fuzzes each of Foveal's own parsers for so long [20] with libFuzzer. It needs clang 22 and a build in
# build/, which supplies all but the parser. The inputs that it finds stay in build/fuzz/.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
seconds=${1:-20}
mkdir -p "$root/build/fuzz"
cd "$root/build/fuzz"

# fuzz NAME SEED SOURCE...
fuzz() {
  local name=$1 seed=$2 source objects=()
  local clang=(clang++-22 "--gcc-install-dir=$(dirname "$(g++ -print-libgcc-file-name)")" -std=c++23 -O1 -g1
    "-fsanitize=fuzzer,address,undefined" -fno-sanitize-recover=all)
  shift 2
  for source in "tests/fuzz/$name.cpp" "$@"; do
    objects+=("${source//\//_}.o")
    ccache "${clang[@]}" -I "$root" -c "$root/$source" -o "${objects[-1]}"
  done
  "${clang[@]}" "${objects[@]}" -L ../lib -Wl,-rpath,"$root/build/lib" -lfoveal -lfmt -lyaml-cpp -lz -o "$name"
  mkdir -p "$name.corpus"
  printf '%s' "$seed" >"$name.corpus/seed"
  "./$name" -max_total_time="$seconds" -timeout=10 -max_len=2048 "$name.corpus" 2>"$name.log" || {
    tail -n 60 "$name.log"
    return 1
  }
  echo "$name: $(grep -a DONE "$name.log")"
}

fuzz npy "{'descr': '<f4', 'fortran_order': False, 'shape': (3, 4L,), }" ops/io/npy_header.cpp
# shellcheck disable=SC2016
fuzz variables 'a=[1, "2"]
vars: {a: 1, b: &x [[1/2], "${a}"], c: "$${x}${env:HOME}/${pipeline_dir}"}
batch_size: 2
steps:
- {op: flip, axes: "${b}", in: {input: [p]}, out: [q], path: "${c}", more: *x}' core/pipeline/{variables,yaml,load}.cpp
fuzz journal 'foveal journal|1|1|read_npy
claimed|a||0|1|a.npy|
done|a|5 1.0|0|1|a.npy|7 2.0|entry
!6:failed 1:b 0: 1:0 1:0.
?00000000 000000000004 1:a' core/pipeline/{history,journal_file}.cpp
