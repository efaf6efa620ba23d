// Pooling on the host: gives each sample the kernel that costs it least.
#include "ops/pooling/host.hpp"

#include <algorithm>

#include "ops/pooling/host_parts.hpp"

namespace foveal::pooling {
namespace {

struct Job {
  HostWork work;
  const HostKernel* kernel;
  Index units = kernel->units(work);

  Index size() const { return units; }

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

Job job_for(const Rule& rule, const Plan& plan) {
  const Reduction maximum = rule.indexed ? Reduction::indexed : Reduction::maximum;
  const HostWork work{plan, rule, scanner_for(rule.dtype, rule.average ? Reduction::mean : maximum)};
  return {work, cheapest(work)};
}

void launch(const Context& context, std::span<Job> jobs) {
  Index traffic = 0;
  for (const Job& job : jobs) traffic += job.traffic();
  for (Job& job : jobs) {
    job.work.past_cache = exceeds_cache(traffic);
    job.work.prefetches = exceeds_cache(2 * traffic);
  }
  for_each_span<Job>(context, {jobs[0].work.rule.label(), jobs[0].kernel->why}, jobs);
}

class KeptJob : public Prepared {
 public:
  KeptJob(const Rule& rule, const Plan& plan) : job_(job_for(rule, plan)) {}

  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) override {
    point_at(job_.work.plan, {inputs, 0}, {outputs, 0});
    launch(context, {&job_, 1});
  }

 private:
  Job job_;
};

}  // namespace

void pool_on_host(const Context& context, const Rule& rule, std::span<const Plan> plans) {
  PooledVector<Job> jobs;
  jobs.reserve(plans.size());
  for (const Plan& plan : plans) jobs.push_back(job_for(rule, plan));
  launch(context, jobs);
}

std::unique_ptr<Prepared> prepare_on_host(const Rule& rule, const Plan& plan) {
  return std::make_unique<KeptJob>(rule, plan);
}

}  // namespace foveal::pooling
