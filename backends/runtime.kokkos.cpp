#include "backends/runtime.hpp"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <stdexcept>

#include "backends/gpu_turn.hpp"
#include "backends/grant.hpp"
#include "backends/queue.hpp"

namespace foveal {
namespace {

constexpr std::array<std::string_view, 5> backend_names{"serial", "openmp", "cuda", "hip", "emulated"};

constexpr const char* not_running = "Foveal was called while Kokkos is not running";

struct Spaces {
  HostSpace host;
  DeviceSpace device;
};

std::optional<Spaces>& cached_spaces() {
  static auto& spaces = *new std::optional<Spaces>();
  return spaces;
}

const Spaces& running_spaces() {
  const auto& spaces = cached_spaces();
  if (!spaces) throw std::runtime_error(not_running);
  return *spaces;
}

// 0 leaves the choice to Kokkos.
int host_threads() {
#ifdef KOKKOS_ENABLE_OPENMP
  return granted_threads(omp_get_num_procs()).value_or(0);
#else
  return 0;
#endif
}

void initialize_kokkos(int threads, int device) {
#if KOKKOS_VERSION >= 30700
  if (Kokkos::is_finalized()) throw std::runtime_error(not_running);
  auto settings = Kokkos::InitializationSettings().set_disable_warnings(true);
  if (threads > 0) settings.set_num_threads(threads);
  if (device >= 0) settings.set_device_id(device);
#else
  Kokkos::InitArguments settings(threads > 0 ? threads : -1, -1, device, true);
#endif
  Kokkos::initialize(settings);
}

int chosen_device = 0;

#ifdef FOVEAL_GPU
// Gives how many there are.
int require_gpus() {
  int count = 0;
  auto status = FOVEAL_GPU(GetDeviceCount)(&count);
  if (status == FOVEAL_GPU(Success) && count == 0) status = FOVEAL_GPU(ErrorNoDevice);
  // With one GPU there is no doubt which Kokkos will take, so a busy or broken one is caught here too.
  if (status == FOVEAL_GPU(Success) && count == 1) status = FOVEAL_GPU(Free)(nullptr);
  if (status == FOVEAL_GPU(Success)) return count;
  throw std::runtime_error(
      "this Foveal was built for " + std::string(name_of(device_backend)) +
      ", but this machine has no usable GPU (the driver says: " + FOVEAL_GPU(GetErrorString)(status) +
      "). Run it where a GPU is visible, or use a host build of Foveal");
}

std::optional<DeviceInfo> describe_device() {
  GpuProperties properties{};
  chosen_device = running_spaces().device.FOVEAL_GPU(_device)();  // whichever thread started Kokkos
  if (FOVEAL_GPU(GetDeviceProperties)(&properties, chosen_device) != FOVEAL_GPU(Success)) {
    throw std::runtime_error("the GPU does not report its properties");
  }
  return DeviceInfo{properties.name, properties.multiProcessorCount,
                    static_cast<std::int64_t>(properties.totalGlobalMem), properties.l2CacheSize};
}
#else
int require_gpus() { return 0; }
std::optional<DeviceInfo> describe_device() { return std::nullopt; }
#endif

RuntimeInfo start() {
  if (!Kokkos::is_initialized()) {
    const int gpus = require_gpus();
    initialize_kokkos(host_threads(), granted_gpu(gpus).value_or(-1));
    std::atexit([] { Kokkos::finalize(); });
  }
  cached_spaces() = Spaces{};
  Kokkos::push_finalize_hook([] { cached_spaces().reset(); });

  constexpr int version = KOKKOS_VERSION;
  constexpr long usual_cache_bytes = 16L << 20;
  const long cache_bytes = sysconf(_SC_LEVEL3_CACHE_SIZE);
  return {std::to_string(version / 10000) + "." + std::to_string(version / 100 % 100) + "." +
              std::to_string(version % 100),
          static_cast<int>(HostSpace().concurrency()), cache_bytes > 0 ? cache_bytes : usual_cache_bytes,
          describe_device()};
}

}  // namespace

std::string_view name_of(Backend backend) { return backend_names[static_cast<std::size_t>(backend)]; }

std::optional<Backend> parse_backend(std::string_view name) {
  if (name == "auto") return std::nullopt;
  for (std::size_t i = 0; i < backend_names.size(); ++i) {
    if (backend_names[i] == name) return static_cast<Backend>(i);
  }
  throw std::invalid_argument("unknown backend '" + std::string(name) +
                              "'; use auto, cuda, hip, openmp or serial");
}

const std::vector<Backend>& built_backends() {
  static const auto& backends = *new std::vector<Backend>([] {
    std::vector<Backend> list;
    if (has_openmp) list.push_back(Backend::openmp);
    list.push_back(Backend::serial);
    list.insert(device_is_real ? list.begin() : list.end(), device_backend);
    return list;
  }());
  return backends;
}

const RuntimeInfo& runtime_info() {
  static const RuntimeInfo& info = *new RuntimeInfo(start());
  return info;
}

void start_runtime() { runtime_info(); }

void use_device_on_this_thread() {
  start_runtime();
#ifdef FOVEAL_GPU
  thread_local bool is_chosen = false;
  if (!is_chosen) check_gpu(FOVEAL_GPU(SetDevice)(chosen_device));
  is_chosen = true;
#endif
}

void require_running_kokkos() { running_spaces(); }

int gpu_number() {
  start_runtime();
  return chosen_device;
}

const HostSpace& host_space() { return running_spaces().host; }
const DeviceSpace& device_space() { return running_spaces().device; }

}  // namespace foveal
