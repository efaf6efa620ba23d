// The first line is a `name=value` from the command line, and the rest a pipeline. They load or are refused.
#include "core/error.hpp"
#include "core/pipeline/load.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace foveal;
  const std::string text(data, size);
  const std::size_t end = std::min(text.find('\n'), size);
  std::vector<Assignment> given;
  if (const auto assignment = parse_assignment(text.substr(0, end))) given.push_back(*assignment);
  try {
    for (const StepDescription& step : parse_pipeline(text.substr(end), "p.yaml", given).steps) {
      for (const Argument& argument : step.arguments) to_string(argument.value);
    }
  } catch (const UsageError&) {
    return 0;
  }
  return 0;
}
