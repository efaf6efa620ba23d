#include "core/pipeline/workers.hpp"

#include "backends/grant.hpp"

namespace foveal {

Workers::~Workers() {
  {
    const std::lock_guard lock(mutex_);
    is_ending_ = true;
  }
  has_news_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

std::future<void> Workers::add(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  if (tasks_.size() >= idle_ && std::ssize(threads_) < most_ && !is_ending_) {
    const OnAllCores unbound;
    threads_.emplace_back([this] { work(); });
  }
  has_news_.notify_one();
  return tasks_.emplace_back(std::move(task)).get_future();
}

void Workers::work() {
  for (std::unique_lock lock(mutex_);; lock.lock()) {
    ++idle_;
    has_news_.wait(lock, [&] { return is_ending_ || !tasks_.empty(); });
    --idle_;
    if (is_ending_) return;
    std::packaged_task<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

}  // namespace foveal
