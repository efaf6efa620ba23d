// A GPU context's stream, and the copies on it.
#include "backends/queue.hpp"

#include <cstring>
#include <stdexcept>
#include <utility>

namespace foveal {

std::unique_ptr<Context> Context::on_stream(void* stream) {
  start_runtime();
  std::unique_ptr<Context> context(new Context(device_backend));
  context->queue_->stream = stream;
  return context;
}

#ifdef FOVEAL_GPU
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
  std::call_once(queue.wrapped, [&] { queue.space.emplace(static_cast<GpuStream>(*queue.stream)); });
  return *queue.space;
}
#else
std::unique_ptr<Context> Context::on_new_stream() { return on_stream(nullptr); }
Context::~Context() = default;
void* Context::stream() const { return nullptr; }
const DeviceSpace& device_space(const Context& /*context*/) { return device_space(); }
#endif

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
  // A table takes at most an eighth of the ring, so the few that one kernel needs never overlap.
  if (bytes > queue_->ring_bytes / 8 || queue_->ring_used + bytes > queue_->ring_bytes) {
    wait();
    queue_->ring_used = 0;
  }
  if (bytes > queue_->ring_bytes / 8) {
    queue_->ring_bytes = std::max(usual_ring_bytes, 16 * bytes);
    queue_->host_ring = allocate(queue_->ring_bytes, Memory::host);
    queue_->outgrown_ring = std::exchange(queue_->device_ring, allocate(queue_->ring_bytes, Memory::device));
  }
  auto* pinned = static_cast<std::byte*>(queue_->host_ring.get()) + queue_->ring_used;
  auto* staged = static_cast<std::byte*>(queue_->device_ring.get()) + queue_->ring_used;
  queue_->ring_used += round_up<Index>(bytes, 256);
  // A copy from pinned memory goes to a copy engine, and the next kernel then starts 10 us later.
  const void* from =
      table.size() <= most_inline_upload ? table.data() : std::memcpy(pinned, table.data(), bytes);
  copy(staged, Memory::device, from, Memory::host, bytes);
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
  if (queue_->constants.size() == most_tables) return staged;
  const auto bytes = static_cast<Index>(table.size());
  const Buffer kept = allocate(bytes, Memory::device);
  copy(kept.get(), Memory::device, staged, Memory::device, bytes);
  return queue_->constants.emplace(content, kept).first->second.get();
}

}  // namespace foveal
