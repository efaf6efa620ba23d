// How threads share the GPU.
#pragma once

namespace foveal {

class Context;

/// While it lives, no other thread queues kernels. Kokkos keeps unguarded tables of kernels and streams, and
/// a job table must not be overwritten between its upload and its launch. Queueing takes microseconds, and
/// the kernels of different streams still overlap. Turns nest, and do nothing on a host context.
class GpuTurn {
 public:
  explicit GpuTurn(const Context& context);
  GpuTurn(const GpuTurn&) = delete;
  GpuTurn& operator=(const GpuTurn&) = delete;
  ~GpuTurn();

 private:
  bool is_taken_;
};

/// Gives up this thread's turn, if it has one, for long work that launches nothing through Foveal.
class GpuPause {
 public:
  GpuPause();
  GpuPause(const GpuPause&) = delete;
  GpuPause& operator=(const GpuPause&) = delete;
  ~GpuPause();

 private:
  int depth_;
};

/// Throws std::runtime_error if the program has ended Kokkos.
void require_running_kokkos();

/// The number under which CUDA or HIP knows this process's GPU; 0 without one. Starts the runtime.
int gpu_number();

}  // namespace foveal
