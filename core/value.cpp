#include "core/value.hpp"

#include <fmt/format.h>

namespace foveal {

std::string to_string(const Value& value) {
  if (value.is<bool>()) return value.as<bool>() ? "true" : "false";
  if (value.is<std::int64_t>()) return std::to_string(value.as<std::int64_t>());
  if (value.is<double>()) return fmt::format("{}", value.as<double>());
  if (value.is<std::string>()) return value.as<std::string>();
  if (value.empty()) return "null";
  std::vector<std::string> items;
  for (const Value& item : value.as<Value::List>()) items.push_back(to_string(item));
  return fmt::format("[{}]", fmt::join(items, ", "));
}

}  // namespace foveal
