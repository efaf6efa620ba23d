#pragma once

#include <string>

namespace foveal {

/// A named region for Kokkos Tools, for as long as it lives. Only the thread that started Kokkos makes any.
class Region {
 public:
  explicit Region(const std::string& name);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  /// Whether a tool is loaded.
  static bool are_watched();

 private:
  bool is_open_;
};

}  // namespace foveal
