#include "core/pipeline/run.hpp"

#include <algorithm>
#include <chrono>

#include "core/counted_rows.hpp"
#include "core/dispatcher.hpp"
#include "core/error.hpp"
#include "core/pipeline/destinations.hpp"

namespace foveal {
namespace {

class Timer {
 public:
  explicit Timer(double& total) : total_(total) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { total_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  double& total_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

struct Loaded {
  std::vector<Batch> ports;  // of one sample each; none if reading failed
  std::string problem;
  bool is_misfit = false;  // the file is sound, but the pipeline cannot take it
};

Loaded load(const Plan& plan, const Source& source) {
  Loaded loaded;
  try {
    const auto shared = std::make_shared<const Source>(source);
    for (Tensor& tensor : plan.graph().steps.front().reader->read(source, plan.context())) {
      loaded.ports.push_back({{std::move(tensor), shared}});
    }
    plan.infer(loaded.ports);
  } catch (const InputError& error) {
    loaded.problem = error.what();
  } catch (const UsageError& error) {
    loaded.problem = error.what();
    loaded.is_misfit = true;
  }
  return loaded;
}

void join(std::vector<std::vector<Batch>>& batches, std::vector<Batch> ports) {
  const auto alike = [](const Batch& a, const Batch& b) { return batches_with(a[0].tensor, b[0].tensor); };
  for (std::vector<Batch>& batch : batches) {
    if (!std::ranges::equal(batch, ports, alike)) continue;
    for (std::size_t port = 0; port < ports.size(); ++port) batch[port].push_back(std::move(ports[port][0]));
    return;
  }
  batches.push_back(std::move(ports));
}

template <class Body>
void for_each_writer(const Graph& graph, const Body& body) {
  for (const Step& step : graph.steps) {
    if (step.writer) body(*step.writer);
  }
}

Shard shard_of(const RunOptions& options) { return {options.shard, options.shard_count}; }

std::vector<Source> sources_to_do(const Graph& graph, const RunOptions& options) {
  const Step& first = graph.steps.front();
  if (!first.reader) throw UsageError("{}: a pipeline must start with a reader", first.where);
  if (options.shard < 0 || options.shard >= options.shard_count) {
    throw UsageError("there is no shard {} of {}; shards count from 0", options.shard, options.shard_count);
  }
  std::vector<Source> all;
  try {
    all = first.reader->list();
  } catch (const UsageError& error) {
    throw UsageError("{}: {}", first.where, error.what());
  }
  check_destinations_distinct(graph, all, options.other_outputs, shard_of(options));
  const Index count = std::min(std::ssize(all), options.limit.value_or(std::ssize(all)));
  std::vector<Source> own;
  for (Index i = 0; i < count; ++i) {
    if (i % options.shard_count == options.shard) own.push_back(std::move(all[i]));
  }
  if (!options.overwrite) check_destinations_new(graph, own, shard_of(options));
  return own;
}

// What the host needs of a batch, in its memory.
struct Results {
  std::vector<std::pair<Writer*, std::vector<Batch>>> writes;
  std::vector<Batch> counted;  // as first made, whether or not a writer reads them
};

Results compute(const Plan& plan, std::vector<Batch> sources) {
  Values values = plan.values_from(std::move(sources));
  Values kept(values.size());
  const auto is_counted = [&](int value) {
    return !values[value].empty() && values[value][0].tensor.counted;
  };
  std::vector<int> counted;
  for (std::size_t number = 0; number < plan.groups().size(); ++number) {
    const Group& group = plan.groups()[number];
    const bool passes_counts_on = std::ranges::any_of(group.inputs, is_counted);
    plan.execute_group(number, values);
    for (const int value : group.outputs) {
      if (passes_counts_on || !is_counted(value)) continue;
      counted.push_back(value);
      kept[value] = values[value];
    }
  }
  for (const int value : counted) values[value] = std::move(kept[value]);

  const auto on_host = [&](const std::vector<int>& numbers) {
    for (const int value : numbers) {
      Batch& batch = values[value];
      batch = dense_in(choose_context({}, batch[0].tensor.memory), Memory::host, batch);
    }
    return select(values, numbers);
  };
  Results results{{}, on_host(counted)};
  for (const Step& step : plan.graph().steps) {
    if (step.writer) results.writes.emplace_back(step.writer.get(), on_host(step.inputs));
  }
  plan.context().wait();
  return results;
}

void process(const Plan& plan, std::vector<Batch> sources, RunReport& report) {
  const auto count = std::ssize(sources.front());
  Results results;
  {
    const Timer timer(report.compute_seconds);
    results = compute(plan, std::move(sources));
  }
  if (!results.writes.empty()) {
    const Timer timer(report.write_seconds);
    plan.context().run_tasks({"foveal::write", "one task a sample"}, count, [&](Index sample) {
      for (const auto& [writer, inputs] : results.writes)
        writer->write({inputs, static_cast<std::size_t>(sample)});
    });
  }
  report.done += count;
  for (Index sample = 0; sample < count; ++sample) {
    Index cut = 0;
    for (const Batch& batch : results.counted) cut = std::max(cut, images_cut(batch[sample].tensor));
    report.images_cut += cut;
  }
}

}  // namespace

std::vector<std::vector<Batch>> read_batches(const Plan& plan, std::span<const Source> sources,
                                             FunctionRef<const Failure&, bool> on_failure) {
  std::vector<Loaded> loaded(sources.size());
  plan.context().run_tasks({"foveal::read", "one task a file"}, std::ssize(sources),
                           [&](Index i) { loaded[i] = load(plan, sources[i]); });
  std::vector<std::vector<Batch>> batches;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (loaded[i].problem.empty()) {
      join(batches, std::move(loaded[i].ports));
    } else {
      on_failure({sources[i].name, loaded[i].problem, i}, loaded[i].is_misfit);
    }
  }
  return batches;
}

void refuse_all_inputs(const std::string& reason) {
  throw UsageError("the pipeline fits none of its inputs: {}", reason);
}

void run_pipeline(const Plan& plan, const RunOptions& options, RunReport& report) {
  const std::vector<Source> sources = sources_to_do(plan.graph(), options);
  report.inputs = std::ssize(sources);
  for_each_writer(plan.graph(), [&](Writer& writer) { writer.begin(sources, shard_of(options)); });
  std::span<const Source> part;
  std::vector<const Source*> skipped;
  std::optional<std::string> first_misfit;
  const auto skip = [&](const Failure& failure, bool was_read) {
    if (was_read && !first_misfit) first_misfit = failure.reason;
    if (plan.on_error() == OnError::stop) {
      throw std::runtime_error(fmt::format("{}: {} (on_error is stop)", failure.name, failure.reason));
    }
    report.skipped.push_back(failure);
    skipped.push_back(&part[failure.place]);
    for_each_writer(plan.graph(), [&](Writer& writer) { writer.skip(part[failure.place], failure.reason); });
    if (options.on_failure) options.on_failure(failure);
  };

  for (Index start = 0; start < report.inputs; start += plan.batch_size()) {
    std::vector<std::vector<Batch>> batches;
    {
      const Timer timer(report.read_seconds);
      part = std::span(sources).subspan(start, std::min(plan.batch_size(), report.inputs - start));
      batches = read_batches(plan, part, skip);
    }
    try {
      for (std::vector<Batch>& batch : batches) process(plan, std::move(batch), report);
    } catch (const std::invalid_argument& error) {
      if (report.done == 0) throw;
      throw std::runtime_error(error.what());  // a UsageError would say that nothing was written
    }
  }
  if (report.done == 0 && first_misfit) refuse_all_inputs(*first_misfit);
  const Timer timer(report.write_seconds);
  for_each_writer(plan.graph(), [&](Writer& writer) {
    // An earlier run's result would pass for one of this run's.
    for (const Source* source : skipped) {
      const auto stale = options.overwrite ? writer.destination(*source) : std::nullopt;
      std::error_code absent;
      if (stale && std::filesystem::is_regular_file(*stale, absent)) std::filesystem::remove(*stale);
    }
    writer.finish();
  });
}

}  // namespace foveal
