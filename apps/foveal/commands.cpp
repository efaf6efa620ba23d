#include "apps/foveal/commands.hpp"

#include <cctype>
#include <cstdio>

#include "core/error.hpp"

namespace foveal::command {

void complain(std::string_view message) {
  std::string line = "foveal: ";
  for (const unsigned char letter : message) {
    line += std::iscntrl(letter) != 0 ? fmt::format("\\x{:02x}", letter)
                                      : std::string(1, static_cast<char>(letter));
  }
  line += '\n';
  static_cast<void>(std::fputs(line.c_str(), stderr));  // a closed stderr must not end the run
}

Exit exit_for(const std::exception& error) {
  return dynamic_cast<const std::invalid_argument*>(&error) != nullptr ? Exit::bad_usage : Exit::failed;
}

Index integer_option(const std::string& option, const std::string& text, Index least) {
  const Parameter parameter{
      .name = option, .kind = Kind::integer, .help = "", .least = static_cast<double>(least)};
  return convert(parameter, text).as<Index>();
}

std::vector<Assignment> assignments(const Words& words) {
  std::vector<Assignment> result;
  for (const std::string& word : words) {
    const auto assignment = parse_assignment(word);
    if (!assignment) {
      throw UsageError("'{}' is not name=value; quote a value that holds spaces or a pattern", word);
    }
    result.push_back(*assignment);
  }
  return result;
}

void with_layout_advice(bool has_layout, FunctionRef<> body) {
  try {
    body();
  } catch (const UsageError& error) {
    if (has_layout || !std::string_view(error.what()).contains("layout")) throw;
    throw UsageError("{} (name the axes with --layout, as in --layout NCHW)", error.what());
  }
}

}  // namespace foveal::command
