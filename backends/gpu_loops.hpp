// Maps a batch's jobs to a GPU's threads, in one launch. Include it only from a *.kokkos.cpp file.
//
// A job describes one sample's work: plain data (at most 3 KB) with `Index size() const` and a call operator.
// A lone job travels as the kernel's argument; a ragged batch's jobs are uploaded as a table.
#pragma once

#include <span>

#include "backends/host_loops.hpp"
#include "backends/kokkos.hpp"
#include "backends/label.hpp"
#include "backends/recycling.hpp"
#include "backends/tuning.hpp"

namespace foveal {

/// The threads of a team. No kernel may assume that any of them run in step.
inline constexpr int team_threads = 256;

/// The most scratch that a team may ask for; every supported GPU has it beside what Kokkos keeps.
inline constexpr int most_scratch_bytes = 44 << 10;

/// A group of threads that share scratch memory.
template <int Threads = team_threads>
class Team {
 public:
  using Member = Kokkos::TeamPolicy<DeviceSpace>::member_type;

  FOVEAL_FUNCTION Team(const Member& member, int scratch_bytes) : member_(member) {
    if (scratch_bytes == 0) return;
    auto* start = static_cast<std::byte*>(member.team_shmem().get_shmem(scratch_bytes + scratch_alignment));
    scratch_ = start + (scratch_alignment - misalignment(start, scratch_alignment));
  }

  /// Calls `body(thread)` for each thread below Threads. An emulated team does so in turn, so whatever must
  /// outlast the call belongs in scratch.
  template <class Body>
  FOVEAL_FUNCTION void each_thread(const Body& body) const {
    if constexpr (device_is_real) {
      body(static_cast<int>(member_.team_rank()));
    } else {
      for (int thread = 0; thread < Threads; ++thread) body(thread);
    }
  }

  FOVEAL_FUNCTION void barrier() const { member_.team_barrier(); }

  /// The scratch memory from `offset` bytes on. Its start is aligned to 16 bytes.
  template <class T>
  FOVEAL_FUNCTION T* scratch(int offset = 0) const {
    return reinterpret_cast<T*>(scratch_ + offset);
  }

  static constexpr int scratch_alignment = 16;

 private:
  const Member& member_;
  std::byte* scratch_ = nullptr;
};

namespace detail {

template <class Job>
struct JobEntry {
  Job job;
  Index size;
  Index first_block;
  Index end_block;
  int hint;  // in entry k: the job that holds block k << JobTable::hint_shift
};

// Finds the job that a block of threads belongs to. Hints bring the search within a step or two of it.
template <class Job>
struct JobTable {
  const JobEntry<Job>* entries;
  int hint_shift;
  Index blocks;

  FOVEAL_FUNCTION const JobEntry<Job>& find(Index block) const {
    const JobEntry<Job>* entry = entries + entries[block >> hint_shift].hint;
    while (block >= entry->end_block) ++entry;
    return *entry;
  }
};

template <class Job>
JobTable<Job> stage_jobs(Context& context, std::span<const Job> jobs, Index block_size) {
  PooledVector<JobEntry<Job>> entries;
  entries.reserve(jobs.size());
  Index blocks = 0;
  for (const Job& job : jobs) {
    const Index size = job.size();
    if (size == 0) continue;
    entries.push_back({job, size, blocks, blocks + divide_up(size, block_size), 0});
    blocks = entries.back().end_block;
  }
  if (blocks == 0) return {nullptr, 0, 0};
  int shift = 0;
  while ((blocks - 1) >> shift >= static_cast<Index>(entries.size())) ++shift;
  for (Index k = 0, job = 0; k << shift < blocks; ++k) {
    while (k << shift >= entries[job].end_block) ++job;
    entries[k].hint = static_cast<int>(job);
  }
  return {context.stage(std::span<const JobEntry<Job>>(entries)), shift, blocks};
}

template <class Job>
struct ItemOfJob {
  Job job;
  FOVEAL_FUNCTION void operator()(Index item) const { job(item); }
};

// Finding its job costs a thread several dependent loads, so on a busy GPU it stays for a few rounds of
// items.
template <class Job>
struct ItemOfTable {
  JobTable<Job> table;
  int block_items;

  FOVEAL_FUNCTION void operator()(Index thread) const {
    const auto block = static_cast<Index>(static_cast<std::uint64_t>(thread) / team_threads);
    const JobEntry<Job>& entry = table.find(block);
    const Index first = (block - entry.first_block) * block_items + (thread - block * team_threads);
    run(entry.job, first, lesser(first + block_items, entry.size));
  }

  static FOVEAL_FUNCTION void run(const Job& __restrict job, Index first, Index end) {
    FOVEAL_NO_UNROLL
    for (Index item = first; item < end; item += team_threads) job(item);
  }
};

template <class Job, int Threads>
struct TileOfJob {
  Job job;
  int scratch_bytes;
  FOVEAL_FUNCTION void operator()(const typename Team<Threads>::Member& member) const {
    job(Team<Threads>(member, scratch_bytes), member.league_rank());
  }
};

template <class Job, int Threads>
struct TileOfTable {
  JobTable<Job> table;
  int scratch_bytes;
  FOVEAL_FUNCTION void operator()(const typename Team<Threads>::Member& member) const {
    const JobEntry<Job>& entry = table.find(member.league_rank());
    run(entry.job, Team<Threads>(member, scratch_bytes),
        static_cast<int>(member.league_rank() - entry.first_block));
  }

