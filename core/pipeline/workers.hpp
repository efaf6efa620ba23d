// Threads that work beside the one that launches kernels.
#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <thread>
#include <vector>

namespace foveal {

class Workers {
 public:
  /// Each starts only once the others are busy.
  explicit Workers(int most) : most_(most) {}
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  /// Waits for the tasks that have begun, and drops the rest.
  ~Workers();

  int most() const { return most_; }

  /// Tasks begin in the order in which they are added. Safe from any thread.
  std::future<void> add(std::function<void()> task);

 private:
  void work();

  int most_;
  std::mutex mutex_;
  std::condition_variable has_news_;
  std::deque<std::packaged_task<void()>> tasks_;
  std::size_t idle_ = 0;
  bool is_ending_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace foveal
