#pragma once

#include <string>

#include "backends/trace.hpp"

namespace foveal {

/// The kernel's label as Kokkos takes it, until this thread's next call. A new string would allocate.
inline const std::string& label_of(const Kernel& kernel) {
  thread_local std::string label;
  return label = kernel.label;
}

}  // namespace foveal
