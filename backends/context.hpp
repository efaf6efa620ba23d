// Where work runs: a backend with its memory pools and its queue.
#pragma once

#include <mutex>
#include <span>
#include <string>

#include "backends/function_ref.hpp"
#include "backends/pool.hpp"
#include "backends/runtime.hpp"
#include "backends/trace.hpp"

namespace foveal {

enum class Memory : std::uint8_t { host, device };

/// Host work is done when a call returns. GPU work is queued in order, and done after `wait`.
class Context {
 public:
  /// The process's context for `backend`. Throws std::invalid_argument if this build lacks the backend.
  static Context& of(Backend backend);

  /// A further context of the GPU backend, with device memory of its own. It queues its work on `stream`, a
  /// cudaStream_t or hipStream_t that must outlive it, or else on a new one.
  static std::unique_ptr<Context> on_stream(void* stream);
  static std::unique_ptr<Context> on_new_stream();

  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  /// The cudaStream_t or hipStream_t; null on the host.
  void* stream() const;

  Backend backend() const { return backend_; }
  bool is_gpu() const { return foveal::is_gpu(backend_); }

  /// Where this context's kernels read and write.
  Memory memory() const { return is_gpu() ? Memory::device : Memory::host; }

  /// How many threads can run at once: the host's team, or all that a GPU keeps resident.
  int concurrency() const { return concurrency_; }

  /// Pooled, uninitialised, aligned to 64 bytes. A GPU context's host memory is pinned.
  Buffer allocate(Index bytes, Memory memory);
  Buffer allocate(Index bytes) { return allocate(bytes, memory()); }

  /// Queues a copy. Host memory at either end must stay as it is until `wait`.
  void copy(void* to, Memory to_memory, const void* from, Memory from_memory, Index bytes);

  /// Returns when everything queued on this context is done.
  void wait();

  /// Puts a table where the next kernel can read it. The caller may free a GPU kernel's table at once.
  template <class T>
  const T* stage(std::span<const T> table) {
    return static_cast<const T*>(is_gpu() ? stage_bytes(std::as_bytes(table)) : table.data());
  }

  /// Like `stage`, for a table that many calls share: it is uploaded only when first seen.
  template <class T>
  const T* stage_constants(std::span<const T> table) {
    return static_cast<const T*>(is_gpu() ? cache_bytes(std::as_bytes(table)) : table.data());
  }

  /// Calls `task(i)` for each i below `count`, on the host's threads unless the backend is serial or this is
  /// itself a task. The first exception is rethrown. Kernels use for_each_span (backends/host_loops.hpp).
  void run_tasks(const Kernel& kernel, Index count, FunctionRef<Index> task) const;

  /// Known in backends/queue.hpp.
  struct Queue;
  Queue& queue() const { return *queue_; }

 private:
  explicit Context(Backend backend);
  const void* stage_bytes(std::span<const std::byte> table);
  const void* cache_bytes(std::span<const std::byte> table);

  Backend backend_;
  int concurrency_;
  std::shared_ptr<Pool> host_pool_;
  std::shared_ptr<Pool> device_pool_;
  std::unique_ptr<Queue> queue_;
};

}  // namespace foveal
