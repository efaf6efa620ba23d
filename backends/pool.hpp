// Memory that is kept for reuse. Asking the system costs far more than a launch, and fences a GPU.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace foveal {

/// Shared ownership of a block, which returns to its pool with the last copy.
using Buffer = std::shared_ptr<void>;

/// Safe to use from several threads. A block is reused as soon as it is returned, so device memory must be
/// used on one stream, and host memory must not be returned while a copy to or from it is in flight.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  struct System {
    std::function<void*(std::size_t)> allocate;  // throws when it has none
    std::function<void(void*, std::size_t)> release;
  };

  explicit Pool(System system) : system_(std::move(system)) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() { trim(); }

  Buffer allocate(std::size_t bytes);

  /// How often any pool has had to ask the system. It stops growing once a job is warm.
  static std::size_t system_allocations();

  /// Gives the idle blocks back to the system.
  void trim();

 private:
  Buffer lend(void* block, std::size_t capacity);

  System system_;
  std::mutex mutex_;
  std::map<std::size_t, std::vector<void*>> idle_;  // by capacity
};

}  // namespace foveal
