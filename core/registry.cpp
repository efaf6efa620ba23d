#include "core/registry.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "core/error.hpp"
#include "core/plugin_loader.hpp"
#include "core/suggest.hpp"
#include "core/variant.hpp"

namespace foveal {
namespace {

using Definitions = std::map<std::string, Definition, std::less<>>;

struct Additions {
  std::vector<Definition> definitions{};
  std::vector<FusionRule> rules{};
  std::vector<VariantDefinition> variants{};
};

struct Contents {
  std::mutex mutex;
  Definitions definitions;
  std::vector<FusionRule> rules;
  std::vector<VariantDefinition> variants;
  std::atomic<bool> has_variants{false};
};

Contents& contents() {
  static Contents registered;
  return registered;
}

thread_local Additions* held_back = nullptr;

std::vector<VariantDefinition> variants_of(std::string_view op) {
  const std::lock_guard lock(contents().mutex);
  std::vector<VariantDefinition> found;
  std::ranges::copy_if(contents().variants, std::back_inserter(found),
                       [&](const VariantDefinition& variant) { return variant.op == op; });
  return found;
}

void allow_variants(Definition& definition) {
  if (!definition.make_op) return;
  definition.make_op = [make = std::move(definition.make_op)](const Parameters& parameters) {
    if (!has_variants()) return make(parameters);
    return with_variants(make(parameters), parameters, variants_of(parameters.schema().name));
  };
}

void check_variant(const VariantDefinition& variant, const Definitions& added,
                   std::span<const VariantDefinition> earlier) {
  const auto has_op = [&](const Definitions& definitions) {
    return definitions.contains(variant.op) && definitions.at(variant.op).make_op;
  };
  if (!has_op(contents().definitions) && !has_op(added))
    throw UsageError("there is no op named '{}' to add a variant to", variant.op);
  for (const VariantDefinition& other : earlier) {
    if (other.op == variant.op && other.backend == variant.backend)
      throw UsageError("{} already has a variant on {}", variant.op, name_of(variant.backend));
  }
}

void commit(Additions additions) {
  const std::lock_guard lock(contents().mutex);
  Definitions added;
  for (Definition& definition : additions.definitions) {
    const std::string name = definition.schema.name;
    allow_variants(definition);
    if (contents().definitions.contains(name) || !added.emplace(name, std::move(definition)).second) {
      throw UsageError("an op named '{}' is already registered", name);
    }
  }
  std::vector<VariantDefinition> variants = contents().variants;
  for (VariantDefinition& variant : additions.variants) {
    check_variant(variant, added, variants);
    variants.push_back(std::move(variant));
  }
  contents().definitions.merge(added);
  std::ranges::move(additions.rules, std::back_inserter(contents().rules));
  contents().has_variants = !variants.empty();
  contents().variants = std::move(variants);
}

const Definition* registered_as(std::string_view name) {
  thread_local const Definition* last = nullptr;  // spares a loop of small calls the lock
  if (last != nullptr && last->schema.name == name) return last;
  const std::lock_guard lock(contents().mutex);
  const auto found = contents().definitions.find(name);
  return last = found == contents().definitions.end() ? nullptr : &found->second;
}

}  // namespace

bool Registry::add(Definition definition) {
  Additions own;
  (held_back == nullptr ? own : *held_back).definitions.push_back(std::move(definition));
  commit(std::move(own));
  return true;
}

bool Registry::add(FusionRule rule) {
  Additions own;
  (held_back == nullptr ? own : *held_back).rules.push_back(std::move(rule));
  commit(std::move(own));
  return true;
}

void add_variant(VariantDefinition definition) {
  Additions own;
  (held_back == nullptr ? own : *held_back).variants.push_back(std::move(definition));
  commit(std::move(own));
}

bool has_variants() { return contents().has_variants; }

void Registry::add_all_or_none(FunctionRef<> body, std::vector<std::string>& names) {
  Additions additions;
  Additions* const outer = std::exchange(held_back, &additions);
  try {
    body();
  } catch (...) {
    held_back = outer;
    throw;
  }
  held_back = outer;
  for (const Definition& definition : additions.definitions) names.push_back(definition.schema.name);
  commit(std::move(additions));
}

const Definition& Registry::find(std::string_view name) {
  if (const Definition* found = registered_as(name)) return *found;
  load_plugin_with_op(name);
  if (const Definition* found = registered_as(name)) return *found;
  std::vector<std::string> names;
  for (const Definition* definition : definitions()) names.push_back(definition->schema.name);
  const std::string advice = suggest(name, names);
  throw UsageError("unknown op '{}'{}", name, advice.empty() ? "; `foveal ops` lists them" : advice);
}

std::vector<const Definition*> Registry::definitions() {
  const std::lock_guard lock(contents().mutex);
  std::vector<const Definition*> list;
  for (const auto& entry : contents().definitions) list.push_back(&entry.second);
  return list;
}

std::vector<FusionRule> Registry::fusion_rules() {
  const std::lock_guard lock(contents().mutex);
  return contents().rules;
}

}  // namespace foveal
