// for_each_gpu_item for jobs so large that finding and fetching one costs a thread as much as an item does.
#pragma once

#include "backends/gpu_loops.hpp"

namespace foveal {
namespace detail {

template <class Job>
struct RoundsOfTable {
  JobTable<Job> table;
  int block_items;
  FOVEAL_FUNCTION void operator()(Index thread) const {
    const JobEntry<Job>& entry = table.find(thread / team_threads);
    const auto first = static_cast<unsigned>(thread / team_threads - entry.first_block) * block_items;
    const unsigned end = lesser(first + block_items, static_cast<unsigned>(entry.size));
    for (unsigned item = first + static_cast<unsigned>(thread) % team_threads; item < end;
         item += team_threads) {
      entry.job(item);
    }
  }
};

}  // namespace detail

/// In a ragged batch that fills the device many times over, each thread takes several items of its job in
/// turn. A job has fewer than 2^31 items.
template <class Job>
void for_each_gpu_item_in_rounds(Context& context, const Kernel& kernel, std::span<const Job> jobs) {
  if constexpr (device_is_real) {
    if (jobs.size() == 1)
      return detail::launch_range(kernel, jobs[0].size(), detail::ItemOfJob<Job>{jobs[0]});
  }
  Index items = 0;
  for (const Job& job : jobs) items += job.size();
  const int rounds = static_cast<int>(clamped<Index>(items / context.concurrency(), 1, 4));
  const auto table = detail::stage_jobs(context, jobs, Index{rounds} * team_threads);
  detail::launch_range(kernel, table.blocks * team_threads,
                       detail::RoundsOfTable<Job>{table, rounds * team_threads});
}

}  // namespace foveal
