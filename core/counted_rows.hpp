// Results whose length only a kernel knows, such as detections. They have a fixed capacity and carry their
// counts with them, so the host never waits to learn a size.
//
// Such a tensor has Tensor::counted set and is f32 [N, 1 + capacity, width]. Each image's first row is a
// header. The rows that it counts follow, and the rest are zeros.
#pragma once

#include <span>

#include "core/tensor.hpp"

namespace foveal {

/// The columns of a header row. The others are zero.
struct CountHeader {
  enum : std::uint8_t { count, was_cut };  // was_cut is 1 where a limit left rows out
};

/// An f32 holds every count up to this.
inline constexpr Index most_counted_rows = Index{1} << 24;

Tensor describe_counted(Index images, Index capacity, Index width);

// These take a dense tensor in host memory.

/// The counted rows of one image, end to end.
std::span<const float> counted_rows(const Tensor& tensor, Index image);

/// How many images have rows left out.
Index images_cut(const Tensor& tensor);

/// The counted rows of all images, as a plain [rows, width].
Tensor packed_rows(const Tensor& tensor);

}  // namespace foveal
