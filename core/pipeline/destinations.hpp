// The checks that keep a run from destroying files.
#pragma once

#include "core/pipeline/graph.hpp"

namespace foveal {

/// The folder that holds `file`, or will once it is made, without links, "." or "..".
std::filesystem::path real_folder_of(const std::filesystem::path& file);

/// Throws UsageError if two results would share a file, or a result would replace one of the inputs.
/// `others` are further files that will be written.
void check_destinations_distinct(const Graph& graph, std::span<const Source> sources,
                                 std::span<const std::filesystem::path> others = {});

/// Throws UsageError if a result would replace any file.
void check_destinations_new(const Graph& graph, std::span<const Source> sources);

}  // namespace foveal
