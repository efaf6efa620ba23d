// foveal ops: lists the ops, or shows one's schema.
#include <fmt/core.h>

#include "apps/foveal/commands.hpp"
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
  if (name.empty()) {
    fmt::print("{}", markdown ? ops_as_markdown() : list_ops());
  } else {
    const Schema& schema = Registry::find(name).schema;
    fmt::print("{}", markdown ? op_as_markdown(schema) : describe_op(schema));
  }
  return Exit::done;
}

}  // namespace foveal::command
