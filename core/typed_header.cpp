#include "core/typed_header.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "core/registry.hpp"

namespace foveal {
namespace {

// "max_pool" as "MaxPool".
std::string type_name(const Schema& schema) {
  std::string name;
  char previous = '_';
  for (const char letter : schema.name) {
    if (letter != '_') name += previous == '_' ? static_cast<char>(std::toupper(letter)) : letter;
    previous = letter;
  }
  return name;
}

std::string member_type(const Parameter& parameter) {
  constexpr std::array kinds{"Switch", "Integer", "Real", "Text", "Text"};
  const bool is_number = parameter.kind == Kind::integer || parameter.kind == Kind::real;
  std::string type = fmt::format("{}{}", kinds[static_cast<std::size_t>(parameter.kind)],
                                 is_number && !parameter.words.empty() ? "OrWord" : "");
  for (int depth = 0; depth < static_cast<int>(parameter.nesting); ++depth)
    type = fmt::format("List<{}>", type);
  return type;
}

std::string step_struct(const Schema& schema) {
  std::string members;
  std::vector<std::string> arguments;
  for (const Parameter& parameter : schema.parameters) {
    std::string note = parameter.required ? " [required]" : "";
    if (!parameter.fallback.empty()) note = fmt::format(" [{}]", to_string(parameter.fallback));
    members +=
        fmt::format("  {} {}{{}};  // {}{}\n", member_type(parameter), parameter.name, parameter.help, note);
    arguments.push_back(fmt::format("{{\"{0}\", &{0}.value}}", parameter.name));
  }
  return fmt::format(
      "\n/// {}\nstruct {} {{\n{}  operator StepDescription() const {{ return {{\"{}\", given({{{}}})}}; "
      "}}\n}};\n",
      schema.summary, type_name(schema), members, schema.name, fmt::join(arguments, ", "));
}

// One function for the outputs that are always computed, and one more for each optional output.
std::string functions(const Schema& schema) {
  const bool inputs_vary = std::ranges::any_of(
      schema.inputs, [](const Port& port) { return port.optional || !port.counted_by.empty(); });
  std::vector<std::string> names;
  names.reserve(schema.inputs.size());
  for (const Port& port : schema.inputs) names.push_back(port.name);
  const std::string declared =
      inputs_vary ? fmt::format("const std::vector<Tensor>& inputs /* {} */", fmt::join(names, ", "))
                  : fmt::format("const Tensor& {}", fmt::join(names, ", const Tensor& "));
  const std::string passed = inputs_vary ? "inputs" : fmt::format("{{{}}}", fmt::join(names, ", "));
  const bool is_bare = std::ranges::none_of(schema.parameters, &Parameter::required);

  std::string text;
  for (std::size_t count = std::ranges::count(schema.outputs, false, &Port::optional);
       count <= schema.outputs.size(); ++count) {
    const Port& last = schema.outputs.at(count - 1);
    text += fmt::format(
        "inline {} {}{}({}, const ops::{}& parameters{}, const CallOptions& options = {{}}) {{\n"
        "  return setting::call_for<{}>(parameters, {}, options);\n}}\n",
        count == 1 ? "Tensor" : fmt::format("std::array<Tensor, {}>", count), schema.name,
        last.optional ? "_with_" + last.name : "", declared, type_name(schema), is_bare ? " = {}" : "", count,
        passed);
  }
  return text;
}

}  // namespace

std::string ops_as_cpp() {
  std::string structs;
  std::string calls;
  for (const Definition* definition : Registry::definitions()) {
    if (!definition->make_op) continue;
    structs += step_struct(definition->schema);
    calls += functions(definition->schema);
  }
  return fmt::format(
      "// Each op's parameters as a struct, which is also a step of a Pipeline, and a function that calls "
      "the op.\n"
      "// `foveal ops --cpp > ops/api/functions.hpp` writes this file from the schemas, so make changes "
      "there.\n"
      "// clang-format off\n#pragma once\n\n#include \"core/api/setting.hpp\"\n\n"
      "namespace foveal::ops {{\n\nusing namespace setting;\n{}\n}}  // namespace foveal::ops\n\n"
      "// The inner namespace keeps these names apart from the library's own.\n"
      "namespace foveal {{\ninline namespace typed {{\n\n{}\n}}  // namespace typed\n}}  // namespace "
      "foveal\n",
      structs, calls);
}

}  // namespace foveal
