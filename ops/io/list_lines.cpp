#include "ops/io/list_lines.hpp"

#include "core/error.hpp"
#include "ops/io/input_file.hpp"

namespace foveal {
namespace {

std::string read_text(const std::filesystem::path& list) {
  try {
    InputFile file(list);
    std::string text = file.read_up_to(file.remaining());
    if (text.find('\0') != std::string::npos) throw InputError("is UTF-16 or not text; save it as UTF-8");
    return text;
  } catch (const InputError& error) {
    throw UsageError("the list {} {}", list.string(), error.what());
  }
}

// Lists that were joined have a byte order mark on later lines too.
std::string_view trimmed(std::string_view line) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
  line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
  return line.substr(0, line.find_last_not_of(" \t") + 1);
}

}  // namespace

std::vector<std::string> read_list_lines(const std::filesystem::path& list) {
  const std::string text = read_text(list);
  std::vector<std::string> lines;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    lines.emplace_back(trimmed(std::string_view(text).substr(start, end - start)));
    start = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
  }
  return lines;
}

}  // namespace foveal
