// Helpers for the dtypes of boxes and scores.
#pragma once

#include "core/dtype.hpp"

namespace foveal {

/// Calls `body(T{})` with the type of a float dtype.
template <class Body>
void with_float_type(DType dtype, const Body& body) {
  with_type(dtype, [&](auto zero) {
    if constexpr (!std::is_integral_v<decltype(zero)>) body(zero);
  });
}

/// One element of an array whose dtype is known only at run time.
template <class Real>
FOVEAL_FUNCTION Real load_as(DType dtype, const void* values, Index position) {
  return with_type(
      dtype, [&](auto zero) { return widen<Real>(static_cast<const decltype(zero)*>(values)[position]); });
}

}  // namespace foveal
