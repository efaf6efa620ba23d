// Rearranges a tensor from inside a reader or a writer, which may not launch work of their own.
#pragma once

#include "backends/strided_copy.hpp"
#include "core/tensor.hpp"

namespace foveal {

/// `view`, a host tensor, if it is dense; otherwise a dense copy in host memory from `context`.
inline Tensor dense_on_this_thread(Context& context, const Tensor& view) {
  if (view.is_dense()) {
    Tensor same = view;
    same.strides = Tensor::describe(view.dtype, view.shape).strides;  // those of axes of length 1 may differ
    return same;
  }
  Tensor dense = Tensor::allocate(context, Memory::host, view.dtype, view.shape, view.layout);
  const StridedCopy copy{dense.data, view.data, view.shape, view.strides};
  copy_strided(Context::of(Backend::serial), "foveal::rearrange", size_of(view.dtype), {&copy, 1});
  return dense;
}

}  // namespace foveal
