#include "backends/pool.hpp"

#include <atomic>
#include <bit>

#include "backends/portable.hpp"
#include "backends/recycling.hpp"

namespace foveal {
namespace {

std::atomic<std::size_t> misses{0};

// Four sizes to a doubling, so that batches of similar size share blocks and waste at most a quarter.
std::size_t capacity_for(std::size_t bytes) {
  return round_up(greater<std::size_t>(bytes, 1), greater<std::size_t>(std::bit_floor(bytes) / 4, 256));
}

}  // namespace

Buffer Pool::allocate(std::size_t bytes) {
  const std::size_t capacity = capacity_for(bytes);
  {
    std::unique_lock lock(mutex_);
    for (auto it = idle_.lower_bound(capacity); it != idle_.end() && it->first / 2 <= capacity; ++it) {
      if (it->second.empty()) continue;
      void* block = it->second.back();
      it->second.pop_back();
      lock.unlock();
      return lend(block, it->first);
    }
  }
  ++misses;
  void* block = nullptr;
  try {
    block = system_.allocate(capacity);
  } catch (const std::exception&) {
    trim();
    block = system_.allocate(capacity);
  }
  return lend(block, capacity);
}

std::size_t Pool::system_allocations() { return misses; }

void Pool::trim() {
  const std::lock_guard lock(mutex_);
  for (auto& [capacity, blocks] : idle_) {
    for (void* block : blocks) system_.release(block, capacity);
    blocks.clear();
  }
}

Buffer Pool::lend(void* block, std::size_t capacity) {
  return {block,
          [pool = shared_from_this(), capacity](void* returned) {
            const std::lock_guard lock(pool->mutex_);
            pool->idle_[capacity].push_back(returned);
          },
          Recycling<void*>()};
}

}  // namespace foveal
