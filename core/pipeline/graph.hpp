// A pipeline whose steps are checked against their schemas and joined by numbered values.
#pragma once

#include "core/pipeline/description.hpp"
#include "core/registry.hpp"

namespace foveal {

/// Exactly one of `op`, `reader` and `writer` is set.
struct Step {
  std::string name;   // the op's
  std::string where;  // starts a message: "detect.yaml:14:11: step 4 (normalize)"
  std::shared_ptr<const Op> op{};
  std::shared_ptr<const Reader> reader{};
  std::shared_ptr<Writer> writer{};
  std::vector<int> inputs{};
  std::vector<int> outputs{};  // a writer's are its inputs
  std::optional<Backend> backend{};
  std::vector<std::filesystem::path> named_files{};  // that exist and that it may read, such as a model
  std::filesystem::path output_path{};               // a writer's `path`
  std::string settings{};  // the op, and each other parameter that is not its default
};

/// A reader, if there is one, is the first step. Without one, the caller supplies the first step's inputs.
struct Graph {
  std::vector<Step> steps;
  std::vector<std::string> value_names{};
  std::vector<int> sources{};  // the values that the reader or the caller gives
  std::vector<int> results{};  // the last step's outputs
};

/// The names in `connections`, sorted into the order of the op's input ports. Throws ParameterError, for
/// "in", unless each port gets as many as it takes.
std::vector<std::string> in_port_order(std::span<const Connection> connections, std::span<const Port> ports,
                                       const Parameters& parameters);

/// What the writers read, and then the last step's outputs; each once.
std::vector<int> final_values(const Graph& graph);

/// Throws UsageError, with the place of the mistake.
Graph build_graph(const PipelineDescription& description);

}  // namespace foveal
