// A plugin built for another Foveal or Kokkos, which must never be started.
#include <cstdlib>

#include "core/plugin.hpp"

const foveal::PluginEntry foveal_plugin{foveal::plugin_interface, BUILT_FOR, FOVEAL_KOKKOS,
                                        []() -> std::string { std::abort(); }};
