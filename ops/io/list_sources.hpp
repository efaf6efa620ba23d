// Turns a reader's `path` into the job's inputs.
#pragma once

#include <span>

#include "core/schema.hpp"
#include "core/sources.hpp"

namespace foveal {

/// The files that `path` names, sorted by their relative names, none of which leads upwards. `extensions`,
/// in lower case and with the dot, are those that a search takes. Throws UsageError if there are no files.
Sources list_sources(const std::filesystem::path& path, std::span<const std::string_view> extensions);

/// Whether the file's extension, in any letter case, is one of `extensions`.
bool has_extension(const std::filesystem::path& file, std::span<const std::string_view> extensions);

/// The `path` of a reader's schema.
Parameter input_path_parameter();

}  // namespace foveal
