#include "core/component.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>

#include "core/error.hpp"
#include "core/library_folder.hpp"

namespace foveal {
namespace {

namespace fs = std::filesystem;

std::mutex loading;

fs::path folder() { return library_folder() / "foveal"; }

const Component* load(std::string_view name) {
  const fs::path file = folder() / fmt::format("{}.so", name);
  if (!fs::exists(file)) return nullptr;
  void* module = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module == nullptr ? nullptr : dlsym(module, "foveal_component");
  if (entry == nullptr)
    throw std::runtime_error(fmt::format("cannot load the {} component: {}", name, dlerror()));
  return reinterpret_cast<const Component* (*)()>(entry)();
}

}  // namespace

const Component* find_component(std::string_view name) {
  const std::lock_guard lock(loading);
  static std::map<std::string, const Component*, std::less<>> loaded;
  const auto found = loaded.find(name);
  return found != loaded.end() ? found->second : loaded.emplace(name, load(name)).first->second;
}

const Component& require_component(std::string_view name, std::string_view needed_by) {
  if (const Component* found = find_component(name)) return *found;
  throw UsageError("{} needs the {} component, which this Foveal was built without; see docs/building.md",
                   needed_by, name);
}

std::vector<std::string> built_components() {
  std::vector<std::string> names;
  std::error_code absent;
  for (const fs::path& file : fs::directory_iterator(folder(), absent)) {
    if (file.extension() == ".so") names.push_back(file.stem());
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace foveal
