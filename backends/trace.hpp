// The dispatcher's account of what it launched, and why that kernel.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/portable.hpp"
#include "backends/runtime.hpp"

namespace foveal {

/// Names a kernel variant. Both texts are literals.
struct Kernel {
  const char* label;  // shown by Kokkos Tools, as "foveal::max_pool"
  const char* why;    // what about the input chose this variant
};

struct Launch {
  Kernel kernel;
  Backend backend;
  const char* pattern;  // "RangePolicy", "MDRangePolicy", "TeamPolicy" or "loop"
  Index items;
};

/// Collects the launches that this thread makes while it lives.
class LaunchTrace {
 public:
  LaunchTrace();
  LaunchTrace(const LaunchTrace&) = delete;
  LaunchTrace& operator=(const LaunchTrace&) = delete;
  ~LaunchTrace();

  const std::vector<Launch>& launches() const { return launches_; }

  static void record(const Launch& launch);

 private:
  LaunchTrace* outer_;
  std::vector<Launch> launches_;
};

}  // namespace foveal
