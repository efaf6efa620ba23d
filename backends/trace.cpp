#include "backends/trace.hpp"

#include <utility>

namespace foveal {
namespace {

thread_local LaunchTrace* innermost = nullptr;

}  // namespace

LaunchTrace::LaunchTrace() : outer_(std::exchange(innermost, this)) {}

LaunchTrace::~LaunchTrace() { innermost = outer_; }

void LaunchTrace::record(const Launch& launch) {
  for (LaunchTrace* trace = innermost; trace != nullptr; trace = trace->outer_) {
    trace->launches_.push_back(launch);
  }
}

}  // namespace foveal
