// The subcommands, and what several of them need.
#pragma once

#include <exception>

#include "apps/foveal/command_line.hpp"
#include "backends/function_ref.hpp"
#include "core/pipeline/variables.hpp"

namespace foveal::command {

enum class Exit : std::uint8_t { done = 0, failed = 1, bad_usage = 2, inputs_skipped = 3, stopped = 4 };

/// Each takes the words after its name.
Exit run(const Words& words);
Exit explain(const Words& words);
Exit op(const Words& words);
Exit bench(const Words& words);
Exit ops(const Words& words);
Exit info(const Words& words);

/// Prints "foveal: message" on stderr, with control characters, which file names may hold, spelt out.
void complain(std::string_view message);

Exit exit_for(const std::exception& error);

/// An option's value as an integer of at least `least`. Throws UsageError.
Index integer_option(const std::string& option, const std::string& text, Index least);

/// Throws UsageError for a word that is not `name=value`.
std::vector<Assignment> assignments(const Words& words);

/// Adds to a complaint about a missing layout the option that gives one.
void with_layout_advice(bool has_layout, FunctionRef<> body);

}  // namespace foveal::command
