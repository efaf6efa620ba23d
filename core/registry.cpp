#include "core/registry.hpp"

#include <map>

#include "core/error.hpp"
#include "core/suggest.hpp"

namespace foveal {
namespace {

auto& by_name() {
  static std::map<std::string, Definition, std::less<>> definitions;
  return definitions;
}

auto& rules() {
  static std::vector<FusionRule> list;
  return list;
}

}  // namespace

bool Registry::add(Definition definition) {
  const std::string name = definition.schema.name;
  if (!by_name().emplace(name, std::move(definition)).second) {
    throw UsageError("an op named '{}' is already registered", name);
  }
  return true;
}

bool Registry::add(FusionRule rule) {
  rules().push_back(std::move(rule));
  return true;
}

const Definition& Registry::find(std::string_view name) {
  if (const auto found = by_name().find(name); found != by_name().end()) return found->second;
  std::vector<std::string> names;
  for (const auto& entry : by_name()) names.push_back(entry.first);
  const std::string advice = suggest(name, names);
  throw UsageError("unknown op '{}'{}", name, advice.empty() ? "; `foveal ops` lists them" : advice);
}

std::vector<const Definition*> Registry::definitions() {
  std::vector<const Definition*> list;
  for (const auto& entry : by_name()) list.push_back(&entry.second);
  return list;
}

const std::vector<FusionRule>& Registry::fusion_rules() { return rules(); }

}  // namespace foveal
