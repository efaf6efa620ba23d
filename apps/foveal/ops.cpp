// foveal ops: lists the ops, or shows one's schema.
#include <fmt/core.h>

#include "apps/foveal/commands.hpp"
#include "core/plugin_loader.hpp"
#include "core/reference.hpp"
#include "core/registry.hpp"

namespace foveal::command {

Exit ops(const Words& words) {
  std::string name;
  bool markdown = false;
  CommandLine line("ops", "Lists the ops, or shows one op's ports and parameters.");
  line.positional("NAME", name, "An op", false);
  line.flag("--markdown", markdown, "Print the op reference, docs/ops.md");
  if (!line.parse(words)) return Exit::done;
  if (name.empty() && markdown) {
    fmt::print("{}", ops_as_markdown());  // the same on every machine, so without the search path's plugins
  } else if (name.empty()) {
    const std::vector<Plugin> plugins = load_all_plugins();
    fmt::print("{}", list_ops());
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
