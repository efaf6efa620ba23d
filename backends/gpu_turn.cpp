#include "backends/gpu_turn.hpp"

#include <mutex>
#include <utility>

#include "backends/context.hpp"

namespace foveal {
namespace {

std::mutex turn;
thread_local int depth = 0;

}  // namespace

GpuTurn::GpuTurn(const Context& context) : is_taken_(context.is_gpu()) {
  if (!is_taken_) return;
  use_device_on_this_thread();
  require_running_kokkos();
  if (depth++ == 0) turn.lock();
}

GpuTurn::~GpuTurn() {
  if (is_taken_ && --depth == 0) turn.unlock();
}

GpuPause::GpuPause() : depth_(std::exchange(depth, 0)) {
  if (depth_ > 0) turn.unlock();
}

GpuPause::~GpuPause() {
  if (depth_ > 0) turn.lock();
  depth = depth_;
}

}  // namespace foveal
