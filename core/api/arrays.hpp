// A program's memory as tensors and batches, and what it does with them on either side of its own model.
#pragma once

#include <type_traits>

#include "core/batch.hpp"

namespace foveal {

/// The dtype that T stores. A bool reads as u8.
template <class T>
constexpr DType dtype_of() {
  using Plain = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<Plain, Half>) {
    return DType::f16;
  } else if constexpr (std::is_same_v<Plain, BFloat16>) {
    return DType::bf16;
  } else if constexpr (std::is_floating_point_v<Plain>) {
    static_assert(sizeof(T) <= 8, "Foveal has no dtype for this type");
    return sizeof(T) == 4 ? DType::f32 : DType::f64;
  } else if constexpr (std::is_unsigned_v<Plain>) {
    static_assert(sizeof(T) <= 2, "Foveal has no dtype for this type");
    return sizeof(T) == 1 ? DType::u8 : DType::u16;
  } else {
    static_assert(std::is_integral_v<Plain> && sizeof(T) <= 8, "Foveal has no dtype for this type");
    return sizeof(T) == 1   ? DType::i8
           : sizeof(T) == 2 ? DType::i16
           : sizeof(T) == 4 ? DType::i32
                            : DType::i64;
  }
}

struct Arrangement {
  Memory memory = Memory::host;
  Dims strides{};  // in elements, of either sign; by default row-major without gaps
};

/// A tensor on the caller's memory, which must outlive the work on it. Foveal writes only to outputs.
Tensor borrow(const void* data, DType dtype, const Dims& shape, std::string_view layout = {},
              const Arrangement& arrangement = {});

template <class T>
Tensor borrow(const T* data, const Dims& shape, std::string_view layout = {},
              const Arrangement& arrangement = {}) {
  return borrow(static_cast<const void*>(data), dtype_of<T>(), shape, layout, arrangement);
}

/// A sample whose name stands in messages, and decides the draws of random steps.
Sample named(const Tensor& tensor, std::string name);

/// Views of a tensor's parts along its first axis, without that axis.
Batch unstack(const Tensor& tensor);

/// One tensor on the same memory as dense samples of one shape that lie end to end, as a pipeline's results
/// of one shape do. It gains a first axis N, unless the samples have one, which then grows.
Tensor stack(const Batch& batch);

/// For each sample of a batch, where it lies in its source.
using Geometries = PooledVector<Geometry>;

/// The geometry that a model's outputs have if it is given this image, whose layout has H and W.
Geometry seen_by_model(const Sample& image);
Geometries seen_by_model(const Batch& images);

/// A model's output as a batch that carries `seen`. Its first axis is shared out evenly, and kept.
Batch model_output(const Tensor& output, const Geometries& seen);

}  // namespace foveal
