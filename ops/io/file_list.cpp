#include "ops/io/file_list.hpp"

#include "core/error.hpp"
#include "ops/io/input_file.hpp"

namespace foveal {
namespace {

namespace fs = std::filesystem;

std::string read_text(const fs::path& list) {
  try {
    InputFile file(list);
    std::string text = file.read_up_to(file.remaining());
    if (text.find('\0') != std::string::npos) throw InputError("is UTF-16 or not text; save it as UTF-8");
    return text;
  } catch (const InputError& error) {
    throw UsageError("the list {} {}", list.string(), error.what());
  }
}

// Lists that were joined have a byte order mark on later lines too. Windows's "Copy as path" adds quotes.
std::string_view path_in(std::string_view line) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
  line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
  line = line.substr(0, line.find_last_not_of(" \t") + 1);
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
  const std::string text = read_text(list);
  std::vector<Source> sources;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    const std::string_view path = path_in(std::string_view(text).substr(start, end - start));
    if (!path.empty()) sources.push_back({path, {}});
    start = end + 1;
  }
  if (sources.empty()) throw UsageError("the list {} names no files", list.string());
  name_from_common_parent(sources);
  return sources;
}

}  // namespace foveal
