#!/usr/bin/env bash
# Installs ONNX Runtime for the CPU: the distribution's package where there is one, or else conda-forge's into
# .deps/onnxruntime. Fails where neither can be had; Foveal then builds without it.
# shellcheck source=cmake/setup/common.sh
source "$(dirname "$0")/common.sh"

if [[ -d $deps/onnxruntime ]]; then exit 0; fi
if apt-cache show libonnxruntime-dev >/dev/null 2>&1; then
  exec bash "$(dirname "$0")/packages.sh" libonnxruntime-dev
fi

# The package's own copies of libstdc++ and libgomp stay behind, so that they never take the compiler's place.
begin onnxruntime
conda_packages 'onnxruntime-cpp[version=">=1.24",build="*_cpu"]'
mkdir -p "$work/prefix/lib" "$work/prefix/include"
cp "$work/environment/lib/libonnxruntime.so.1" "$work/prefix/lib"
ln -s libonnxruntime.so.1 "$work/prefix/lib/libonnxruntime.so"
cp "$work"/environment/include/onnxruntime/core/session/*.h "$work/prefix/include"
finish "$work/prefix"
