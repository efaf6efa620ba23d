#include "core/pipeline/read_ahead.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

namespace foveal {
namespace {

long times_this_thread_slept() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

void hint_at(const Source& source) {
  constexpr Index most_bytes = Index{16} << 20;  // beyond which the system's own reading ahead does as well
  std::error_code absent;
  if (!std::filesystem::is_regular_file(source.file, absent)) return;
  const int descriptor = open(source.file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return;
  const Source::Member part = source.member.value_or(Source::Member{0, most_bytes});
  posix_fadvise(descriptor, part.offset, std::clamp<Index>(part.bytes, 1, most_bytes), POSIX_FADV_WILLNEED);
  close(descriptor);
}

}  // namespace

void ReadAhead::beside(FunctionRef<> read, std::size_t next, std::size_t count) {
  if (next < needed_until_) hint(next, count);
  const long sleeps = times_this_thread_slept();
  read();
  // Hints that work end the waiting, so they go on for a good while after it.
  if (times_this_thread_slept() != sleeps) needed_until_ = next + 16 * count;
}

void ReadAhead::hint(std::size_t next, std::size_t count) {
  const std::lock_guard lock(mutex_);
  const bool is_busy = hint_.valid() && hint_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
  if (is_busy || hinted_ >= std::min(next + count, queue_.count)) return;
  const std::size_t first = std::max(next, hinted_);
  hinted_ = std::min(next + 2 * count, queue_.count);
  hint_ = hinter_.add([this, first, end = hinted_] {
    for (std::size_t turn = first; turn < end; ++turn) hint_at(queue_.source(turn));
  });
}

}  // namespace foveal