  // Without the promise, the job would be read again after every store.
  static FOVEAL_FUNCTION void run(const Job& __restrict job, const Team<Threads>& team, int tile) {
    job(team, tile);
  }
};

template <class Functor>
void launch_range(const Context& context, const Kernel& kernel, Index items, const Functor& functor) {
  if (items == 0) return;
  LaunchTrace::record({kernel, device_backend, "RangePolicy", items});
  using Policy =
      Kokkos::RangePolicy<DeviceSpace, Kokkos::IndexType<Index>, Kokkos::LaunchBounds<team_threads>>;
  Kokkos::parallel_for(label_of(kernel), without_waiting(Policy(device_space(context), 0, items)), functor);
}

template <int Threads, int Resident, class Functor>
void launch_teams(const Context& context, const Kernel& kernel, Index teams, const Functor& functor) {
  if (teams == 0) return;
  if (teams > std::numeric_limits<int>::max()) throw std::length_error("a launch has over 2^31 teams");
  LaunchTrace::record({kernel, device_backend, "TeamPolicy", teams});
  Kokkos::TeamPolicy<DeviceSpace, Kokkos::LaunchBounds<Threads, Resident>> policy(
      device_space(context), static_cast<int>(teams), device_is_real ? Threads : 1);
  if (functor.scratch_bytes > 0) {
    policy.set_scratch_size(0, Kokkos::PerTeam(functor.scratch_bytes + 2 * Team<>::scratch_alignment));
  }
  Kokkos::parallel_for(label_of(kernel), without_waiting(policy), functor);
}

template <class Job>
struct ItemsOnHost {
  Job job;
  Index size() const { return job.size(); }
  Index bytes() const { return job.bytes(); }
  void operator()(Index begin, Index end) const {
    const Job local = job;  // no store can change a local, which lets the loop vectorise
    for (Index item = begin; item < end; ++item) local(item);
  }
};

}  // namespace detail

/// A flat range: one GPU thread calls `job(item)` for each item below `job.size()`.
template <class Job>
void for_each_gpu_item(Context& context, const Kernel& kernel, std::span<const Job> jobs) {
  if constexpr (device_is_real) {  // emulation always takes the table, which halves its compile time
    if (jobs.size() == 1)
      return detail::launch_range(context, kernel, jobs[0].size(), detail::ItemOfJob<Job>{jobs[0]});
  }
  Index items = 0;
  for (const Job& job : jobs) items += job.size();
  constexpr Index most_rounds = 4;
  const auto rounds = static_cast<int>(clamped<Index>(items / context.concurrency() / 2, 1, most_rounds));
  const int block_items = team_threads * tunable("items a thread", rounds, {1, 2, 4, 8});
  const auto table = detail::stage_jobs(context, jobs, block_items);
  detail::launch_range(context, kernel, table.blocks * team_threads,
                       detail::ItemOfTable<Job>{table, block_items});
}

/// The same on any backend, which is all that a simple op needs. The job also has `Index bytes() const`. The
/// host takes `job(begin, end)` where there is one, as in MapItems (backends/map_items.hpp).
template <class Job>
void for_each_item(Context& context, const Kernel& kernel, std::span<const Job> jobs) {
  if (context.is_gpu()) return for_each_gpu_item(context, kernel, jobs);
  if constexpr (std::is_invocable_v<const Job&, Index, Index>) {
    for_each_span(context, kernel, jobs);
  } else {
    PooledVector<detail::ItemsOnHost<Job>> spans;
    spans.reserve(jobs.size());
    for (const Job& job : jobs) spans.push_back({job});
    for_each_span<detail::ItemsOnHost<Job>>(context, kernel, spans);
  }
}

/// One team calls `job(const Team<Threads>&, int tile)` for each tile below `job.size()`. `Resident` teams
/// are to fit a multiprocessor at once, which caps the registers of a thread.
template <int Threads = team_threads, int Resident = 1, class Job>
void for_each_gpu_team(Context& context, const Kernel& kernel, std::span<const Job> jobs, int scratch_bytes) {
  if constexpr (device_is_real) {
    if (jobs.size() == 1) {
      return detail::launch_teams<Threads, Resident>(context, kernel, jobs[0].size(),
                                                     detail::TileOfJob<Job, Threads>{jobs[0], scratch_bytes});
    }
  }
  const auto table = detail::stage_jobs(context, jobs, 1);
  detail::launch_teams<Threads, Resident>(context, kernel, table.blocks,
                                          detail::TileOfTable<Job, Threads>{table, scratch_bytes});
}

/// One GPU thread calls `body(column, row, plane)` for each point, in tiles, for
/// work that reads along one of the two and writes along the other. Neighbouring threads take neighbouring
/// columns.
template <class Body>
void for_each_gpu_point(const Context& context, const Kernel& kernel, int columns, int rows, int planes,
                        const Body& body) {
  // Named from the fastest axis down: a GPU gives the first to neighbouring threads whatever Rank says.
  using Policy =
      Kokkos::MDRangePolicy<DeviceSpace, Kokkos::Rank<3, Kokkos::Iterate::Left, Kokkos::Iterate::Left>,
                            Kokkos::IndexType<int>, Kokkos::LaunchBounds<team_threads>>;
  LaunchTrace::record({kernel, device_backend, "MDRangePolicy", Index{planes} * rows * columns});
  const int width = tunable("columns a tile", 16, {8, 16, 32});
  Kokkos::parallel_for(
      label_of(kernel),
      Policy(device_space(context), {0, 0, 0}, {columns, rows, planes}, {width, team_threads / width, 1}),
      body);
}

}  // namespace foveal
