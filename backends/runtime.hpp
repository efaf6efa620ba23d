// What this build and this machine can run on, and the start and end of Kokkos.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace foveal {

/// `emulated` runs the GPU kernels on the host's cores, slowly, so that host builds can test them.
enum class Backend : std::uint8_t { serial, openmp, cuda, hip, emulated };

std::string_view name_of(Backend backend);

/// "auto" gives nothing. Throws std::invalid_argument for an unknown name.
std::optional<Backend> parse_backend(std::string_view name);

/// The backends of this build, the fastest first.
const std::vector<Backend>& built_backends();

/// Whether `backend` runs the GPU kernels, on device memory.
constexpr bool is_gpu(Backend backend) { return backend != Backend::serial && backend != Backend::openmp; }

/// Starts Kokkos unless the host program has. Throws std::runtime_error, in plain words, where Kokkos
/// would abort: a GPU build without a usable GPU.
void start_runtime();

/// Makes this process's GPU the calling thread's too. A new thread would take the first one.
void use_device_on_this_thread();

struct DeviceInfo {
  std::string name;
  int multiprocessors = 0;
  std::int64_t memory_bytes = 0;
  std::int64_t cache_bytes = 0;
};

struct RuntimeInfo {
  std::string kokkos_version;
  int host_threads = 0;
  std::int64_t host_cache_bytes = 0;  // the last level
  std::optional<DeviceInfo> device;
};

/// Starts the runtime if need be.
const RuntimeInfo& runtime_info();

}  // namespace foveal
