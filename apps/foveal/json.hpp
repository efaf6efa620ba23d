// All the JSON that the command writes. Bytes of a name that are not UTF-8 become U+FFFD.
#pragma once

#include "apps/foveal/bench_case.hpp"
#include "core/pipeline/run.hpp"

namespace foveal::command {

/// One line.
std::string to_json(const BenchResult& result);

/// What `foveal run` reports.
struct RunRecord {
  std::string pipeline;
  RunOptions options{};
  RunReport report{};
  std::optional<Backend> backend{};
  double seconds = 0;
  Exit exit = Exit::done;
  std::string error{};
};

std::string to_json(const RunRecord& record);

}  // namespace foveal::command
