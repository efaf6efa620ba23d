// The header of a .npy file: a Python dictionary that gives the array's dtype, order and shape.
#pragma once

#include <string>
#include <string_view>

#include "core/tensor.hpp"

namespace foveal {

struct NpyHeader {
  DType dtype = DType::u8;
  Dims shape;
  bool big_endian = false;
  bool fortran_order = false;
};

/// Throws InputError.
NpyHeader parse_npy_header(std::string_view dictionary);

/// The dictionary for a little-endian, row-major array, without padding.
std::string format_npy_header(DType dtype, const Dims& shape);

}  // namespace foveal
