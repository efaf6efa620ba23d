#include "apps/foveal/command_line.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "core/error.hpp"
#include "core/plugin_loader.hpp"
#include "core/suggest.hpp"

namespace foveal::command {
namespace {

// CLI11's typed options are avoided: they read 010 as octal.
CLI::Option* add(CLI::App& app, const std::string& names, const std::string& help,
                 const std::function<void(const Words&)>& store) {
  return app.add_option(
      names,
      [store](const Words& words) {
        store(words);
        return true;
      },
      help);
}

void refuse_leftovers(const CLI::App& app) {
  Words options;
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) options.push_back("--" + name);
  }
  for (const std::string& word : app.remaining()) {
    if (word == "--") continue;
    const std::string advice = word.starts_with("--") ? suggest(word, options) : "";
    throw UsageError("unexpected '{}'{}", word,
                     advice.empty() ? "; see `" + app.get_name() + " --help`" : advice);
  }
}

}  // namespace

CommandLine::CommandLine(const std::string& subcommand, const std::string& summary)
    : app_(std::make_unique<CLI::App>(summary, "foveal " + subcommand)) {
  app_->allow_extras();
  option("--backend", "NAME", backend_, "auto, cuda, hip, openmp or serial");
  repeatable("--plugin", "LIB", plugins_, "Load a plugin: its file, or its name; repeatable");
}

CommandLine::~CommandLine() = default;

void CommandLine::positional(const std::string& name, std::string& target, const std::string& help,
                             bool required) {
  add(*app_, name, help, [&target](const Words& words) { target = words[0]; })->required(required);
}

void CommandLine::positionals(const std::string& name, Words& target, const std::string& help) {
  add(*app_, name, help, [&target](const Words& words) { target = words; })->take_all()->allow_extra_args();
}

void CommandLine::flag(const std::string& names, bool& target, const std::string& help) {
  app_->add_flag_callback(names, [&target] { target = true; }, help);
}

void CommandLine::option(const std::string& names, const std::string& placeholder,
                         std::optional<std::string>& target, const std::string& help) {
  add(*app_, names, help, [&target](const Words& words) { target = words[0]; })->type_name(placeholder);
}

void CommandLine::repeatable(const std::string& names, const std::string& placeholder, Words& target,
                             const std::string& help) {
  add(*app_, names, help, [&target](const Words& words) { target = words; })
      ->type_name(placeholder)
      ->take_all();
}

template <class Input>
bool CommandLine::parse_any(Input input) {
  try {
    app_->parse(std::move(input));
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app_->help());
    return false;
  } catch (const CLI::ParseError& error) {
    throw UsageError("{}; see `{} --help`", error.what(), app_->get_name());
  }
  refuse_leftovers(*app_);
  backend();  // refuses an unknown name
  for (const std::string& plugin : plugins_) {
    plugin.find_first_of("./") == std::string::npos ? load_plugin(plugin) : load_plugin_file(plugin);
  }
  return true;
}

// CLI11 takes the words from the back.
bool CommandLine::parse(const Words& words) { return parse_any(Words(words.rbegin(), words.rend())); }

bool CommandLine::parse_line(const std::string& line) { return parse_any(line); }

std::optional<Backend> CommandLine::backend() const {
  if (!backend_) return std::nullopt;
  return parse_backend(*backend_).value_or(built_backends().front());
}

}  // namespace foveal::command
