#include "core/pipeline/run.hpp"

#include <algorithm>
#include <chrono>

#include "core/counted_rows.hpp"
#include "core/dispatcher.hpp"
#include "core/error.hpp"
#include "core/pipeline/journal.hpp"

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
  Batches ports;  // of one sample each; none if reading failed
  std::string problem;
  Index bytes = 0;         // with all that the ops make of it
  bool is_misfit = false;  // the file is sound, but the pipeline cannot take it
};

Loaded load(const Plan& plan, const Source& source) {
  Loaded loaded;
  try {
    loaded.ports = plan.read(source, plan.context());
    loaded.bytes = plan.bytes_for(loaded.ports);
  } catch (const InputError& error) {
    loaded.problem = error.what();
  } catch (const UsageError& error) {
    loaded.problem = error.what();
    loaded.is_misfit = true;
  }
  return loaded;
}

void join(std::vector<Batches>& batches, Batches ports) {
  const auto alike = [](const Batch& a, const Batch& b) { return batches_with(a[0].tensor, b[0].tensor); };
  for (Batches& batch : batches) {
    if (!std::ranges::equal(batch, ports, alike)) continue;
    for (std::size_t port = 0; port < ports.size(); ++port) batch[port].push_back(std::move(ports[port][0]));
    return;
  }
  batches.push_back(std::move(ports));
}

Sources list_inputs(const Graph& graph, const RunOptions& options) {
  const Step& first = graph.steps.front();
  if (!first.reader) throw UsageError("{}: a pipeline must start with a reader", first.where);
  if (options.shard < 0 || options.shard >= options.shard_count) {
    throw UsageError("there is no shard {} of {}; shards count from 0", options.shard, options.shard_count);
  }
  Sources all;
  try {
    all = first.reader->list();
  } catch (const UsageError& error) {
    throw UsageError("{}: {}", first.where, error.what());
  }
  for (std::size_t place = 1; place < all.size(); ++place) {
    if (all.name(place - 1) < all.name(place)) continue;
    throw UsageError("{}: {} and {} both give {}, or are out of order", first.where,
                     all[place - 1].file.string(), all[place].file.string(), all.name(place));
  }
  leave_out_results(graph, all);
  check_destinations_distinct(graph, all, options.other_outputs);
  return all;
}

// What the host needs of a batch, in its memory.
struct Results {
  std::vector<std::pair<Writer*, Batches>> writes;
  Batches counted;  // as first made, whether or not a writer reads them
};

