#include "core/registry.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "core/error.hpp"
#include "core/plugin_loader.hpp"
#include "core/suggest.hpp"

namespace foveal {
namespace {

struct Additions {
  std::vector<Definition> definitions{};
  std::vector<FusionRule> rules{};
};

struct Contents {
  std::mutex mutex;
  std::map<std::string, Definition, std::less<>> definitions;
  std::vector<FusionRule> rules;
};

Contents& contents() {
  static Contents registered;
  return registered;
}

thread_local Additions* held_back = nullptr;

void commit(Additions additions) {
  const std::lock_guard lock(contents().mutex);
  std::map<std::string, Definition, std::less<>> added;
  for (Definition& definition : additions.definitions) {
    const std::string name = definition.schema.name;
    if (contents().definitions.contains(name) || !added.emplace(name, std::move(definition)).second) {
      throw UsageError("an op named '{}' is already registered", name);
    }
  }
  contents().definitions.merge(added);
  std::ranges::move(additions.rules, std::back_inserter(contents().rules));
}

const Definition* registered_as(std::string_view name) {
  const std::lock_guard lock(contents().mutex);
  const auto found = contents().definitions.find(name);
  return found == contents().definitions.end() ? nullptr : &found->second;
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
