// The values given to an op, checked against its schema.
#pragma once

#include <span>
#include <string_view>

#include "backends/portable.hpp"
#include "core/schema.hpp"

namespace foveal {

struct Argument {
  std::string name;
  Value value;
};

using Arguments = std::vector<Argument>;

/// Asking for a name that the schema lacks, or for the wrong type, is a bug in the op, and throws
/// std::runtime_error.
class Parameters {
 public:
  /// Converts, checks and fills in defaults. Throws ParameterError. The schema must outlive this.
  Parameters(const Schema& schema, std::span<const Argument> arguments);

  const Schema& schema() const { return *schema_; }

  /// Empty where the parameter was not given and has no default.
  const Value& operator[](std::string_view name) const;

  bool has(std::string_view name) const { return !(*this)[name].empty(); }
  bool boolean(std::string_view name) const { return held<bool>((*this)[name], name); }
  Index integer(std::string_view name) const { return held<Index>((*this)[name], name); }
  double real(std::string_view name) const { return held<double>((*this)[name], name); }
  const std::string& text(std::string_view name) const { return held<std::string>((*this)[name], name); }
  const Value::List& list(std::string_view name) const { return held<Value::List>((*this)[name], name); }

  /// A list's entries; none if it is absent.
  std::vector<Index> integers(std::string_view name) const { return entries<Index>(name); }
  std::vector<double> reals(std::string_view name) const { return entries<double>(name); }

  /// Where a word stands among its parameter's words, as the enumeration that lists them in that order.
  template <class Enum>
  Enum choice(std::string_view name) const {
    return static_cast<Enum>(word_index(name));
  }

 private:
  template <class T>
  const T& held(const Value& value, std::string_view name) const {
    if (!value.is<T>())
      refuse_to_read(name, value.empty() ? "which has no value; see `has`"
                                         : "as another kind or nesting than its schema's");
    return value.as<T>();
  }

  [[noreturn]] void refuse_to_read(std::string_view name, std::string_view how) const;

  template <class T>
  std::vector<T> entries(std::string_view name) const {
    std::vector<T> result;
    if (!has(name)) return result;
    for (const Value& item : list(name)) result.push_back(held<T>(item, name));
    return result;
  }

  std::size_t position(std::string_view name) const;
  std::size_t word_index(std::string_view name) const;

  const Schema* schema_;
  PooledVector<Value> values_;  // in the schema's order
};

}  // namespace foveal
