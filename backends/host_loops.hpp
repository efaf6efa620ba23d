// Shares a batch's work out among the host's threads. Needs no Kokkos header.
#pragma once

#include <algorithm>
#include <span>

#include "backends/context.hpp"
#include "backends/recycling.hpp"

namespace foveal {

/// How many of a launch's `bytes` one task takes; 0 if the calling thread is quicker alone.
Index bytes_of_task(const Context& context, Index bytes);

/// One launch over all `jobs`, one or a few for each sample, of any sizes. A job has:
///
///     Index size() const;                             // its units: rows, say
///     Index bytes() const;                            // roughly what all of them read and write
///     void operator()(Index begin, Index end) const;  // does these units, alike however they are cut
template <class Job>
void for_each_span(const Context& context, const Kernel& kernel, std::span<const Job> jobs) {
  Index bytes = 0;
  for (const Job& job : jobs) bytes += job.bytes();
  const Index task_bytes = bytes_of_task(context, bytes);
  if (task_bytes == 0) {
    context.run_tasks(kernel, 1, [&](Index) {
      for (const Job& job : jobs) {
        if (job.size() > 0) job(0, job.size());
      }
    });
    return;
  }

  struct Task {
    const Job* job;
    Index begin, end;
  };
  PooledVector<Task> tasks;
  for (const Job& job : jobs) {
    if (job.size() == 0) continue;
    const Index units = divide_up(job.size(), divide_up(job.bytes() + 1, task_bytes));
    for (Index begin = 0; begin < job.size(); begin += units) {
      tasks.push_back({&job, begin, std::min(begin + units, job.size())});
    }
  }
  context.run_tasks(kernel, static_cast<Index>(tasks.size()),
                    [&](Index i) { (*tasks[i].job)(tasks[i].begin, tasks[i].end); });
}

/// Working memory for one task, aligned to 64 bytes and uninitialised. It comes from a stack that each thread
/// keeps, so a warm kernel allocates nothing. What `take` returns lives as long as this object.
class HostScratch {
 public:
  HostScratch();
  HostScratch(const HostScratch&) = delete;
  HostScratch& operator=(const HostScratch&) = delete;
  ~HostScratch();

  /// 64 more bytes past the end may be read and written, so a SIMD loop needs no tail.
  template <class T>
  T* take(Index count) {
    return static_cast<T*>(take_bytes(count * static_cast<Index>(sizeof(T))));
  }

 private:
  static void* take_bytes(Index bytes);

  std::size_t first_block_;
};

/// Whether a kernel that moves `bytes` should write past the cache, which spares reading what it overwrites.
bool exceeds_cache(Index bytes);

}  // namespace foveal
