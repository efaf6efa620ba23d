// The orders in which files hold the bytes of values that are 1, 2, 4 or 8 bytes wide.
#pragma once

#include "backends/portable.hpp"

namespace foveal {

/// Reverses the bytes of each of `count` values, which need not be aligned.
void swap_bytes(void* values, int width, Index count);

/// Gives value i the byte planes[k * pitch + i] as its k-th. `pitch` may be negative.
void join_byte_planes(const std::uint8_t* planes, Index pitch, std::uint8_t* values, int width, Index count);

}  // namespace foveal
