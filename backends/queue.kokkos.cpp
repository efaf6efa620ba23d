// A GPU context's stream, and the copies on it.
#include "backends/queue.hpp"

#include <cstring>
#include <stdexcept>
#include <utility>

#include "backends/tuning.hpp"

namespace foveal {

std::unique_ptr<Context> Context::on_stream(void* stream) {
  start_runtime();
  std::unique_ptr<Context> context(new Context(device_backend));
  context->queue_->stream = stream;
  return context;
}

#ifdef FOVEAL_GPU
namespace {

// Lifts the ban on allocating, which any thread's capture puts on all, for this thread.
class MayAllocate {
 public:
  MayAllocate() { exchange(); }
  MayAllocate(const MayAllocate&) = delete;
  MayAllocate& operator=(const MayAllocate&) = delete;
  ~MayAllocate() { exchange(); }

 private:
  void exchange() { static_cast<void>(FOVEAL_GPU(ThreadExchangeStreamCaptureMode)(&mode_)); }

  FOVEAL_GPU(StreamCaptureMode) mode_ = FOVEAL_GPU(StreamCaptureModeRelaxed);
};

}  // namespace

void check_gpu(FOVEAL_GPU(Error_t) status) {
  if (status != FOVEAL_GPU(Success)) throw std::runtime_error(FOVEAL_GPU(GetErrorString)(status));
}

std::unique_ptr<Context> Context::on_new_stream() {
  use_device_on_this_thread();
  GpuStream stream{};
  check_gpu(FOVEAL_GPU(StreamCreateWithFlags)(&stream, FOVEAL_GPU(StreamNonBlocking)));
  auto context = on_stream(stream);
  context->queue_->owns_stream = true;
  return context;
}

Context::~Context() {
  if (queue_->host_ring_is_busy && queue_->stream)
    static_cast<void>(FOVEAL_GPU(StreamSynchronize)(static_cast<GpuStream>(stream())));
  // An instance must not end after Kokkos has, so then it is left to the end of the process.
  if (!Kokkos::is_initialized()) static_cast<void>(queue_->space.release());
  queue_->space.reset();
  if (queue_->owns_stream) static_cast<void>(FOVEAL_GPU(StreamDestroy)(static_cast<GpuStream>(stream())));
}

void* Context::stream() const {
  if (!is_gpu()) return nullptr;
  return queue_->stream ? *queue_->stream : stream_of(device_space());
}

const DeviceSpace& device_space(const Context& context) {
  Context::Queue& queue = context.queue();
  if (!queue.stream) return device_space();
  std::call_once(queue.wrapped,
                 [&] { queue.space = std::make_unique<DeviceSpace>(static_cast<GpuStream>(*queue.stream)); });
  return *queue.space;
}

bool Context::Queue::is_capturing(const Context& context) {
  if (!context.is_gpu()) return false;
  use_device_on_this_thread();
  auto status = FOVEAL_GPU(StreamCaptureStatusNone);
  check_gpu(FOVEAL_GPU(StreamIsCapturing)(static_cast<GpuStream>(context.stream()), &status));
  return status != FOVEAL_GPU(StreamCaptureStatusNone);
}
#else
std::unique_ptr<Context> Context::on_new_stream() { return on_stream(nullptr); }
Context::~Context() = default;
void* Context::stream() const { return nullptr; }
const DeviceSpace& device_space(const Context& /*context*/) { return device_space(); }
bool Context::Queue::is_capturing(const Context& /*context*/) { return false; }
#endif

Buffer Context::Queue::allocate_for_graph(Pool& pool, Index bytes) {
#ifdef FOVEAL_GPU
  const MayAllocate allowed;
#endif
  const std::lock_guard lock(tables_mutex);
  return captured.emplace_back(pool.allocate(bytes));
}

// Not through Kokkos, whose instances are for one thread at a time.
void Context::copy(void* to, [[maybe_unused]] Memory to_memory, const void* from,
                   [[maybe_unused]] Memory from_memory, Index bytes) {
  if (bytes == 0) return;
#ifdef FOVEAL_GPU
  if (to_memory == Memory::device || from_memory == Memory::device) {
    use_device_on_this_thread();
    return check_gpu(FOVEAL_GPU(MemcpyAsync)(to, from, bytes, FOVEAL_GPU(MemcpyDefault),
                                             static_cast<GpuStream>(stream())));
  }
#endif
  std::memcpy(to, from, bytes);
}

void Context::wait() {
#ifdef FOVEAL_GPU
  if (is_gpu()) check_gpu(FOVEAL_GPU(StreamSynchronize)(static_cast<GpuStream>(stream())));
#endif
}

const void* Context::stage_bytes(std::span<const std::byte> table) {
  constexpr Index usual_ring_bytes = Index{8} << 20;
  const std::lock_guard lock(queue_->tables_mutex);
  const auto bytes = static_cast<Index>(table.size());
  if (bytes == 0) return nullptr;
  if (Queue::is_capturing(*this)) {
    const Buffer pinned = queue_->allocate_for_graph(*host_pool_, bytes);
    const Buffer staged = queue_->allocate_for_graph(*device_pool_, bytes);
    copy(staged.get(), Memory::device, std::memcpy(pinned.get(), table.data(), bytes), Memory::host, bytes);
    return staged.get();
  }
  // A table takes at most an eighth of the ring, so the few that one kernel needs never overlap. The stream
  // keeps the device's ring in order; only the host's must be waited for.
  if (bytes > queue_->ring_bytes / 8 || queue_->ring_used + bytes > queue_->ring_bytes) {
    if (std::exchange(queue_->host_ring_is_busy, false)) wait();
    queue_->ring_used = 0;
  }
  if (bytes > queue_->ring_bytes / 8) {
    const Index ring_bytes = std::max(usual_ring_bytes, 16 * bytes);
    queue_->outgrown_ring = std::exchange(queue_->device_ring, allocate(ring_bytes, Memory::device));
    queue_->host_ring.reset();
    queue_->ring_bytes = ring_bytes;
  }
  const Index place = queue_->ring_used;
  queue_->ring_used += round_up<Index>(bytes, 256);
  auto* staged = static_cast<std::byte*>(queue_->device_ring.get()) + place;
  // A copy from pinned memory goes to a copy engine, and the next kernel then starts 10 us later.
  if (table.size() <= most_inline_upload ||
      (table.size() <= 4 * most_inline_upload && tunable("tables go inline", true))) {
    for (std::size_t done = 0; done < table.size(); done += most_inline_upload)
      copy(staged + done, Memory::device, &table[done], Memory::host,
           static_cast<Index>(std::min(most_inline_upload, table.size() - done)));
    return staged;
  }
  if (!queue_->host_ring) queue_->host_ring = allocate(queue_->ring_bytes, Memory::host);
  const void* pinned =
      std::memcpy(static_cast<std::byte*>(queue_->host_ring.get()) + place, table.data(), bytes);
  queue_->host_ring_is_busy = true;
  copy(staged, Memory::device, pinned, Memory::host, bytes);
  return staged;
}

const void* Context::cache_bytes(std::span<const std::byte> table) {
  constexpr std::size_t most_tables = 1024;
  if (table.empty()) return nullptr;
  const std::lock_guard lock(queue_->tables_mutex);
  const std::string_view content(reinterpret_cast<const char*>(table.data()), table.size());
  if (const auto found = queue_->constants.find(content); found != queue_->constants.end())
    return found->second.get();
  const void* staged = stage_bytes(table);
  if (queue_->constants.size() == most_tables || Queue::is_capturing(*this)) return staged;
  const auto bytes = static_cast<Index>(table.size());
  const Buffer kept = allocate(bytes, Memory::device);
  copy(kept.get(), Memory::device, staged, Memory::device, bytes);
  return queue_->constants.emplace(content, kept).first->second.get();
}

}  // namespace foveal
