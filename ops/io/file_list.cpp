#include "ops/io/file_list.hpp"

#include "core/error.hpp"
#include "ops/io/list_lines.hpp"

namespace foveal {
namespace {

namespace fs = std::filesystem;

// Windows's "Copy as path" adds quotes.
std::string_view path_in(std::string_view line) {
  const bool quoted = line.size() >= 2 && line.starts_with('"') && line.ends_with('"');
  return quoted ? line.substr(1, line.size() - 2) : line;
}

void name_from_common_parent(std::vector<Source>& sources) {
  const fs::path current = fs::current_path();
  for (Source& source : sources) {
    source.name = (current / source.file).lexically_normal();
    if (source.name.size() > 1 && source.name.ends_with('/')) source.name.pop_back();
  }
  std::string_view common = sources.front().name;
  for (const Source& source : sources) {
    common = {common.begin(), std::ranges::mismatch(common, std::string_view(source.name)).in1};
  }
  const std::size_t parent_length = common.rfind('/') + 1;
  for (Source& source : sources) source.name.erase(0, parent_length);
}

}  // namespace

std::vector<Source> read_file_list(const fs::path& list) {
  std::vector<Source> sources;
  for (const std::string& line : read_list_lines(list)) {
    if (const std::string_view path = path_in(line); !path.empty()) sources.push_back({path, {}});
  }
  if (sources.empty()) throw UsageError("the list {} names no files", list.string());
  name_from_common_parent(sources);
  return sources;
}

}  // namespace foveal
