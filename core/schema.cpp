#include "core/schema.hpp"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "core/error.hpp"
#include "core/suggest.hpp"

namespace foveal {
namespace {

bool same_word(const std::string& a, const char* b) { return strcasecmp(a.c_str(), b) == 0; }

template <class Number>
std::optional<Number> parse_plain(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::optional<double> parse_real(std::string_view text) {
  const std::size_t slash = text.find('/');
  if (slash == std::string_view::npos) return parse_plain<double>(text);
  const auto above = parse_plain<double>(text.substr(0, slash));
  const auto below = parse_plain<double>(text.substr(slash + 1));
  if (!above || !below || *below == 0) return std::nullopt;
  return *above / *below;
}

std::optional<double> real_of(const Value& value) {
  std::optional<double> real;
  if (value.is<double>()) real = value.as<double>();
  if (value.is<std::int64_t>()) real = static_cast<double>(value.as<std::int64_t>());
  if (value.is<std::string>()) real = parse_real(value.as<std::string>());
  return real && std::isfinite(*real) ? real : std::nullopt;
}

std::optional<std::int64_t> integer_of(const Value& value) {
  if (value.is<std::int64_t>()) return value.as<std::int64_t>();
  if (value.is<std::string>()) {
    if (const auto exact = parse_plain<std::int64_t>(value.as<std::string>())) return exact;
  }
  const auto real = real_of(value);
  if (!real || std::abs(*real) > 0x1p53 || *real != std::floor(*real)) return std::nullopt;
  return static_cast<std::int64_t>(*real);
}

Value boolean_of(const Value& value) {
  if (!value.is<std::string>()) return value.is<bool>() ? value : Value();
  constexpr std::array spellings{"false", "true", "no", "yes", "off", "on"};
  for (std::size_t i = 0; i < spellings.size(); ++i) {
    if (same_word(value.as<std::string>(), spellings[i])) return i % 2 == 1;
  }
  return {};
}

// Gives nothing where the value does not fit.
Value convert_single(const Parameter& parameter, const Value& value) {
  if (value.is<std::string>()) {
    for (const std::string& word : parameter.words) {
      if (same_word(value.as<std::string>(), word.c_str())) return word;
    }
  }
  const auto in_range = [&](double number) { return number >= parameter.least && number <= parameter.most; };
  switch (parameter.kind) {
    case Kind::boolean: return boolean_of(value);
    case Kind::integer: {
      const auto integer = integer_of(value);
      return integer && in_range(static_cast<double>(*integer)) ? Value(*integer) : Value();
    }
    case Kind::real: {
      const auto real = real_of(value);
      return real && in_range(*real) ? Value(*real) : Value();
    }
    case Kind::text: return value.empty() || value.is<Value::List>() ? Value() : Value(to_string(value));
    default: return {};
  }
}

Value convert_nested(const Parameter& parameter, const Value& value, int depth) {
  if (depth == 0) {
    Value converted = convert_single(parameter, value);
    if (!converted.empty()) return converted;
    const std::string typed = to_string(value);
    for (const Refusal& refusal : parameter.refusals) {
      if (same_word(typed, refusal.word.c_str())) {
        throw ParameterError(parameter.name, "{} cannot be '{}': {}", parameter.name, typed, refusal.reason);
      }
    }
    throw ParameterError(parameter.name, "{} must be {}, but {}{}", parameter.name, describe_type(parameter),
                         value.empty() ? "it has no value" : "got '" + typed + "'",
                         suggest(typed, parameter.words));
  }
  const bool is_list = value.is<Value::List>();
  const bool is_whole =
      is_list && (depth == 1 || std::ranges::any_of(value.as<Value::List>(), &Value::is<Value::List>));
  Value::List items;
  if (!is_whole) {
    items.push_back(convert_nested(parameter, value, depth - 1));
    return items;
  }
  items.reserve(value.as<Value::List>().size());
  for (const Value& item : value.as<Value::List>())
    items.push_back(convert_nested(parameter, item, depth - 1));
  return items;
}

}  // namespace

std::string describe_type(const Parameter& parameter) {
  constexpr std::array kinds{"true or false", "an integer", "a number", "text", "one of"};
  std::string text = kinds[static_cast<std::size_t>(parameter.kind)];
  const bool has_least = std::isfinite(parameter.least);
  const bool has_most = std::isfinite(parameter.most);
  if (has_least && has_most) {
    text += fmt::format(" from {} to {}", parameter.least, parameter.most);
  } else if (has_least || has_most) {
    text += fmt::format(" of at {} {}", has_least ? "least" : "most",
                        has_least ? parameter.least : parameter.most);
  }
  if (!parameter.words.empty()) {
    text += fmt::format("{} {}", parameter.kind == Kind::word ? "" : " or one of",
                        fmt::join(parameter.words, ", "));
  }
  constexpr std::array nestings{"", ", or a list of such", ", in a list or a list of lists"};
  return text + nestings[static_cast<std::size_t>(parameter.nesting)];
}

Value convert(const Parameter& parameter, const Value& value) {
  return convert_nested(parameter, value, static_cast<int>(parameter.nesting));
}

}  // namespace foveal
