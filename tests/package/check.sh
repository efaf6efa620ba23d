#!/usr/bin/env bash
# check.sh [install] [tarball] [fetch]: uses Foveal as others would get it, outside the checkout. It needs the host
# build that `make` leaves in build/, and hides that folder for a while. `fetch` takes the last commit.
set -euo pipefail
cd "$(dirname "$0")/../.."
checkout=$PWD
work=$(mktemp -d)
show_build() { [[ ! -d $checkout/build-hidden ]] || mv -T "$checkout/build-hidden" "$checkout/build"; }
trap 'show_build; rm -rf "$work"' EXIT
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
unset LD_LIBRARY_PATH FOVEAL_PLUGIN_PATH

fail() {
  echo "package: $*" >&2
  exit 1
}
quietly() { "$@" >"$work/log" 2>&1 || fail "$* failed: $(tail -n 40 "$work/log")"; }

# Photos to tensors. The tests' data may bring shared pipelines, among them one with a model.
run_pipelines() {
  local foveal=$1 out=$2 data=${FOVEAL_TEST_DATA:-}
  quietly "$foveal" run apps/pipelines/demo.yaml output="$out/demo"
  [[ -n $data && -d $data/../pipelines ]] || return 0
  quietly "$foveal" run "$data/../pipelines/letterbox.yaml" input="$data/coco/images" output="$out/letterbox" --limit 4
  [[ -d .deps/onnxruntime ]] || return 0
  quietly "$foveal" run "$data/../pipelines/detect_coco.yaml" input="$data/coco/images" --limit 4 \
    model="$data/detector/yolo-fastest-1.1-xl.onnx" output="$out/detections.json"
}

# check NAME FOVEAL EMBEDDING_BUILD PLUGIN_BUILD
check() {
  local out=$work/results-$1
  run_pipelines "$2" "$out"
  diff --recursive --exclude='.*' "$work/expected" "$out" || fail "$1: the results differ from the build tree's"
  quietly "$3/embedding"
  quietly "$4/check_solarize" "$4/libfoveal_solarize.so"
  FOVEAL_PLUGIN_PATH=$4 quietly "$2" bench solarize --shape 64x64 --dtype u8 --check --copy-bandwidth 0
  echo "package: $1: the pipelines and both examples ran"
}

check_prefix() {
  local name=$1 prefix=$2 example
  mv -T build build-hidden
  for example in embedding plugin; do
    cp -r "apps/$example" "$work/$name-$example"
    quietly cmake -S "$work/$name-$example" -B "$work/$name-$example/build" -DCMAKE_PREFIX_PATH="$prefix"
    quietly cmake --build "$work/$name-$example/build"
  done
  c++ -std=c++20 -I "$prefix/include" -M apps/embedding/embedding.cpp >"$work/headers"
  if grep -E '/fmt/|Kokkos_|cuda|/hip/' "$work/headers"; then fail "the public header needs those"; fi
  check "$name" "$prefix/bin/foveal" "$work/$name-embedding/build" "$work/$name-plugin/build"
  show_build
}

# The libraries that the files of a prefix would load from outside it. MPI is always the machine's own.
outside_of() {
  find "$1/bin" "$1"/lib* -type f \( -name foveal -o -name '*.so' \) -not -path '*/carried/*' \
    -not -name mpi.so -exec ldd {} + |
    awk -v own="$1/" '$2 == "=>" && index($3, own) != 1 { print $1, $3 }' | sort -u
}

check_install() {
  quietly cmake --install build --prefix "$work/prefix"
  if outside_of "$work/prefix" | grep -F "$checkout/"; then fail "the install needs the checkout"; fi
  check_prefix install "$work/prefix"
}

check_tarball() {
  quietly cpack --config build/CPackConfig.cmake -B "$work/cpack"
  mkdir "$work/elsewhere"
  tar -xf "$work"/cpack/foveal-*.tar.gz -C "$work/elsewhere" --strip-components=1
  du -h "$work"/cpack/foveal-*.tar.gz
  rm -r "$work/cpack"
  if outside_of "$work/elsewhere" | grep -vE '^lib(c|m|mvec|dl|pthread|rt|resolv|util)\.so'; then
    fail "the tarball lacks those libraries"
  fi
  check_prefix tarball "$work/elsewhere"
}

check_fetch() {
  local clone=$work/clone
  export CCACHE_BASEDIR=$clone
  quietly cmake -S tests/package/fetch -B "$work/fetch" -G 'Unix Makefiles' -DCMAKE_BUILD_TYPE=Release \
    -DURL="file://$checkout" -DCOMMIT="$(git rev-parse HEAD)" -DCLONE="$clone" -DDEPS="$checkout/.deps" \
    -DKokkos_ROOT="$clone/.deps/kokkos-openmp" -DONNXRuntime_ROOT="$clone/.deps/onnxruntime" \
    -D"$(grep '^FOVEAL_WARNINGS_AS_ERRORS:' build/CMakeCache.txt)"
  mv -T build build-hidden
  quietly cmake --build "$work/fetch"
  check fetch "$clone/build/bin/foveal" "$work/fetch/embedding" "$work/fetch/plugin"
  show_build
}

# An empty entry would load libraries from whichever folder the user is in.
if readelf --dynamic build/bin/foveal build/lib/*.so build/lib/foveal/*.so | grep -E 'PATH.*(\[:|::|:\])'; then
  fail "those search paths have an empty entry"
fi

if (($# == 0)); then set -- install tarball fetch; fi
bash cmake/setup/photos.sh
run_pipelines build/bin/foveal "$work/expected"
for way; do "check_$way"; done
