// The types of the typed functions' parameters. Each refuses at compile time what its kind cannot be; ranges,
// words and defaults stay with the schema.
#pragma once

#include <array>
#include <concepts>

#include "core/dispatcher.hpp"
#include "core/pipeline/description.hpp"

namespace foveal::setting {

template <class T>
concept Whole = std::integral<T> && !std::same_as<T, bool>;

template <class T>
concept Word = std::convertible_to<const T&, std::string_view> || std::same_as<T, DType>;

template <class Range, class Item>
concept RangeOf = std::is_convertible_v<decltype(*std::begin(std::declval<const Range&>())), Item>;

/// One value, or none for the schema's default.
template <Kind ItsKind, bool TakesWords>
struct Single {
  Single() = default;

  template <std::same_as<bool> T>
    requires(ItsKind == Kind::boolean)
  Single(T given) : value(given) {}

  template <Whole T>
    requires(ItsKind == Kind::integer || ItsKind == Kind::real)
  Single(T given) : value(given) {}

  template <std::floating_point T>
    requires(ItsKind == Kind::real)
  Single(T given) : value(static_cast<double>(given)) {}

  template <Word T>
    requires(TakesWords)
  Single(const T& given) : value(text_of(given)) {}

  Value value;

 private:
  static std::string text_of(std::string_view text) { return std::string(text); }
  static std::string text_of(DType dtype) { return text_of(name_of(dtype)); }
};

using Switch = Single<Kind::boolean, false>;
using Integer = Single<Kind::integer, false>;
using IntegerOrWord = Single<Kind::integer, true>;
using Real = Single<Kind::real, false>;
using RealOrWord = Single<Kind::real, true>;
using Text = Single<Kind::text, true>;

/// Entries in braces, any range of them, or one alone.
template <class Item>
struct List {
  List() = default;
  List(std::initializer_list<Item> items) : value(values_of(items)) {}

  template <class T>
    requires std::is_convertible_v<const T&, Item>
  List(const T& alone) : value(Item(alone).value) {}

  template <class Range>
    requires(!std::is_convertible_v<const Range&, Item> && RangeOf<Range, Item>)
  List(const Range& items) : value(values_of(items)) {}

  Value value;

 private:
  template <class Range>
  static Value::List values_of(const Range& items) {
    Value::List values;
    for (const auto& item : items) values.push_back(Item(item).value);
    return values;
  }
};

/// Those of `all` that have a value.
inline Arguments given(std::initializer_list<std::pair<const char*, const Value*>> all) {
  Arguments arguments;
  arguments.reserve(all.size());
  for (const auto& [name, value] : all) {
    if (!value->empty()) arguments.push_back({name, *value});
  }
  return arguments;
}

/// Calls `step` for its first `Count` outputs: a Tensor, or an array of several.
template <std::size_t Count>
auto call_for(const StepDescription& step, const std::vector<Tensor>& inputs, CallOptions options) {
  options.output_count = Count;
  std::vector<Tensor> results = call(step.op, inputs, step.arguments, options);
  if constexpr (Count == 1) {
    return std::move(results[0]);
  } else {
    std::array<Tensor, Count> array;
    std::move(results.begin(), results.begin() + Count, array.begin());
    return array;
  }
}

}  // namespace foveal::setting
