#include "core/pipeline/variables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "core/error.hpp"
#include "core/suggest.hpp"

namespace foveal {
namespace {

using Type = YamlNode::Type;

constexpr std::string_view folder_variable = "pipeline_dir";
constexpr std::string_view environment_prefix = "env:";

bool is_name(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  });
}

Value plain_value(const YamlNode& node, const std::string& name) {
  if (node.type == Type::map) throw UsageError("{} takes a value or a list, not a map", name);
  if (node.type != Type::list) return node.type == Type::null ? Value() : Value(node.text);
  Value::List items;
  for (const YamlNode& item : node.items) items.push_back(plain_value(item, name));
  return items;
}

// One quoted scalar and nothing else. Text with that quote inside, such as 'a' or 'b', is not taken for one.
bool is_quoted(const std::string& text) {
  return (text.starts_with('\'') || text.starts_with('"')) && text.find(text[0], 1) == text.size() - 1;
}

}  // namespace

std::optional<Assignment> parse_assignment(std::string_view word) {
  const std::size_t equals = word.find('=');
  if (equals == std::string_view::npos || !is_name(word.substr(0, equals))) return std::nullopt;
  return Assignment{std::string(word.substr(0, equals)), std::string(word.substr(equals + 1))};
}

const Parameter* find_parameter(const Schema& schema, std::string_view name) {
  const auto found = std::ranges::find(schema.parameters, name, &Parameter::name);
  return found == schema.parameters.end() ? nullptr : &*found;
}

bool wants_text(const Parameter* parameter) {
  return parameter != nullptr && parameter->kind == Kind::text && parameter->nesting == Nesting::single;
}

Value parse_value(const Assignment& typed, bool as_text) {
  if (typed.text.empty()) return {};
  const std::size_t first = typed.text.find_first_not_of(' ');
  const bool is_list = !as_text && first != std::string::npos && typed.text[first] == '[';
  if (!is_list && !is_quoted(typed.text)) return typed.text;
  return plain_value(parse_yaml(typed.text, "the value of " + typed.name), typed.name);
}

Arguments parse_arguments(const Schema& schema, std::span<const Assignment> typed) {
  Arguments arguments;
  for (const Assignment& word : typed) {
    arguments.push_back({word.name, parse_value(word, wants_text(find_parameter(schema, word.name)))});
  }
  return arguments;
}

Variables::Variables(const std::filesystem::path& file, const YamlNode* declared,
                     std::span<const Assignment> given)
    : file_(file) {
  if (declared != nullptr && declared->type != Type::map && declared->type != Type::null) {
    refuse(*declared, "vars must be a map, with a line `name: value` for each variable");
  }
  for (std::size_t i = 0; declared != nullptr && i < declared->keys.size(); ++i) {
    const YamlNode& key = declared->keys[i];
    if (!is_name(key.text)) refuse(key, "a variable's name may hold only letters, digits, '_' and '-'");
    if (key.text == folder_variable) refuse(key, "pipeline_dir is built in; choose another name");
    names_.push_back(key.text);
    declared_[key.text] = &declared->items[i];
  }
  for (const Assignment& typed : given) {
    if (!declared_.contains(typed.name)) {
      throw UsageError("{} has no variable '{}'{}", file.string(), typed.name,
                       suggest_or_list(typed.name, names_));
    }
    if (!given_.emplace(typed.name, typed.text).second) {
      throw UsageError("the variable {} is given twice", typed.name);
    }
  }
}

Value Variables::expand(const YamlNode& node, bool as_text) {
  spend(node, 1, node.text.size());
  if (node.type == Type::map) refuse(node, "a value or a list belongs here, not a map");
  if (node.type != Type::list) return node.type == Type::null ? Value() : expand_scalar(node, as_text);
  Value::List items;
  for (const YamlNode& item : node.items) items.push_back(expand(item, false));
  return items;
}

Value Variables::expand_scalar(const YamlNode& node, bool as_text) {
  const std::string& text = node.text;
  std::string result;
  std::size_t done = 0;
  for (std::size_t start = text.find("${"); start != std::string::npos; start = text.find("${", done)) {
    result.append(text, done, start - done);
    if (start > done && text[start - 1] == '$') {
      result += '{';
      done = start + 2;
      continue;
    }
    const std::size_t end = text.find('}', start);
    if (end == std::string::npos) refuse(node, "'${' has no closing '}'; for the text itself, write '$${'");
    const std::string name = text.substr(start + 2, end - start - 2);
    if (start == 0 && end + 1 == text.size()) return look_up(name, node, as_text);
    const Value value = look_up(name, node, true);
    if (value.is<Value::List>())
      refuse(node, fmt::format("{} is a list, so it cannot be part of text", name));
    result += value.as<std::string>();
    done = end + 1;
  }
  return result.append(text, done);
}

Value Variables::look_up(const std::string& name, const YamlNode& user, bool as_text) {
  if (name == folder_variable) {
    const std::string folder = std::filesystem::absolute(file_).parent_path();
    spend(user, 1, folder.size());
    return folder;
  }
  if (name.starts_with(environment_prefix)) {
    const std::string variable = name.substr(environment_prefix.size());
    const char* text = std::getenv(variable.c_str());
    // An empty one would turn ${env:SCRATCH}/out into /out.
    if (text == nullptr || *text == '\0') {
      refuse(user, fmt::format("the environment variable {} is not set, or is empty", variable));
    }
    return from_outside({variable, text}, user, as_text);
  }

  const auto declared = declared_.find(name);
  if (declared == declared_.end()) {
    std::vector<std::string> names = names_;
    names.emplace_back(folder_variable);
    const std::string advice = suggest(name, names);
    refuse(user, fmt::format("unknown variable '{}'{}", name,
                             advice.empty() ? "; declare it under vars, or write ${env:NAME}" : advice));
  }
  if (std::ranges::contains(expanding_, name)) {
    refuse(user, fmt::format("variables form a cycle: {} -> {}", fmt::join(expanding_, " -> "), name));
  }
  if (expanding_.size() == limits_.depth) {
    refuse(user, fmt::format("variables use each other more than {} deep", limits_.depth));
  }
  expanding_.push_back(name);
  const auto given = given_.find(name);
  Value value = given == given_.end() ? expand(*declared->second, as_text)
                                      : from_outside({name, given->second}, user, as_text);
  expanding_.pop_back();
  if (value.empty()) refuse(user, fmt::format("the variable {0} has no value; pass {0}=...", name));
  return value;
}

Value Variables::from_outside(const Assignment& typed, const YamlNode& user, bool as_text) {
  spend(user, 1 + std::ranges::count(typed.text, ','), typed.text.size());
  return parse_value(typed, as_text);
}

void Variables::spend(const YamlNode& node, std::size_t values, std::size_t bytes) {
  values_ += values;
  bytes_ += bytes;
  if (values_ > limits_.values || bytes_ > limits_.text_bytes) {
    refuse(node, fmt::format("with its variables written out, the file passes {} values or {} MiB",
                             limits_.values, limits_.text_bytes >> 20));
  }
}

void Variables::refuse(const YamlNode& node, std::string_view why) const {
  throw UsageError("{}: {}", place_of(file_.string(), node), why);
}

}  // namespace foveal
