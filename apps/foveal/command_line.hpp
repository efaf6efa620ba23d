// A subcommand's options. This keeps CLI11, which is slow to compile, in one file.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/runtime.hpp"

namespace CLI {
class App;
}

namespace foveal::command {

using Words = std::vector<std::string>;

/// Every subcommand has --backend and --plugin. A target keeps its value unless its option is given.
class CommandLine {
 public:
  CommandLine(const std::string& subcommand, const std::string& summary);
  CommandLine(const CommandLine&) = delete;
  CommandLine& operator=(const CommandLine&) = delete;
  ~CommandLine();

  void positional(const std::string& name, std::string& target, const std::string& help,
                  bool required = true);
  void positionals(const std::string& name, Words& target, const std::string& help);
  void flag(const std::string& names, bool& target, const std::string& help);
  void option(const std::string& names, const std::string& placeholder, std::optional<std::string>& target,
              const std::string& help);
  void repeatable(const std::string& names, const std::string& placeholder, Words& target,
                  const std::string& help);

  /// False if help was asked for, which has then been printed. Throws UsageError.
  bool parse(const Words& words);

  /// The same for a line of words, which may be quoted.
  bool parse_line(const std::string& line);

  /// Empty without --backend. `auto` gives this build's fastest, so that it overrides a pipeline's choice.
  std::optional<Backend> backend() const;

 private:
  template <class Input>
  bool parse_any(Input input);

  std::unique_ptr<CLI::App> app_;
  std::optional<std::string> backend_;
  Words plugins_;
};

}  // namespace foveal::command
