// Kokkos as Foveal uses it. Every difference between Kokkos's backends and versions is settled here.
#pragma once

#include <Kokkos_Core.hpp>

#include "backends/runtime.hpp"

// Names a function or constant of the GPU's runtime: FOVEAL_GPU(Success) is cudaSuccess or hipSuccess.
#if defined(KOKKOS_ENABLE_CUDA)
#define FOVEAL_GPU(name) cuda##name
#elif defined(KOKKOS_ENABLE_HIP)
#define FOVEAL_GPU(name) hip##name
#endif

namespace foveal {

using HostSpace = Kokkos::DefaultHostExecutionSpace;

#if defined(KOKKOS_ENABLE_CUDA)
inline constexpr Backend device_backend = Backend::cuda;
using DeviceSpace = Kokkos::Cuda;
using PinnedMemory = Kokkos::CudaHostPinnedSpace;
using DeviceMemory = Kokkos::CudaSpace;
using GpuProperties = cudaDeviceProp;
using GpuStream = cudaStream_t;
inline auto stream_of(const DeviceSpace& space) { return space.cuda_stream(); }
#elif defined(KOKKOS_ENABLE_HIP)
#if KOKKOS_VERSION >= 40000
namespace kokkos_hip = Kokkos;
#else
namespace kokkos_hip = Kokkos::Experimental;
#endif
inline constexpr Backend device_backend = Backend::hip;
using DeviceSpace = kokkos_hip::HIP;
using PinnedMemory = kokkos_hip::HIPHostPinnedSpace;
using DeviceMemory = kokkos_hip::HIPSpace;
using GpuProperties = hipDeviceProp_t;
using GpuStream = hipStream_t;
inline auto stream_of(const DeviceSpace& space) { return space.hip_stream(); }
#else
inline constexpr Backend device_backend = Backend::emulated;
using DeviceSpace = HostSpace;
using PinnedMemory = Kokkos::HostSpace;
using DeviceMemory = Kokkos::HostSpace;
#endif

inline constexpr bool device_is_real = device_backend != Backend::emulated;

/// CUDA queues an upload of up to so many bytes of pageable memory with the data inside it, and does not
/// wait.
inline constexpr std::size_t most_inline_upload = device_backend == Backend::cuda ? 64 << 10 : 0;

#if defined(KOKKOS_ENABLE_OPENMP)
inline constexpr bool has_openmp = true;
#else
inline constexpr bool has_openmp = false;
#endif

class Context;

/// The instance that a GPU context's work is queued on, and Kokkos's default one. They are cached, because
/// making one allocates.
const DeviceSpace& device_space(const Context& context);
const DeviceSpace& device_space();

#ifdef FOVEAL_GPU
/// Throws std::runtime_error unless `status` is success.
void check_gpu(FOVEAL_GPU(Error_t) status);
#endif

/// Passes a functor of any size as a kernel argument. Before Kokkos 5, one of 512 bytes or more would
/// otherwise go through constant memory and wait for the previous kernel.
template <class Policy>
auto without_waiting(const Policy& policy) {
  return Kokkos::Experimental::require(policy, Kokkos::Experimental::WorkItemProperty::HintLightWeight);
}

}  // namespace foveal
