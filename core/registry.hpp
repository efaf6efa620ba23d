// Ops by name, and the rules that merge them.
#pragma once

#include <functional>
#include <memory>
#include <type_traits>

#include "core/op.hpp"

namespace foveal {

/// Exactly one of the three makers is set.
struct Definition {
  Schema schema;
  std::function<std::shared_ptr<const Op>(const Parameters&)> make_op{};
  std::function<std::shared_ptr<const Reader>(const Parameters&)> make_reader{};
  std::function<std::shared_ptr<Writer>(const Parameters&)> make_writer{};
};

/// What a fusion rule makes of two ops, the second of which reads the first's outputs and nothing else.
struct Fusion {
  std::shared_ptr<const Op> merged{};  // gives what the two would, in one go
  std::string obstacle{};              // why not, where the rule knows both ops but cannot merge them
};

using FusionRule = std::function<Fusion(const Op& first, const Op& second)>;

/// Safe to use from several threads. It only grows, and a definition stays where it is.
class Registry {
 public:
  /// Throws UsageError if the name is taken. Returns true, to initialise a constant with.
  static bool add(Definition definition);
  static bool add(FusionRule rule);

  /// Holds back what `body` adds until it returns. If it throws, or a name is taken, nothing is added.
  /// `names` gets those of its ops, also where one is taken.
  static void add_all_or_none(FunctionRef<> body, std::vector<std::string>& names);

  /// Looks among the plugins for a name that is not registered. Throws UsageError, naming the nearest op.
  static const Definition& find(std::string_view name);

  /// Sorted by name.
  static std::vector<const Definition*> definitions();
  static std::vector<FusionRule> fusion_rules();
};

/// Registers T, an Op, a Reader or a Writer: `const bool registered = register_op<Flip>(schema());`
template <class T>
bool register_op(Schema schema) {
  Definition definition{std::move(schema)};
  const auto make = [](const Parameters& parameters) { return std::make_shared<T>(parameters); };
  if constexpr (std::is_base_of_v<Reader, T>) {
    definition.make_reader = make;
  } else if constexpr (std::is_base_of_v<Writer, T>) {
    definition.make_writer = make;
  } else {
    definition.make_op = make;
  }
  return Registry::add(std::move(definition));
}

}  // namespace foveal
