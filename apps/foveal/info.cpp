// foveal info: what this build and this machine offer.
#include <fmt/format.h>

#include "apps/foveal/commands.hpp"
#include "core/component.hpp"
#include "core/dispatcher.hpp"
#include "core/plugin_loader.hpp"

namespace foveal::command {

Exit info(const Words& words) {
  CommandLine line("info", "Prints versions, backends, devices, threads, formats and plugins.");
  if (!line.parse(words)) return Exit::done;
  const auto row = [](std::string_view label, std::string_view text) {
    fmt::print("{:<10}{}\n", label, text);
  };

  // What needs no GPU comes first, so that it is there to see when the GPU fails to start.
  row("version", "Foveal " FOVEAL_VERSION);
  Words backends;
  for (const Backend backend : built_backends()) backends.emplace_back(name_of(backend));
  row("backends", fmt::format("{}", fmt::join(backends, ", ")));
  const std::vector<Plugin> plugins = load_all_plugins();
  std::string_view label = "formats";
  for (const Definition* definition : Registry::definitions()) {
    if (definition->make_op) continue;
    row(std::exchange(label, ""), fmt::format("{}: {}", definition->schema.name, definition->schema.summary));
  }
  label = "optional";
  for (const std::string& name : built_components()) {
    try {
      row(label, fmt::format("{}: {}", name, find_component(name)->about()));
    } catch (const std::runtime_error& error) {
      row(label, error.what());
    }
    label = "";
  }
  label = "plugins";
  if (plugins.empty()) row(label, "none");
  for (const Plugin& plugin : plugins) {
    const std::string state =
        plugin.refusal.empty() ? fmt::format("{} ({})", plugin.about, plugin.file.string()) : plugin.refusal;
    row(std::exchange(label, ""), fmt::format("{}: {}", plugin.name, state));
  }

  row("using", name_of(choose_context(line.backend()).backend()));
  const RuntimeInfo& runtime = runtime_info();
  row("runtime", "Kokkos " + runtime.kokkos_version);
  row("host", fmt::format("{} threads, {} MiB of last-level cache", runtime.host_threads,
                          runtime.host_cache_bytes >> 20));
  if (const auto& device = runtime.device) {
    row("device",
        fmt::format("{}: {} multiprocessors, {} MiB of memory, {} MiB of cache", device->name,
                    device->multiprocessors, device->memory_bytes >> 20, device->cache_bytes >> 20));
  } else {
    row("device", "none: this is a host build");
  }
  return Exit::done;
}

}  // namespace foveal::command
