#pragma once

#include <atomic>
#include <chrono>

namespace foveal {

/// Adds the seconds that it lives to a total. The time of one of several `threads` counts for its share.
class Timer {
 public:
  explicit Timer(std::atomic<double>& total, int threads = 1) : total_(total), threads_(threads) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() {
    total_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count() / threads_;
  }

 private:
  std::atomic<double>& total_;
  int threads_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace foveal
