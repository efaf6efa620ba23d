#include "ops/io/list_lines.hpp"

#include "core/error.hpp"
#include "ops/io/input_file.hpp"

namespace foveal {
namespace {

// Lists that were joined have a byte order mark on later lines too.
std::string_view trimmed(std::string_view line) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
  line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
  return line.substr(0, line.find_last_not_of(" \t") + 1);
}

}  // namespace

void for_each_list_line(const std::filesystem::path& list, FunctionRef<std::string_view> use) {
  try {
    InputFile file(list);
    std::string line;
    char last = '\n';
    while (file.remaining() > 0) {
      for (const char letter : file.read_up_to(Index{1} << 16)) {
        if (letter == '\0') throw InputError("is UTF-16 or not text; save it as UTF-8");
        if (letter != '\r' && letter != '\n') {
          line += letter;
        } else if (letter == '\r' || last != '\r') {
          use(trimmed(line));
          line.clear();
        }
        last = letter;
      }
    }
    if (!line.empty()) use(trimmed(line));
  } catch (const InputError& error) {
    throw UsageError("the list {} {}", list.string(), error.what());
  }
}

}  // namespace foveal
