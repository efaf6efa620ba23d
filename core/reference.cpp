#include "core/reference.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/registry.hpp"

namespace foveal {
namespace {

std::string about(const Port& port, bool is_input) {
  std::string text = port.help;
  if (!port.counted_by.empty()) text += fmt::format(" (one for each entry of `{}`)", port.counted_by);
  if (port.optional) text += is_input ? " (optional)" : " (computed only when asked for)";
  return text;
}

std::string default_of(const Parameter& parameter) {
  if (parameter.required) return "required";
  return parameter.fallback.empty() ? "none" : to_string(parameter.fallback);
}

std::string table_row(std::initializer_list<std::string_view> cells) {
  std::string row = "|";
  for (const std::string_view cell : cells) {
    row += ' ';
    for (const char letter : cell) {
      if (letter == '|') row += '\\';
      row += letter;
    }
    row += " |";
  }
  return row + '\n';
}

}  // namespace

std::string list_ops() {
  std::size_t width = 0;
  for (const Definition* op : Registry::definitions()) width = std::max(width, op->schema.name.size());
  std::string text;
  for (const Definition* op : Registry::definitions()) {
    text += fmt::format("{:<{}}  {}\n", op->schema.name, width, op->schema.summary);
  }
  return text;
}

std::string describe_op(const Schema& schema) {
  std::string text = fmt::format("{}: {}\n", schema.name, schema.summary);
  if (!schema.details.empty()) text += fmt::format("\n{}\n", schema.details);
  if (!schema.inputs.empty()) text += "\nInputs:\n";
  for (const Port& port : schema.inputs) text += fmt::format("  {}: {}\n", port.name, about(port, true));
  if (!schema.outputs.empty()) text += "\nOutputs:\n";
  for (const Port& port : schema.outputs) text += fmt::format("  {}: {}\n", port.name, about(port, false));
  if (!schema.parameters.empty()) text += "\nParameters:\n";
  for (const Parameter& parameter : schema.parameters) {
    text += fmt::format("  {} [{}]: {}\n      {}\n", parameter.name, default_of(parameter), parameter.help,
                        describe_type(parameter));
  }
  return text;
}

std::string op_as_markdown(const Schema& schema) {
  std::string text = fmt::format("## {}\n\n{}\n", schema.name, schema.summary);
  if (!schema.details.empty()) text += fmt::format("\n{}\n", schema.details);
  text += "\n| port | direction | holds |\n|---|---|---|\n";
  const auto code = [](const std::string& name) { return fmt::format("`{}`", name); };
  for (const Port& port : schema.inputs) text += table_row({code(port.name), "in", about(port, true)});
  for (const Port& port : schema.outputs) text += table_row({code(port.name), "out", about(port, false)});
  if (!schema.parameters.empty()) text += "\n| parameter | default | takes | meaning |\n|---|---|---|---|\n";
  for (const Parameter& parameter : schema.parameters) {
    text +=
        table_row({code(parameter.name), default_of(parameter), describe_type(parameter), parameter.help});
  }
  return text;
}

std::string ops_as_markdown() {
  std::string text =
      "# Ops\n\n"
      "`foveal ops --markdown > docs/ops.md` writes this page from the ops' schemas, so make changes there.\n"
      "[pipelines.md](pipelines.md) tells how steps are joined and how values are typed.\n"
      "[plugins.md](plugins.md) has the ops that plugins add, such as the one that runs a model.\n\n"
      "| op | what it does |\n|---|---|\n";
  for (const Definition* op : Registry::definitions()) {
    text += table_row({fmt::format("[`{0}`](#{0})", op->schema.name), op->schema.summary});
  }
  for (const Definition* op : Registry::definitions())
    text += fmt::format("\n{}", op_as_markdown(op->schema));
  return text;
}

}  // namespace foveal
