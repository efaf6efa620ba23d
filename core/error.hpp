// Foveal's exceptions. Any other that escapes means that the run itself failed.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace foveal {

/// The caller asked for something wrong: a pipeline, parameter, shape or dtype.
class UsageError : public std::invalid_argument {
 public:
  template <class... Arguments>
  explicit UsageError(fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : std::invalid_argument(fmt::format(format, std::forward<Arguments>(arguments)...)) {}
};

/// A UsageError that one parameter causes, so that a pipeline's message can point at its line.
class ParameterError : public UsageError {
 public:
  template <class... Arguments>
  ParameterError(std::string_view parameter, fmt::format_string<Arguments...> format,
                 Arguments&&... arguments)
      : UsageError(format, std::forward<Arguments>(arguments)...), parameter_(parameter) {}

  const std::string& parameter() const { return parameter_; }

 private:
  std::string parameter_;
};

/// One input cannot be read. The message gives the cause; whoever catches it adds the file's name.
class InputError : public std::runtime_error {
 public:
  template <class... Arguments>
  explicit InputError(fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : std::runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...)) {}
};

}  // namespace foveal
