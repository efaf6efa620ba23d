// All that a plugin needs but the loops of its kernels, which <foveal/kokkos.hpp> adds.
#pragma once

#include "backends/host_loops.hpp"
#include "core/api/arrays.hpp"
#include "core/atomic_file.hpp"
#include "core/plugin.hpp"
#include "core/sources.hpp"
#include "core/variant.hpp"
#include "ops/detection/detections.hpp"
#include "ops/io/input_file.hpp"
#include "ops/io/list_sources.hpp"
#include "ops/io/output_folder.hpp"
