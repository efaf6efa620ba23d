// Finds and loads plugins. The plugin NAME is the file libfoveal_NAME.so, in the first folder of the search
// path that has one: those of FOVEAL_PLUGIN_PATH, then that of Foveal's own library. None is ever unloaded.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace foveal {

struct Plugin {
  std::string name;
  std::filesystem::path file;
  std::string about{};
  std::vector<std::string> ops{};  // that it added, or would have
  std::string refusal{};           // a whole message; if there is one, the plugin has added nothing
};

/// Loads a plugin from the search path, unless one of that name is loaded. Nothing but a plain name is taken,
/// so the name may come from anyone. Throws UsageError.
void load_plugin(std::string_view name);

/// Loads a plugin from anywhere, so `file` must come from the user. Throws UsageError.
void load_plugin_file(const std::filesystem::path& file);

/// Loads all that the search path holds, and gives every plugin met so far, refused ones too.
std::vector<Plugin> load_all_plugins();

/// Looks for a plugin with this op: the one of the same name, or else any on the search path. Throws
/// UsageError if that plugin is refused.
void load_plugin_with_op(std::string_view op);

}  // namespace foveal
