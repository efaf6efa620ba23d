#include "backends/stopwatch.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "backends/kokkos.hpp"

namespace foveal {
namespace {

#ifdef FOVEAL_GPU
class Event {
 public:
  Event() { check_gpu(FOVEAL_GPU(EventCreate)(&event_)); }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() { static_cast<void>(FOVEAL_GPU(EventDestroy)(event_)); }

  void record(GpuStream stream) { check_gpu(FOVEAL_GPU(EventRecord)(event_, stream)); }

  double seconds_since(const Event& start) const {
    float milliseconds = 0;
    check_gpu(FOVEAL_GPU(EventSynchronize)(event_));
    check_gpu(FOVEAL_GPU(EventElapsedTime)(&milliseconds, start.event_, event_));
    return milliseconds * 1e-3;
  }

 private:
  FOVEAL_GPU(Event_t) event_ {};
};

double time_on_gpu(Context& context, FunctionRef<> work) {
  constexpr Index flush_bytes = Index{1} << 30;
  const Buffer flush = context.allocate(flush_bytes);
  const auto stream = static_cast<GpuStream>(context.stream());
  Event start;
  Event stop;
  check_gpu(FOVEAL_GPU(MemsetAsync)(flush.get(), 0, flush_bytes, stream));
  start.record(stream);
  work();
  stop.record(stream);
  return stop.seconds_since(start);
}
#endif

}  // namespace

double time_call([[maybe_unused]] Context& context, FunctionRef<> work) {
#ifdef FOVEAL_GPU
  if (context.is_gpu()) return time_on_gpu(context, work);
#endif
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double copy_bandwidth(Context& context) {
  const bool on_gpu = device_is_real && context.is_gpu();
  const Index parts = context.backend() == Backend::openmp ? context.concurrency() : 1;
  // Each thread's part is large enough for memcpy to write past the cache.
  const Index part =
      on_gpu ? Index{1} << 30 : std::max(Index{1} << 26, (Index{1} << 29) / parts / 4096 * 4096);
  const Buffer from = context.allocate(part * parts);
  const Buffer to = context.allocate(part * parts);
  const auto at = [part](const Buffer& buffer, Index i) {
    return static_cast<std::byte*>(buffer.get()) + i * part;
  };
  const Kernel kernel{"foveal::copy_bandwidth", "a plain copy"};
  // Untouched host pages would all read as one page of zeros.
  if (!on_gpu) context.run_tasks(kernel, parts, [&](Index i) { std::memset(at(from, i), 1, part); });

  std::vector<double> seconds(7);
  for (double& taken : seconds) {
    taken = time_call(context, [&] {
      if (on_gpu) return context.copy(to.get(), Memory::device, from.get(), Memory::device, part);
      context.run_tasks(kernel, parts, [&](Index i) { std::memcpy(at(to, i), at(from, i), part); });
    });
  }
  std::sort(seconds.begin(), seconds.end());
  return 2.0 * static_cast<double>(part * parts) / seconds[seconds.size() / 2];
}

}  // namespace foveal
