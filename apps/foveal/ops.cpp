// foveal ops: lists the ops, or shows one's schema.
#include <fmt/core.h>

#include "apps/foveal/commands.hpp"
#include "core/error.hpp"
#include "core/pipeline/json_schema.hpp"
#include "core/plugin_loader.hpp"
#include "core/reference.hpp"
#include "core/registry.hpp"
#include "core/typed_header.hpp"

namespace foveal::command {

Exit ops(const Words& words) {
  std::string name;
  bool markdown = false;
  bool cpp = false;
  bool json_schema = false;
  CommandLine line("ops", "Lists the ops, or shows one op's ports and parameters.");
  line.positional("NAME", name, "An op", false);
  line.flag("--markdown", markdown, "Print the op reference, docs/ops.md");
  line.flag("--cpp", cpp, "Print the typed functions, ops/api/functions.hpp");
  line.flag("--json-schema", json_schema, "Print a JSON Schema of pipeline files, for editors");
  if (!line.parse(words)) return Exit::done;
  if (int{cpp} + int{json_schema} + int{markdown || !name.empty()} > 1)
    throw UsageError("--cpp and --json-schema each stand alone, and cover all ops");
  if (name.empty() && (markdown || cpp)) {
    // The same on every machine, so without the search path's plugins.
    fmt::print("{}", cpp ? ops_as_cpp() : ops_as_markdown());
  } else if (name.empty()) {
    const std::vector<Plugin> plugins = load_all_plugins();
    fmt::print("{}", json_schema ? pipeline_json_schema() : list_ops());
    for (const Plugin& plugin : plugins) {
      if (!plugin.refusal.empty()) complain(plugin.refusal);
    }
  } else {
    const Schema& schema = Registry::find(name).schema;
    fmt::print("{}", markdown ? op_as_markdown(schema) : describe_op(schema));
  }
  return Exit::done;
}

}  // namespace foveal::command
