// Pooling on the host: gives each sample the kernel that costs it least.
#include <algorithm>

#include "ops/pooling/host_parts.hpp"

namespace foveal::pooling {
namespace {

struct Job {
  HostWork work;
  const HostKernel* kernel = &whole_windows;

  Index size() const { return kernel->units(work); }

  // Overlapping windows are more work than their traffic shows.
  Index bytes() const {
    return std::max(traffic(), work.plan.output_size() * std::min<Index>(work.plan.reach(), 64));
  }
  Index traffic() const {
    const Plan& plan = work.plan;
    const Rule& rule = work.rule;
    return plan.outer * plan.volume() * size_of(rule.dtype) +
           plan.output_size() * (size_of(rule.output_dtype()) + (rule.indexed ? 4 : 0));
  }

  void operator()(Index begin, Index end) const { kernel->run(work, begin, end); }
};

const HostKernel* cheapest(const HostWork& work) {
  const HostKernel* best = &whole_windows;
  double least = best->cost(work);
  for (const HostKernel* kernel : {&columns_first, &shared_windows}) {
    const double cost = kernel->cost(work);
    if (cost < least) best = kernel, least = cost;
  }
  return best;
}

}  // namespace

void pool_on_host(const Context& context, const Rule& rule, std::span<const Plan> plans) {
  const Reduction maximum = rule.indexed ? Reduction::indexed : Reduction::maximum;
  const Scanner scanner = scanner_for(rule.dtype, rule.average ? Reduction::mean : maximum);
  PooledVector<Job> jobs;
  jobs.reserve(plans.size());
  Index traffic = 0;
  for (const Plan& plan : plans) {
    const HostWork work{plan, rule, scanner};
    jobs.push_back({work, cheapest(work)});
    traffic += jobs.back().traffic();
  }
  for (Job& job : jobs) {
    job.work.past_cache = exceeds_cache(traffic);
    job.work.prefetches = exceeds_cache(2 * traffic);
  }
  for_each_span<Job>(context, {rule.label(), jobs[0].kernel->why}, jobs);
}

}  // namespace foveal::pooling
