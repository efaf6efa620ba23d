// A parameter's value.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <variant>
#include <vector>

#include "backends/recycling.hpp"

namespace foveal {

/// Nothing, a boolean, an integer, a real, text, or a list. YAML scalars arrive as text: the schema, not
/// their spelling, decides what they are.
class Value {
 public:
  using List = PooledVector<Value>;

  Value() = default;
  Value(bool value) : held_(value) {}
  template <std::integral T>
  Value(T value) : held_(static_cast<std::int64_t>(value)) {}
  Value(double value) : held_(value) {}
  Value(const char* text) : held_(std::string(text)) {}
  Value(std::string text) : held_(std::move(text)) {}
  Value(List list) : held_(std::move(list)) {}

  /// A list. There is no constructor from braces, since `Value{x}` would then mean both x and [x].
  static Value list(std::initializer_list<Value> items) { return List(items); }

  template <class Range>
  static Value list_of(const Range& items) {
    return List(items.begin(), items.end());
  }

  bool empty() const { return is<std::monostate>(); }

  /// T is bool, std::int64_t, double, std::string or List.
  template <class T>
  bool is() const {
    return std::holds_alternative<T>(held_);
  }
  template <class T>
  const T& as() const {
    return std::get<T>(held_);
  }

 private:
  std::variant<std::monostate, bool, std::int64_t, double, std::string, List> held_;
};

/// As it would be typed in YAML.
std::string to_string(const Value& value);

}  // namespace foveal
