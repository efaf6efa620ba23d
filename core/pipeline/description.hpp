// A pipeline as its author wrote it, in a file or in code: nothing in it has been checked against the ops.
#pragma once

#include <map>
#include <optional>

#include "backends/runtime.hpp"
#include "core/parameters.hpp"

namespace foveal {

/// One entry of a step's `in`.
struct Connection {
  std::string port;  // empty: the next port in order
  std::vector<std::string> names;
};

struct StepDescription {
  std::string op;
  Arguments arguments{};
  std::optional<std::vector<Connection>> in{};
  std::optional<std::vector<std::string>> out{};
  std::optional<Backend> backend{};

  /// "file:line:column" of the step, and of each of its keys. Empty for a step built in code.
  std::string place{};
  std::map<std::string, std::string> key_places{};

  /// Where `out` is a map: the port of each of its names.
  std::vector<std::string> out_ports{};
};

enum class OnError : std::uint8_t { skip, stop };

struct PipelineDescription {
  std::vector<StepDescription> steps;
  Index batch_size = 16;
  Index batch_mib = 1024;  // of tensors, at which a batch takes no more inputs
  std::optional<Backend> backend{};
  OnError on_error = OnError::skip;
};

}  // namespace foveal
