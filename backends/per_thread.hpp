// What each thread of a team keeps across barriers. Include it only from a *.kokkos.cpp file.
#pragma once

#include "backends/gpu_loops.hpp"

namespace foveal {

/// A local variable of a team's job. A GPU's thread holds its own value in registers; an emulated team, whose
/// threads take turns, holds them all.
template <class T>
class PerThread {
 public:
  FOVEAL_FUNCTION T& operator[](int thread) { return values_[device_is_real ? 0 : thread]; }

 private:
  T values_[device_is_real ? 1 : team_threads];
};

}  // namespace foveal
