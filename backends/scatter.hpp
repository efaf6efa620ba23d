// The reverse of a strided copy: from dense memory to any strides.
#pragma once

#include "backends/context.hpp"
#include "backends/dims.hpp"

namespace foveal {

struct Scatter {
  void* to;  // the element at index 0 of every axis
  const void* from;
  Dims shape;
  Dims strides;  // of `to`, in elements
};

/// Whether each axis steps over all that the finer ones span, so that no two elements share a place.
bool keeps_elements_apart(const Dims& shape, const Dims& strides);

/// One launch, in the context's memory.
void scatter(Context& context, int element_bytes, std::span<const Scatter> scatters);

}  // namespace foveal
