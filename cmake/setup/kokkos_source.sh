#!/usr/bin/env bash
# Unpacks Kokkos and Kokkos Kernels from the distribution's trilinos source package into .deps/source.
# Its binary packages will not do: their Kokkos is serial only.
# shellcheck source=cmake/setup/common.sh
source "$(dirname "$0")/common.sh"

begin source
echo "set-up: downloading the trilinos source package, which holds Kokkos"
download_package deb-src trilinos
mkdir "$work/source"
tar -xf "$work"/trilinos_*.orig.tar.*z -C "$work/source" --no-same-owner --strip-components=2 \
  --wildcards --no-wildcards-match-slash '*/packages/kokkos' '*/packages/kokkos-kernels'
finish "$work/source"
