// Calls from a forked child, and from a destructor that runs after Foveal has ended Kokkos.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <foveal/foveal.hpp>
#include <numeric>

namespace {

// Large enough for the whole team.
bool flips_rightly() {
  constexpr foveal::Index count = 1 << 20;
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  const foveal::Tensor flipped = foveal::flip(foveal::borrow(values.data(), {count}), {.axes = 0});
  return std::equal(values.rbegin(), values.rend(), flipped.as<int>());
}

struct LastCaller {
  LastCaller() = default;
  LastCaller(const LastCaller&) = delete;
  LastCaller& operator=(const LastCaller&) = delete;
  ~LastCaller() {
    if (!flips_rightly()) std::_Exit(1);
  }
} const last_caller;

}  // namespace

int main() {
  if (!flips_rightly()) return 1;
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    std::_Exit(flips_rightly() ? 0 : 1);
  }
  int status = 1;
  waitpid(child, &status, 0);
  return status == 0 ? 0 : 1;
}
