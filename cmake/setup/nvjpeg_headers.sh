#!/usr/bin/env bash
# Puts the headers of nvJPEG and CUDA in .deps/nvjpeg-headers, so that a host build can lint the code that uses them.
# shellcheck source=cmake/setup/common.sh
source "$(dirname "$0")/common.sh"

begin nvjpeg-headers
conda_packages libnvjpeg-dev=13.0 cuda-cudart-dev_linux-64=13.0 cuda-crt-dev_linux-64=13.0
finish "$work/environment/targets/x86_64-linux/include"
