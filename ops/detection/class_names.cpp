#include "ops/detection/class_names.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "core/error.hpp"
#include "ops/io/list_lines.hpp"
#include "ops/io/list_sources.hpp"
#include "ops/io/quoting.hpp"

namespace foveal {
namespace {

namespace fs = std::filesystem;

constexpr const char* key = "class_names";
constexpr std::array<std::string_view, 6> other_extensions{".yaml", ".yml",   ".json",
                                                           ".csv",  ".pbtxt", ".data"};

bool looks_like_a_file(const fs::path& name) {
  const std::string extension = name.extension();
  return extension.size() > 1 && std::all_of(extension.begin() + 1, extension.end(),
                                             [](unsigned char letter) { return std::isalpha(letter) != 0; });
}

std::vector<std::string> read_names(const fs::path& file) {
  std::vector<std::string> names;
  for_each_list_line(file, [&](std::string_view line) { names.emplace_back(line); });
  while (!names.empty() && names.back().empty()) names.pop_back();
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty()) {
      throw UsageError("line {} of {} is blank; remove it, or name its class", i + 1, file.string());
    }
    if (as_utf8(names[i]) != names[i]) {
      throw UsageError("line {} of {} is not UTF-8; save the file as UTF-8", i + 1, file.string());
    }
  }
  return names;
}

}  // namespace

Parameter class_names_parameter() {
  return {.name = key,
          .kind = Kind::text,
          .nesting = Nesting::list,
          .help = "a name for each class from 0 on, or a text file with one a line"};
}

std::vector<std::string> class_names_of(const Parameters& parameters) {
  std::vector<std::string> names;
  if (!parameters.has(key)) return names;
  for (const Value& name : parameters.list(key)) names.push_back(name.as<std::string>());
  if (names.size() == 1) {
    const fs::path file = names[0];
    if (has_extension(file, other_extensions)) {
      throw ParameterError(key, "class_names takes a list, or a text file with one name a line, but not {}",
                           names[0]);
    }
    try {
      std::error_code absent;
      if (looks_like_a_file(file) || fs::is_regular_file(file, absent)) names = read_names(file);
    } catch (const UsageError& error) {
      throw ParameterError(key, "{}", error.what());
    }
  }
  if (names.empty()) throw ParameterError(key, "class_names holds no names");
  return names;
}

}  // namespace foveal
