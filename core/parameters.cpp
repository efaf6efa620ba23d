#include "core/parameters.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/suggest.hpp"

namespace foveal {

Parameters::Parameters(const Schema& schema, std::span<const Argument> arguments)
    : schema_(&schema), values_(schema.parameters.size()) {
  for (const Argument& argument : arguments) {
    const std::size_t i = position(argument.name);
    if (i == values_.size()) {
      throw ParameterError(argument.name, "there is no parameter '{}'{}", argument.name,
                           suggest_or_list(argument.name, names_of(schema.parameters)));
    }
    if (!values_[i].empty()) throw ParameterError(argument.name, "{} is given twice", argument.name);
    values_[i] = convert(schema.parameters[i], argument.value);
  }
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const Parameter& parameter = schema.parameters[i];
    if (!values_[i].empty()) continue;
    if (parameter.required)
      throw ParameterError(parameter.name, "{} is missing ({})", parameter.name, parameter.help);
    if (!parameter.fallback.empty()) values_[i] = convert(parameter, parameter.fallback);
  }
}

const Value& Parameters::operator[](std::string_view name) const {
  const std::size_t i = position(name);
  if (i == values_.size()) refuse_to_read(name, "which its schema lacks");
  return values_[i];
}

void Parameters::refuse_to_read(std::string_view name, std::string_view how) const {
  throw std::runtime_error(
      fmt::format("the op {} has a fault: it reads the parameter {}, {}", schema_->name, name, how));
}

std::size_t Parameters::position(std::string_view name) const {
  return std::ranges::find(schema_->parameters, name, &Parameter::name) - schema_->parameters.begin();
}

std::size_t Parameters::word_index(std::string_view name) const {
  const std::string& word = text(name);
  const auto& words = schema_->parameters[position(name)].words;
  return std::ranges::find(words, word) - words.begin();
}

}  // namespace foveal
