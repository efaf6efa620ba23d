// Has the system bring a host job's next inputs into its cache.
#pragma once

#include "core/pipeline/stages.hpp"
#include "core/pipeline/workers.hpp"

namespace foveal {

/// It does so only while reading has had to wait, since for cached files it would just take a core's time.
class ReadAhead {
 public:
  explicit ReadAhead(const Stages::Queue& queue) : queue_(queue) {}

  /// Calls `read`, and sees to `count` inputs or more from the turn `next` on. Safe from any thread.
  void beside(FunctionRef<> read, std::size_t next, std::size_t count);

 private:
  void hint(std::size_t next, std::size_t count);

  const Stages::Queue& queue_;
  std::atomic<std::size_t> needed_until_ = 0;
  std::mutex mutex_;  // for these two
  std::size_t hinted_ = 0;
  std::future<void> hint_;
  Workers hinter_{1};  // which only waits for the disk
};

}  // namespace foveal
