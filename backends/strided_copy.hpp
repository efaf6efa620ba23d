// Copies any strided view into dense memory: the kernel behind flipping, cropping and transposing.
#pragma once

#include <span>

#include "backends/context.hpp"
#include "backends/dims.hpp"

namespace foveal {

struct StridedCopy {
  void* to;          // dense, row-major
  const void* from;  // the element at index 0 of every axis
  Dims shape;
  Dims strides;  // of `from`, in elements; may be negative or zero
};

/// One launch for all of `copies`, which lie in the context's memory. `element_bytes` is 1, 2, 4 or 8.
void copy_strided(Context& context, const char* label, int element_bytes,
                  std::span<const StridedCopy> copies);

}  // namespace foveal
