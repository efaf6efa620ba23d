#!/usr/bin/env bash
# Builds a shared Kokkos and Kokkos Kernels from the distribution's source.
#   kokkos.sh openmp   .deps/kokkos-openmp: OpenMP and Serial
#   kokkos.sh hip      .deps/kokkos-hip: HIP for gfx908 and Serial, with which CI compiles the kernels
# shellcheck source=cmake/setup/common.sh
source "$(dirname "$0")/common.sh"

variant=${1:-}
case $variant in
  openmp) options=(-DKokkos_ENABLE_OPENMP=ON) ;;
  hip)
    options=(-DKokkos_ENABLE_HIP=ON -DKokkos_ARCH_VEGA908=ON)
    export CXX=hipcc
    ;;
  *) fail "usage: $0 openmp|hip" ;;
esac

begin "kokkos-$variant"
bash "$(dirname "$0")/kokkos_source.sh"

# Kokkos 3.4 knows no C++20 for hipcc, and leans on a <cstdint> that GCC 13 no longer includes by the way.
build() {
  local name=$1
  echo "set-up: building $name for $variant"
  quietly cmake -S "$deps/source/$name" -B "$work/$name" -G Ninja -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_CXX_STANDARD=17 -DCMAKE_CXX_FLAGS='-include cstdint' -DBUILD_SHARED_LIBS=ON \
    -DCMAKE_INSTALL_PREFIX="$work/prefix" -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_INSTALL_RPATH="\$ORIGIN" "${@:2}"
  quietly cmake --build "$work/$name" --target install
}

build kokkos -DKokkos_ENABLE_SERIAL=ON "${options[@]}"
build kokkos-kernels -DKokkos_ROOT="$work/prefix" -DKokkosKernels_ADD_DEFAULT_ETI=OFF
finish "$work/prefix"
