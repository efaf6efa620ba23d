#pragma once

#include <string>

namespace foveal {

/// The C++ header with a typed function for each registered op, ops/api/functions.hpp.
std::string ops_as_cpp();

}  // namespace foveal
