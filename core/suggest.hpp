#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace foveal {

/// "; did you mean 'x'?" for the name nearest to `typed`, or nothing if none is near.
std::string suggest(std::string_view typed, std::span<const std::string> names);

/// The same, but "; it has x, y" if none is near.
std::string suggest_or_list(std::string_view typed, std::span<const std::string> names);

/// The `name` members of `items`.
template <class Range>
std::vector<std::string> names_of(const Range& items) {
  std::vector<std::string> names;
  names.reserve(items.size());
  for (const auto& item : items) names.push_back(item.name);
  return names;
}

}  // namespace foveal
