// Reads a pipeline from YAML. It needs no backend, so mistakes are found on machines without a GPU too.
#pragma once

#include "core/pipeline/description.hpp"
#include "core/pipeline/variables.hpp"

namespace foveal {

/// `variables` replace the defaults under the file's `vars`. Throws UsageError, with "file:line:column".
/// Parameters are checked later, by Plan or build_graph.
PipelineDescription load_pipeline(const std::filesystem::path& file,
                                  std::span<const Assignment> variables = {});

/// The same for text in memory. `file` names it in messages, and gives `${pipeline_dir}`.
PipelineDescription parse_pipeline(const std::string& text, const std::filesystem::path& file,
                                   std::span<const Assignment> variables = {});

}  // namespace foveal
