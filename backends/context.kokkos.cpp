#include "backends/context.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <stdexcept>
#include <thread>
#include <utility>

#include "backends/bounded_pool.hpp"
#include "backends/gpu_turn.hpp"
#include "backends/host_team.hpp"
#include "backends/label.hpp"
#include "backends/queue.hpp"
#include "backends/recycling.hpp"
#include "backends/region.hpp"

namespace foveal {
namespace {

constexpr const char* pool_label = "foveal::pool";

// Huge pages spare a large block most of its page faults and TLB misses.
void ask_for_huge_pages(void* block, std::size_t bytes) {
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  if (bytes >= 2 * huge_page && std::align(huge_page, huge_page, block, bytes) != nullptr) {
    madvise(block, bytes, MADV_HUGEPAGE);
  }
}

template <class Space>
std::shared_ptr<Pool> make_pool(const char* kind) {
  constexpr bool plain = std::is_same_v<Space, Kokkos::HostSpace>;
  const auto allocate = [kind](std::size_t bytes) {
    if (!plain) require_running_kokkos();  // Kokkos itself would abort
    try {
      void* block = Space().allocate(pool_label, bytes);
      if (plain) ask_for_huge_pages(block, bytes);
      return block;
    } catch (const std::exception&) {
      throw std::runtime_error("out of " + std::string(kind) + " memory: " + std::to_string(bytes >> 20) +
                               " MiB more were needed; a smaller batch_size needs less");
    }
  };
  const auto release = [](void* block, std::size_t bytes) {
    // After Kokkos has ended, the GPU's runtime may be gone too, and its memory with it.
    if (plain || Kokkos::is_initialized()) Space().deallocate(pool_label, block, bytes);
  };
  return make_bounded_pool({allocate, release});
}

int concurrency_of(Backend backend) {
  constexpr int emulated_threads = 4096;  // a small GPU, so that quick tests reach the large-input variants
  if (backend == Backend::serial) return 1;
  if (backend == Backend::emulated) return emulated_threads;
  return backend == Backend::openmp ? runtime_info().host_threads
                                    : static_cast<int>(device_space().concurrency());
}

// A child has none of its parent's threads, and OpenMP would wait for them for ever.
bool is_forked = false;

// The host's team belongs to one thread: before Kokkos 4 to the one that started Kokkos, and since then to
// the first that asks.
bool owns_team() {
#if defined(KOKKOS_ENABLE_OPENMP) && KOKKOS_VERSION < 40000
  if (!Kokkos::OpenMP::impl_is_initialized()) return false;  // a thread's own flag
#endif
  static const std::thread::id owner = std::this_thread::get_id();
  [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
  return owner == std::this_thread::get_id() && !is_forked;
}

// Within the program's own parallel region, Kokkos 4 would wait for its own lock.
bool is_in_parallel() {
#ifdef KOKKOS_ENABLE_OPENMP
  return omp_get_level() > 0;
#else
  return false;
#endif
}

thread_local bool inside_task = false;

// Shares tasks out, and carries the first exception out of the team. Each thread starts on a stretch of its
// own, so that it finds in its cache what it left there in the last launch, and then helps the others.
struct TaskQueue {
  struct Stretch {
    std::atomic<Index> taken{0};
    std::byte apart[120]{};  // from the next one's cache line
  };

  Index count;
  FunctionRef<Index> task;
  PooledVector<Stretch> stretches;
  std::atomic<bool> stopped{false};
  std::once_flag failed{};
  std::exception_ptr error{};

  void drain(Index thread) {
    inside_task = true;
    try {
      const Index threads = std::ssize(stretches);
      for (Index turn = 0; turn < threads; ++turn) {
        const Index owner = (thread + turn) % threads;
        const Index first = divide_up(owner * count, threads);
        const Index end = divide_up((owner + 1) * count, threads);
        // A stretch's first task is left to its owner, since the team waits for every thread anyway.
        if (turn == 0 && first < end) task(first);
        for (Index i = first + 1; i < end && !stopped && (i = first + 1 + stretches[owner].taken++) < end;)
          task(i);
      }
    } catch (...) {
      stopped = true;
      std::call_once(failed, [this] { error = std::current_exception(); });
    }
    inside_task = false;
  }
};

}  // namespace

bool may_start_host_team() {
  return !inside_task && !is_in_parallel() && Kokkos::is_initialized() && owns_team();
}

Region::Region(const std::string& name) : is_open_(are_watched() && may_start_host_team()) {
  if (is_open_) Kokkos::Tools::pushRegion(name);
}

bool Region::are_watched() { return Kokkos::Tools::profileLibraryLoaded(); }

Region::~Region() {
  if (is_open_) Kokkos::Tools::popRegion();
}

Context::Context(Backend backend)
    : backend_(backend), concurrency_(concurrency_of(backend)), queue_(std::make_unique<Queue>()) {
  static const auto& plain_pool = *new std::shared_ptr<Pool>(make_pool<Kokkos::HostSpace>("host"));
  static const auto& pinned_pool = *new std::shared_ptr<Pool>(make_pool<PinnedMemory>("pinned host"));
  host_pool_ = is_gpu() ? pinned_pool : plain_pool;
  if (is_gpu()) device_pool_ = make_pool<DeviceMemory>("GPU");
  may_start_host_team();
}

Context& Context::of(Backend backend) {
  const auto& built = built_backends();
  if (std::find(built.begin(), built.end(), backend) == built.end()) {
    std::string names;
    for (const Backend other : built) names += (names.empty() ? "" : ", ") + std::string(name_of(other));
    throw std::invalid_argument("this build of Foveal has no " + std::string(name_of(backend)) +
                                " backend; it has " + names);
  }
  start_runtime();
  // These, and all that they rest on, are never destroyed: a program's own static destructors may still call.
  static Context& serial = *new Context(Backend::serial);
  static Context& openmp = *new Context(Backend::openmp);
  static Context& device = *new Context(device_backend);
  if (foveal::is_gpu(backend)) return device;
  return backend == Backend::serial ? serial : openmp;
}

Buffer Context::allocate(Index bytes, Memory memory) {
  if (memory == Memory::device && !is_gpu()) throw std::logic_error("a host context has no device memory");
  if (memory == Memory::device && Queue::is_capturing(*this))
    return queue_->allocate_for_graph(*device_pool_, bytes);
  return (memory == Memory::host ? host_pool_ : device_pool_)->allocate(bytes);
}

void Context::run_tasks(const Kernel& kernel, Index count, FunctionRef<Index> task) const {
  if (inside_task) {
    for (Index i = 0; i < count; ++i) task(i);
    return;
  }
  const int threads = runtime_info().host_threads;
  if (backend_ == Backend::serial || count == 1 || threads == 1 || !may_start_host_team()) {
    // A plain loop, because Kokkos::Serial may be absent, and locks out other threads where present.
    LaunchTrace::record({kernel, Backend::serial, "loop", count});
    std::uint64_t id = 0;
    const bool profiled = Kokkos::Tools::profileLibraryLoaded();
    if (profiled) Kokkos::Tools::beginParallelFor(kernel.label, 0, &id);
    for (Index i = 0; i < count; ++i) task(i);
    if (profiled) Kokkos::Tools::endParallelFor(id);
    return;
  }
  LaunchTrace::record({kernel, Backend::openmp, "RangePolicy", count});
  const GpuPause pause;  // a task may want the turn
  TaskQueue queue{count, task, PooledVector<TaskQueue::Stretch>(threads)};
  // Given no chunk size, Kokkos 4 makes an instance to choose one, and that allocates.
  Kokkos::parallel_for(label_of(kernel),
                       Kokkos::RangePolicy<HostSpace>(host_space(), 0, threads, Kokkos::ChunkSize(1)),
                       [&queue](int thread) { queue.drain(thread); });
  if (queue.error) std::rethrow_exception(queue.error);
}

}  // namespace foveal
