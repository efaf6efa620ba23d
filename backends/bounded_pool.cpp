#include "backends/bounded_pool.hpp"

#include <algorithm>
#include <atomic>

namespace foveal {
namespace {

struct Account {
  std::weak_ptr<Pool> pool;
  std::atomic<std::size_t> held = 0;
  std::atomic<std::size_t> limit = 0;
};

// Adds `pool`, if there is one, and gives all that live.
std::vector<std::shared_ptr<Pool>> all_pools(const std::shared_ptr<Pool>& pool = {}) {
  static std::mutex mutex;
  static auto& known = *new std::vector<std::weak_ptr<Pool>>();
  const std::lock_guard lock(mutex);
  known.push_back(pool);
  std::vector<std::shared_ptr<Pool>> alive;
  for (const std::weak_ptr<Pool>& other : known) {
    if (auto own = other.lock()) alive.push_back(std::move(own));
  }
  known.assign(alive.begin(), alive.end());
  return alive;
}

}  // namespace

std::shared_ptr<Pool> make_bounded_pool(const Pool::System& system, std::size_t least_limit) {
  const auto account = std::make_shared<Account>();
  account->limit = least_limit;
  const auto allocate = [account, system](std::size_t bytes) {
    if (const std::size_t limit = account->limit; account->held + bytes > limit) {
      account->pool.lock()->trim();
      // It always grows a little, so that a job whose batches need more becomes warm in the end.
      account->limit = std::max(limit + limit / 8, 2 * (account->held + bytes));
    }
    try {
      void* block = system.allocate(bytes);
      account->held += bytes;
      return block;
    } catch (const std::exception&) {
      for (const std::shared_ptr<Pool>& pool : all_pools()) pool->trim();
      throw;  // and the pool tries once more
    }
  };
  const auto release = [account, system](void* block, std::size_t bytes) {
    account->held -= bytes;
    system.release(block, bytes);
  };
  auto pool = std::make_shared<Pool>(Pool::System{allocate, release});
  account->pool = pool;
  all_pools(pool);
  return pool;
}

}  // namespace foveal
