#include "core/plugin_loader.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <list>
#include <map>
#include <sstream>

#include "core/library_folder.hpp"
#include "core/plugin.hpp"
#include "core/suggest.hpp"

namespace foveal {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view prefix = "libfoveal_";

// Recursive, because a plugin that starts may ask for another.
std::recursive_mutex loading;

std::list<Plugin>& known() {
  static std::list<Plugin> plugins;
  return plugins;
}

bool is_plain(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  });
}

std::string name_from(const fs::path& file) {
  const std::string stem = file.stem();
  return stem.starts_with(prefix) ? stem.substr(prefix.size()) : stem;
}

std::vector<std::string> search_path() {
  std::vector<std::string> folders;
  const char* variable = std::getenv("FOVEAL_PLUGIN_PATH");
  std::istringstream entries(variable == nullptr ? "" : variable);
  // An empty entry, as `$UNSET:/opt/plugins` leaves, must not stand for the current folder.
  for (std::string entry; std::getline(entries, entry, ':');) {
    if (!entry.empty()) folders.push_back(entry);
  }
  folders.push_back(library_folder());
  return folders;
}

// By name. Names are only ever compared with these, and never become part of a path.
std::map<std::string, fs::path, std::less<>> files_on_path() {
  std::map<std::string, fs::path, std::less<>> files;
  for (const std::string& folder : search_path()) {
    std::error_code unreadable;
    for (const fs::path& file : fs::directory_iterator(folder, unreadable)) {
      if (file.filename().string().starts_with(prefix) && file.extension() == ".so") {
        files.emplace(name_from(file), file);
      }
    }
  }
  return files;
}

const PluginEntry& open_checked(const fs::path& file) {
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const std::string_view why = dlerror();
    throw UsageError("{}{}", why,
                     why.contains("undefined symbol")
                         ? "; if it was built for another Foveal or Kokkos, build it again"
                         : "");
  }
  const auto* entry = static_cast<const PluginEntry*>(dlsym(library, "foveal_plugin"));
  if (entry == nullptr) throw UsageError("it is a library without a FOVEAL_PLUGIN entry point");
  if (entry->interface != plugin_interface || entry->foveal_version != std::string_view(FOVEAL_VERSION)) {
    throw UsageError(
        "it was built for Foveal {} (plugin interface {}), and this is Foveal {} (plugin interface {}); "
        "build it again",
        entry->foveal_version, entry->interface, FOVEAL_VERSION, plugin_interface);
  }
  if (const std::string_view kokkos = entry->kokkos; !kokkos.empty() && kokkos != FOVEAL_KOKKOS) {
    throw UsageError("it was built for Kokkos {}, and this Foveal has Kokkos {}; build it again", kokkos,
                     FOVEAL_KOKKOS);
  }
  return *entry;
}

const Plugin& load_once(const fs::path& file) {
  for (const Plugin& plugin : known()) {
    std::error_code absent;
    if (fs::equivalent(plugin.file, file, absent)) return plugin;
  }
  // Without a slash, dlopen would search the system's folders.
  Plugin& plugin = known().emplace_back(Plugin{name_from(file), fs::absolute(file)});
  try {
    Registry::add_all_or_none([&] { plugin.about = open_checked(plugin.file).start(); }, plugin.ops);
  } catch (const std::exception& error) {
    plugin.refusal = fmt::format("cannot use the plugin {}: {}", plugin.file.string(), error.what());
  }
  return plugin;
}

// Null if there is none.
const Plugin* load_named(std::string_view name) {
  for (const Plugin& plugin : known()) {
    if (plugin.name == name) return &plugin;
  }
  const auto files = files_on_path();
  const auto found = files.find(name);
  return found == files.end() ? nullptr : &load_once(found->second);
}

void require_accepted(const Plugin& plugin) {
  if (!plugin.refusal.empty()) throw UsageError("{}", plugin.refusal);
}

}  // namespace

void load_plugin(std::string_view name) {
  if (!is_plain(name)) {
    throw UsageError(
        "'{}' is not a plugin's name; to load a library by its location, use --plugin or FOVEAL_PLUGIN_PATH",
        name);
  }
  const std::lock_guard lock(loading);
  if (const Plugin* plugin = load_named(name)) return require_accepted(*plugin);
  std::vector<std::string> names;
  for (const auto& entry : files_on_path()) names.push_back(entry.first);
  throw UsageError("there is no plugin '{0}': {1}{0}.so is not in {2} (FOVEAL_PLUGIN_PATH adds folders){3}",
                   name, prefix, fmt::join(search_path(), " or "), suggest(name, names));
}

void load_plugin_file(const fs::path& file) {
  std::error_code absent;
  if (!fs::is_regular_file(file, absent)) throw UsageError("there is no plugin file {}", file.string());
  const std::lock_guard lock(loading);
  require_accepted(load_once(file));
}

std::vector<Plugin> load_all_plugins() {
  const std::lock_guard lock(loading);
  for (const auto& entry : files_on_path()) load_named(entry.first);
  return {known().begin(), known().end()};
}

void load_plugin_with_op(std::string_view op) {
  const std::lock_guard lock(loading);
  const auto has_op = [&](const Plugin& plugin) { return std::ranges::contains(plugin.ops, op); };
  if (const Plugin* plugin = load_named(op)) {
    require_accepted(*plugin);
    if (has_op(*plugin)) return;
  }
  for (const Plugin& plugin : load_all_plugins()) {
    if (has_op(plugin)) require_accepted(plugin);
  }
}

}  // namespace foveal
