// What a GPU context keeps for its stream. Only backends/ includes it.
#pragma once

#include <mutex>
#include <optional>
#include <unordered_map>

#include "backends/context.hpp"
#include "backends/kokkos.hpp"

namespace foveal {

struct Context::Queue {
  std::optional<void*> stream;  // none for that of Kokkos's default instance
  bool owns_stream = false;
  std::once_flag wrapped;
  std::optional<DeviceSpace> space;  // of `stream`, made for its first kernel

  // Tables pass through a ring of pinned memory into the same place of a ring on the device.
  std::recursive_mutex tables_mutex;
  Buffer host_ring;
  Buffer device_ring;
  Buffer outgrown_ring;  // may hold tables for the coming kernel
  Index ring_bytes = 0;
  Index ring_used = 0;

  // By content. Not a std::map, on which hipcc 5.2 crashes.
  struct ContentHash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  std::unordered_map<std::string, Buffer, ContentHash, std::equal_to<>> constants;
};

}  // namespace foveal
