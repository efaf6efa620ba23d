// Foveal for programs that embed it. It needs a C++20 compiler and no other library's headers.
#pragma once

#include "core/api/arrays.hpp"
#include "core/api/pipeline.hpp"
#include "core/dispatcher.hpp"
#include "core/plugin_loader.hpp"
#include "ops/api/detections.hpp"
#include "ops/api/functions.hpp"
