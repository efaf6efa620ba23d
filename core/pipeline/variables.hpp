// A pipeline's variables, and values typed outside a file.
#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "core/parameters.hpp"
#include "core/pipeline/yaml.hpp"

namespace foveal {

/// `name=text`, as typed on a command line.
struct Assignment {
  std::string name;
  std::string text;
};

/// Nothing unless `word` is a name (letters, digits, '_' and '-') followed by '='.
std::optional<Assignment> parse_assignment(std::string_view word);

/// Null if the schema has none of this name.
const Parameter* find_parameter(const Schema& schema, std::string_view name);

/// Whether the parameter takes one text, such as a path. `parameter` may be null.
bool wants_text(const Parameter* parameter);

/// Typed text as a value. It is YAML only if it is a list in brackets, and `as_text` is false, or is one
/// quoted scalar. Anything else stays as typed, for the schema to convert. Throws UsageError.
Value parse_value(const Assignment& typed, bool as_text);

/// `param=value` words as an op's arguments. Throws UsageError.
Arguments parse_arguments(const Schema& schema, std::span<const Assignment> typed);

/// Replaces `${...}` in a file's values. What a variable brings in from outside is never expanded again.
class Variables {
 public:
  /// `declared` is the file's `vars`, or null, and must outlive this. Throws UsageError.
  Variables(const std::filesystem::path& file, const YamlNode* declared, std::span<const Assignment> given);

  /// A scalar or nested lists, with `as_text` as in parse_value. Throws UsageError, with the place.
  Value expand(const YamlNode& node, bool as_text);

 private:
  Value expand_scalar(const YamlNode& node, bool as_text);
  Value look_up(const std::string& name, const YamlNode& user, bool as_text);
  Value from_outside(const Assignment& typed, const YamlNode& user, bool as_text);
  void spend(const YamlNode& node, std::size_t values, std::size_t bytes);
  [[noreturn]] void refuse(const YamlNode& node, std::string_view why) const;

  std::filesystem::path file_;
  std::vector<std::string> names_;
  std::map<std::string, const YamlNode*> declared_;
  std::map<std::string, std::string> given_;
  std::vector<std::string> expanding_;  // the outermost first
  YamlLimits limits_;
  std::size_t values_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace foveal
