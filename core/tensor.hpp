// An array whose dtype, shape, strides, layout and memory are known at run time.
#pragma once

#include <string>

#include "backends/context.hpp"
#include "backends/dims.hpp"
#include "core/dtype.hpp"
#include "core/layout.hpp"

namespace foveal {

/// Copies share the data. A tensor without data describes one that is yet to be made.
struct Tensor {
  DType dtype = DType::f32;
  Dims shape;
  Dims strides;  // in elements
  Layout layout;
  Memory memory = Memory::host;
  bool counted = false;  // see core/counted_rows.hpp
  void* data = nullptr;  // the element at index 0 of every axis
  Buffer owner;          // empty where the data is the caller's

  /// Dense and without data. Throws UsageError if the layout does not fit the shape, or the size overflows.
  static Tensor describe(DType dtype, const Dims& shape, Layout layout = {});

  /// Dense, pooled and uninitialised.
  static Tensor allocate(Context& context, Memory memory, DType dtype, const Dims& shape, Layout layout = {});

  /// Dense, on the caller's memory, which must outlive it.
  static Tensor borrow(void* data, Memory memory, DType dtype, const Dims& shape, Layout layout = {});

  int rank() const { return shape.size(); }
  Index size() const { return shape.product(); }
  Index bytes() const { return size() * size_of(dtype); }

  /// The length of the axis with this letter; 1 if there is none.
  Index extent(char letter) const { return layout.has(letter) ? shape[layout.find(letter)] : 1; }

  /// The stride of the axis with this letter; 0 if there is none.
  Index stride(char letter) const { return layout.has(letter) ? strides[layout.find(letter)] : 0; }

  /// Row-major without gaps.
  bool is_dense() const;

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
};

/// As "2x3x4"; "scalar" at rank 0.
std::string to_string(const Dims& shape);

/// As "u8 HWC 480x640x3".
std::string to_string(const Tensor& tensor);

}  // namespace foveal
