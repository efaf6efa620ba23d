// The foveal command: finds the subcommand, and turns exceptions into messages and exit codes.
#include <array>
#include <cstdio>

#include "apps/foveal/commands.hpp"
#include "core/error.hpp"
#include "core/suggest.hpp"

namespace foveal::command {
namespace {

struct Subcommand {
  std::string name;
  const char* summary;
  Exit (*start)(const Words&);
};

Exit dispatch(const Words& words) {
  const std::array subcommands{
      Subcommand{"run", "run a pipeline over its files", run},
      Subcommand{"explain", "check a pipeline and tell how it would run", explain},
      Subcommand{"op", "run one op on .npy files", op},
      Subcommand{"bench", "time an op or a pipeline on random data", bench},
      Subcommand{"ops", "list the ops, or show one's parameters", ops},
      Subcommand{"info", "show versions, backends, devices and formats", info},
  };
  std::string usage = "Usage: foveal COMMAND [ARGUMENTS]\n\n";
  for (const Subcommand& subcommand : subcommands) {
    if (!words.empty() && words[0] == subcommand.name)
      return subcommand.start({words.begin() + 1, words.end()});
    usage += fmt::format("  {:<9}{}\n", subcommand.name, subcommand.summary);
  }
  usage += "\n`foveal COMMAND --help` gives a command's options, and `foveal --version` the version.\n";

  if (words.empty()) {
    fmt::print(stderr, "{}", usage);
    return Exit::bad_usage;
  }
  if (words[0] == "--version") {
    fmt::print("foveal {}\n", FOVEAL_VERSION);
  } else if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") {
    fmt::print("{}", usage);
  } else if (words[0].starts_with('-')) {
    throw UsageError("options such as {} follow the command; see `foveal --help`", words[0]);
  } else {
    throw UsageError("there is no command '{}'{}", words[0],
                     suggest_or_list(words[0], names_of(subcommands)));
  }
  return Exit::done;
}

}  // namespace
}  // namespace foveal::command

int main(int count, char** words) {
  using namespace foveal::command;
  try {
    const Exit exit = dispatch({words + 1, words + count});
    if (std::fflush(stdout) != 0) throw std::runtime_error("cannot write to standard output");
    return static_cast<int>(exit);
  } catch (const std::exception& error) {
    complain(error.what());
    return static_cast<int>(exit_for(error));
  }
}
