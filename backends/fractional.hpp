// The type of a result that has fractions.
#pragma once

#include <type_traits>

namespace foveal {

/// Floats keep their type, and integers give float.
template <class T>
using FractionalOf = std::conditional_t<std::is_integral_v<T>, float, T>;

}  // namespace foveal