Results compute(const Plan& plan, Batches sources) {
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

class Run {
 public:
  Run(const Plan& plan, const RunOptions& options, RunReport& report)
      : plan_(plan),
        options_(options),
        report_(report),
        sources_(list_inputs(plan.graph(), options)),
        journal_(plan, sources_, options) {
    report = {};
    report.done = report.done_earlier = journal_.done_earlier();
    report.inputs = report.done + std::ssize(journal_.to_do());
    report.images_cut = journal_.images_cut_earlier();
  }

  void go() {
    try {
      do_batches();
    } catch (const std::exception& error) {
      if (!has_written_) throw;
      // Never a UsageError, which would say that nothing was written.
      throw std::runtime_error(
          fmt::format("{}{}", error.what(),
                      keep_what_is_done() ? "" : "; the last inputs could not be recorded as done"));
    }
    // One shard's few misfits say nothing of the pipeline, and the job must be able to end.
    if (report_.done == 0 && first_misfit_ && options_.shard_count == 1 && !report_.stopped)
      refuse_all_inputs(*first_misfit_);
    if (report_.stopped && !has_written_) return;
    const Timer timer(report_.write_seconds);
    journal_.commit();
    if (report_.stopped) return journal_.release_claims();
    report_.awaited = journal_.finish();
  }

 private:
  void do_batches() {
    using Clock = std::chrono::steady_clock;
    const auto start = Clock::now();
    auto next_commit = start;
    const std::span<const std::uint32_t> to_do = journal_.to_do();
    const auto settled = [&] {
      return static_cast<std::size_t>(report_.done - report_.done_earlier) + report_.skipped.size();
    };
    for (auto offered = static_cast<std::size_t>(plan_.batch_size()); settled() < to_do.size();) {
      const std::size_t first = settled();
      report_.stopped = options_.stop != nullptr && *options_.stop;
      if (report_.stopped) return;
      const auto inputs = to_do.subspan(first, std::min(offered, to_do.size() - first));
      for (Batches& batch : read(inputs)) process(std::move(batch), inputs, first + inputs.size());
      offered = std::min<std::size_t>(plan_.batch_size(),
                                      2 * (settled() - first));  // fewer, if bytes were the limit
      if (has_written_ && Clock::now() >= next_commit) {
        const Timer timer(report_.write_seconds);
        journal_.commit();
        // Each commit waits for the disk, and a kill loses what came after it.
        next_commit =
            Clock::now() + std::min<Clock::duration>((Clock::now() - start) / 2, std::chrono::seconds(5));
      }
      if (options_.on_batch) options_.on_batch();
    }
  }

  std::vector<Batches> read(std::span<const std::uint32_t> inputs) {
    const Timer timer(report_.read_seconds);
    part_.clear();
    stamps_.clear();
    for (const std::size_t input : inputs) {
      part_.push_back(sources_[input]);
      stamps_.push_back(stamp_of(*plan_.graph().steps.front().reader,
                                 part_.back()));  // before it is read, so that no change goes unseen
    }
    return read_batches(plan_, part_, [&](const Failure& failure, bool was_read) {
      if (was_read && !first_misfit_) first_misfit_ = failure.reason;
      skip(inputs[failure.place], failure);
    });
  }

  void skip(std::size_t input, const Failure& failure) {
    if (plan_.on_error() == OnError::stop) {
      throw std::runtime_error(fmt::format("{}: {} (on_error is stop)", failure.name, failure.reason));
    }
    InputRecord record{InputRecord::State::failed, failure.name};
    for (const Step& step : plan_.graph().steps) {
      if (step.writer && step.writer->common_file())
        record.entries.push_back(step.writer->skipped_entry(sources_[input], failure.reason));
    }
    journal_.add(input, std::move(record));
    report_.skipped.push_back(failure);
    if (options_.on_failure) options_.on_failure(failure);
  }

  // `sources` are some of `inputs`, which end at `end` among those to do.
  void process(Batches sources, std::span<const std::uint32_t> inputs, std::size_t end) {
    std::vector<InputRecord> records;
    std::vector<std::size_t> places;
    for (const Sample& sample : sources.front()) {
      places.push_back(std::ranges::lower_bound(part_, sample.name(), {}, &Source::name) - part_.begin());
      records.push_back({InputRecord::State::done, sample.source->name, stamps_[places.back()]});
    }
    Results results;
    {
      const Timer timer(report_.compute_seconds);
      results = compute(plan_, std::move(sources));
    }
    const Timer timer(report_.write_seconds);
    journal_.claim(end);
    has_written_ = true;
    plan_.context().run_tasks({"foveal::write", "one task a sample"}, std::ssize(records), [&](Index sample) {
      for (const auto& [writer, values] : results.writes) {
        std::string entry = writer->write({values, static_cast<std::size_t>(sample)});
        if (writer->common_file()) records[sample].entries.push_back(std::move(entry));
      }
    });
    for (std::size_t sample = 0; sample < records.size(); ++sample) {
      Index& cut = records[sample].images_cut;
      for (const Batch& batch : results.counted) cut = std::max(cut, images_cut(batch[sample].tensor));
      report_.images_cut += cut;
      ++report_.done;
      journal_.add(inputs[places[sample]], std::move(records[sample]));
    }
  }

  bool keep_what_is_done() {
    try {
      journal_.commit();
      journal_.release_claims();
      return true;
    } catch (const std::runtime_error&) {
      return false;
    }
  }

  const Plan& plan_;
  const RunOptions& options_;
  RunReport& report_;
  Sources sources_;
  Journal journal_;
  std::vector<Source> part_;  // the batch in hand
  std::vector<std::string> stamps_;
  std::optional<std::string> first_misfit_;
  bool has_written_ = false;
};

}  // namespace

std::vector<Batches> read_batches(const Plan& plan, std::span<const Source> sources,
                                  FunctionRef<const Failure&, bool> on_failure) {
  std::vector<Loaded> loaded(sources.size());
  std::atomic<std::size_t> taken = 0;
  std::atomic<Index> bytes = 0;
  plan.context().run_tasks({"foveal::read", "one task a file"}, std::ssize(sources), [&](Index /*task*/) {
    if (bytes >= plan.batch_bytes()) return;
    const std::size_t i = taken++;
    loaded[i] = load(plan, sources[i]);
    bytes += loaded[i].bytes;
  });
  std::vector<Batches> batches;
  for (std::size_t i = 0; i < taken; ++i) {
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
  Run(plan, options, report).go();
}

}  // namespace foveal
