// What a plugin includes. docs/plugins.md tells how to write one.
#pragma once

#include "core/dispatcher.hpp"
#include "core/error.hpp"
#include "core/registry.hpp"

// foveal_add_plugin sets this for a plugin with kernels. One without fits any Kokkos.
#ifndef FOVEAL_KOKKOS
#define FOVEAL_KOKKOS ""
#endif

namespace foveal {

/// Raise it with any change that breaks plugins built before.
inline constexpr std::uint32_t plugin_interface = 1;

/// The one symbol that the loader looks up. Its first two members stay as they are in every version.
struct PluginEntry {
  std::uint32_t interface;
  const char* foveal_version;
  const char* kokkos;  // its version and backends

  /// Registers the plugin's ops and rules, and gives a line for `foveal info`. It is called once, and only if
  /// the members above fit. If it throws, the plugin is refused with those words.
  std::string (*start)();
};

}  // namespace foveal

extern "C" __attribute__((visibility("default"))) const foveal::PluginEntry foveal_plugin;

/// Once in a plugin, outside any namespace: `FOVEAL_PLUGIN(start);`
#define FOVEAL_PLUGIN(start) \
  const foveal::PluginEntry foveal_plugin { foveal::plugin_interface, FOVEAL_VERSION, FOVEAL_KOKKOS, start }
