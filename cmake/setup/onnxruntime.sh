#!/usr/bin/env bash
# Installs ONNX Runtime for the CPU: the distribution's package where there is one, or else conda-forge's into
# .deps/onnxruntime. Fails where neither can be had; Foveal then builds without it.
# shellcheck source=cmake/setup/common.sh
source "$(dirname "$0")/common.sh"

if [[ -d $deps/onnxruntime ]]; then exit 0; fi
if apt-cache show libonnxruntime-dev >/dev/null 2>&1; then
  exec bash "$(dirname "$0")/packages.sh" libonnxruntime-dev
fi

# Later builds need a newer libstdc++ than GCC 12's. The package's own copies of that and of libgomp stay behind, so
# that they never take the system's place.
begin onnxruntime
conda_packages 'onnxruntime-cpp=1.20.1=*_cpu'
mkdir -p "$work/prefix/lib" "$work/prefix/include"
cp "$work/environment/lib/libonnxruntime.so.1" "$work/prefix/lib"
ln -s libonnxruntime.so.1 "$work/prefix/lib/libonnxruntime.so"
cp "$work"/environment/include/onnxruntime/core/session/*.h "$work/prefix/include"
finish "$work/prefix"
