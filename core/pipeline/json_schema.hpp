#pragma once

#include <string>

namespace foveal {

/// A JSON Schema (draft 7) for pipeline files with the ops that are registered, for editors.
std::string pipeline_json_schema();

}  // namespace foveal
