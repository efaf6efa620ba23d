// What `foveal run` tells of its work, on the way and at the end.
#pragma once

#include <chrono>

#include "apps/foveal/json.hpp"

namespace foveal::command {

/// On stderr: a bar on a terminal, and otherwise a plain line now and then. A short run shows nothing.
class Progress {
 public:
  explicit Progress(const RunReport& report);

  void update();

  /// Takes the bar away, so that a message can follow.
  void clear();

 private:
  using Clock = std::chrono::steady_clock;

  const RunReport& report_;
  bool is_terminal_;
  Clock::duration interval_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point shown_ = start_;
  bool has_bar_ = false;
};

/// The stage that took longest.
const char* bottleneck_of(const RunReport& report);

/// One line.
std::string summary_of(const RunRecord& record);

}  // namespace foveal::command
