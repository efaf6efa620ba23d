#include "ops/io/file_list.hpp"

#include "core/error.hpp"
#include "ops/io/list_lines.hpp"

namespace foveal {
namespace {

namespace fs = std::filesystem;

// Calls `use` with each path as it is typed, and in full.
void for_each_path(const fs::path& list, FunctionRef<std::string_view, std::string_view> use) {
  const fs::path current = fs::current_path();
  std::error_code absent;
  for_each_list_line(list, [&](std::string_view line) {
    // Windows's "Copy as path" adds quotes.
    if (line.size() >= 2 && line.starts_with('"') && line.ends_with('"'))
      line = line.substr(1, line.size() - 2);
    const bool is_comment =
        (line == "#" || line.starts_with("# ")) && !fs::exists(fs::symlink_status(line, absent));
    if (line.empty() || is_comment) return;
    std::string full = (current / line).lexically_normal();
    if (full.size() > 1 && full.ends_with('/')) full.pop_back();
    use(line, full);
  });
}

}  // namespace

Sources read_file_list(const fs::path& list) {
  std::optional<std::string> common;
  for_each_path(list, [&](std::string_view /*typed*/, std::string_view full) {
    if (!common) common = full;
    common->erase(std::ranges::mismatch(*common, full).in1, common->end());
  });
  if (!common) throw UsageError("the list {} names no files", list.string());
  common->resize(common->rfind('/') + 1);

  Sources sources;
  for_each_path(list, [&](std::string_view typed, std::string_view full) {
    if (!full.starts_with(*common)) throw UsageError("the list {} changed while it was read", list.string());
    sources.add({typed, std::string(full.substr(common->size()))});
  });
  return sources;
}

}  // namespace foveal
