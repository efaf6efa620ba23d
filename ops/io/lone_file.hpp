// Lets a reader use the threads that a job's only file would leave idle.
#pragma once

#include <algorithm>

#include "backends/context.hpp"
#include "backends/host_team.hpp"

namespace foveal {

/// Calls `part(begin, end)` for ranges that cover `count` pieces of `bytes` in all. There are several, on the
/// host's team, only if that is free and the work is worth it.
inline void for_each_part(const Context& context, Index count, Index bytes, FunctionRef<Index, Index> part) {
  constexpr Index least_bytes = Index{2} << 20;
  const Index threads = context.backend() == Backend::serial ? 1 : runtime_info().host_threads;
  const Index parts = std::min({count, 4 * threads, bytes / least_bytes});
  if (threads == 1 || parts < 2 || !may_start_host_team()) return part(0, count);
  context.run_tasks({"foveal::read_parts", "one task a part of a lone file"}, parts,
                    [&](Index i) { part(count * i / parts, count * (i + 1) / parts); });
}

}  // namespace foveal
