// foveal explain: checks a pipeline and tells how it would run.
#include "core/pipeline/explain.hpp"

#include <fmt/core.h>

#include "apps/foveal/commands.hpp"
#include "core/pipeline/load.hpp"

namespace foveal::command {

Exit explain(const Words& words) {
  std::string file;
  Words variables;
  bool no_fuse = false;
  CommandLine line("explain", "Checks a pipeline, and prints its steps, groups, kernels and memory.");
  line.positional("PIPELINE", file, "A YAML file");
  line.positionals("VARIABLES", variables, "var=value, for those that the file declares");
  line.flag("--no-fuse", no_fuse, "Plan each step on its own");
  if (!line.parse(words)) return Exit::done;
  const Plan plan(load_pipeline(file, assignments(variables)), {!no_fuse, line.backend()});
  fmt::print("{}", explain_plan(plan));
  return Exit::done;
}

}  // namespace foveal::command
