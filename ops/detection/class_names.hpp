// The `class_names` of the steps that write or draw detections.
#pragma once

#include "core/parameters.hpp"

namespace foveal {

Parameter class_names_parameter();

/// The listed names, or those in the named file; none without the parameter. Throws ParameterError.
std::vector<std::string> class_names_of(const Parameters& parameters);

}  // namespace foveal
