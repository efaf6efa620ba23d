// What a GPU context keeps for its stream. Only backends/ includes it.
#pragma once

#include <mutex>
#include <optional>
#include <unordered_map>

#include "backends/context.hpp"
#include "backends/kokkos.hpp"

namespace foveal {

/// Kokkos's default instance for the host. It is cached, because making one allocates.
const HostSpace& host_space();

struct Context::Queue {
  std::optional<void*> stream;  // none for that of Kokkos's default instance
  bool owns_stream = false;
  std::once_flag wrapped;
  std::unique_ptr<DeviceSpace> space;  // of `stream`, made for its first kernel

  // Tables go to a ring on the device, large ones through the same place of a ring of pinned memory.
  std::recursive_mutex tables_mutex;
  Buffer host_ring;
  Buffer device_ring;
  Buffer outgrown_ring;  // may hold tables for the coming kernel
  Index ring_bytes = 0;
  Index ring_used = 0;
  bool host_ring_is_busy = false;

  // What captured graphs use whenever they are replayed, and which therefore never returns to a pool.
  std::vector<Buffer> captured;

  /// Whether the stream's work is being recorded in a graph.
  static bool is_capturing(const Context& context);

  /// From `pool`, at a time when the GPU's runtime would refuse to allocate.
  Buffer allocate_for_graph(Pool& pool, Index bytes);

  // By content. Not a std::map, on which hipcc 5.2 crashes.
  struct ContentHash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  std::unordered_map<std::string, Buffer, ContentHash, std::equal_to<>> constants;
};

}  // namespace foveal
