// YAML text as a tree that remembers where each part stood. Aliases and merge keys are resolved.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace foveal {

/// A pipeline file's limits. FOVEAL_YAML_LIMIT_FACTOR multiplies them; a wrong one throws UsageError.
struct YamlLimits {
  YamlLimits();

  std::size_t bytes = std::size_t{1} << 20;
  std::size_t steps = 1000;
  std::size_t depth = 32;
  std::size_t values = 200'000;  // with aliases written out
  std::size_t text_bytes = std::size_t{8} << 20;
};

struct YamlNode {
  enum class Type : std::uint8_t { null, scalar, list, map };

  Type type = Type::null;
  int line = 1;
  int column = 1;
  std::string text{};             // a scalar's
  std::vector<YamlNode> items{};  // a list's entries, or a map's values
  std::vector<YamlNode> keys{};   // a map's: scalars, none twice

  /// A map's value under `key`, or null.
  const YamlNode* find(std::string_view key) const;
};

/// "file:line:column".
std::string place_of(std::string_view file, const YamlNode& node);

/// The one document in `text`; `file` names it in messages. Throws UsageError.
YamlNode parse_yaml(const std::string& text, std::string_view file);

}  // namespace foveal
