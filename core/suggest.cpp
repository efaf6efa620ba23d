#include "core/suggest.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

namespace foveal {
namespace {

// Levenshtein's, blind to letter case.
std::size_t distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const bool same = std::tolower(letter) == std::tolower(static_cast<unsigned char>(b[j - 1]));
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (same ? 0 : 1)}));
    }
  }
  return row.back();
}

}  // namespace

std::string suggest(std::string_view typed, std::span<const std::string> names) {
  const std::string* nearest = nullptr;
  std::size_t least = std::string::npos;
  for (const std::string& name : names) {
    const std::size_t edits = distance(typed, name);
    const bool extends =
        std::min(typed.size(), name.size()) >= 3 && (typed.starts_with(name) || name.starts_with(typed));
    if (edits < least && (extends || 2 * edits <= std::max(typed.size(), name.size()))) {
      nearest = &name;
      least = edits;
    }
  }
  return nearest == nullptr ? "" : "; did you mean '" + *nearest + "'?";
}

std::string suggest_or_list(std::string_view typed, std::span<const std::string> names) {
  if (names.empty()) return "; it has none";
  const std::string advice = suggest(typed, names);
  return advice.empty() ? fmt::format("; it has {}", fmt::join(names, ", ")) : advice;
}

}  // namespace foveal
