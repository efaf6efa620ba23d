#include "core/pipeline/run.hpp"

#include <algorithm>
#include <mutex>

#include "backends/region.hpp"
#include "backends/tuning.hpp"
#include "core/any_thread.hpp"
#include "core/dispatcher.hpp"
#include "core/error.hpp"
#include "core/pipeline/journal.hpp"
#include "core/pipeline/stages.hpp"
#include "core/pipeline/timer.hpp"

namespace foveal {
namespace {

Sources list_inputs(const Plan& plan, const RunOptions& options) {
  const Step& first = plan.graph().steps.front();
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
  if (!all.notice.empty() && options.on_notice)
    options.on_notice(fmt::format("{}: {}", first.where, all.notice));
  settle_inputs(plan, all, options.other_outputs);
  return all;
}

std::vector<WriterStep> writers_of(const Graph& graph) {
  std::vector<WriterStep> writers;
  for (const Step& step : graph.steps) {
    if (step.writer) writers.push_back({&step, step.writer->common_file().has_value()});
  }
  return writers;
}

// The caller holds `sources` until a GPU's kernels are done, since another stream would reuse their memory.
Results compute(const Plan& plan, std::span<const WriterStep> writers, const Batches& sources) {
  Values values = plan.values_from(sources);
  Results results{writers, Values(values.size()), {}};
  Values& kept = results.values;

  // Counted rows tell whether a limit cut them, and pass that on. Those first made are kept for its sake,
  // unless a writer reads any that come from them.
  PooledVector<int> origins(values.size(), -1);
  const auto is_counted = [&](int value) { return origins[value] >= 0; };
  for (std::size_t number = 0; number < plan.groups().size(); ++number) {
    const Group& group = plan.groups()[number];
    const auto counted_input = std::ranges::find_if(group.inputs, is_counted);
    plan.execute_group(number, values);
    for (const int value : group.outputs) {
      if (values[value].empty() || !values[value][0].tensor.counted) continue;
      origins[value] = counted_input == group.inputs.end() ? value : origins[*counted_input];
      if (origins[value] == value) kept[value] = values[value];
    }
  }
  const auto for_each_written = [&](FunctionRef<int> use) {
    for (const WriterStep& writer : writers) std::ranges::for_each(writer.step->inputs, use);
  };
  for_each_written([&](int value) {
    if (is_counted(value)) kept[origins[value]].clear();
  });
  for_each_written([&](int value) { kept[value] = values[value]; });

  for (Batch& batch : kept) {
    if (batch.empty()) continue;
    const Memory memory = batch[0].tensor.memory;
    batch = dense_in(choose_context({}, memory), memory, batch);
  }
  plan.context().wait();
  return results;
}

// With on_error: stop, nothing after a bad input may be written; and Kokkos Tools and a tuner see only one
// thread.
bool may_finish_on_any_thread(const Plan& plan) {
  const auto allows = [](const Group& group) {
    return !group.context->is_gpu() && dynamic_cast<const RunsOnAnyThread*>(group.op.get()) != nullptr;
  };
  return !plan.context().is_gpu() && std::ranges::all_of(plan.groups(), allows) &&
         plan.on_error() == OnError::skip && !Region::are_watched() && Tuner::idle() == nullptr;
}

InputRecord record_of(const Loaded& loaded) {
  return {InputRecord::State::done, loaded.source.name, loaded.stamp};
}

class Run {
 public:
  Run(const Plan& plan, const RunOptions& options, RunReport& report)
      : plan_(plan),
        options_(options),
        report_(report),
        writers_(writers_of(plan.graph())),
        sources_(list_inputs(plan, options)),
        journal_(plan, sources_, options) {
    report = {};
    report.done = report.done_earlier = journal_.done_earlier();
    report.inputs = report.done + std::ssize(journal_.to_do());
    report.images_cut = journal_.images_cut_earlier();
    Stages::Queue queue{.count = journal_.to_do().size(),
                        .source = [this](std::size_t turn) { return sources_[journal_.to_do()[turn]]; },
                        .stop = options.stop};
    if (may_finish_on_any_thread(plan)) queue.finish = std::bind_front(&Run::finish, this);
    stages_ = (plan.context().is_gpu() ? overlapping_stages : stages_in_turn)(plan, std::move(queue));
  }
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  ~Run() {
    report_.read_seconds = stages_->read_seconds;
    report_.compute_seconds = compute_seconds_;
    report_.write_seconds = stages_->write_seconds;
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
    const Timer timer(stages_->write_seconds);
    journal_.commit();
    if (report_.stopped) return journal_.release_claims();
    report_.awaited = journal_.finish();
  }

 private:
  void do_batches() {
    using Clock = std::chrono::steady_clock;
    const auto start = Clock::now();
    auto next_commit = start;
    for (std::size_t turn = 0; turn < journal_.to_do().size();) {
      report_.stopped = options_.stop != nullptr && *options_.stop;
      if (report_.stopped) break;
      turn = do_batch(turn);
      if (has_written_ && (Clock::now() >= next_commit || journal_.is_full())) {
        const Timer timer(stages_->write_seconds);
        journal_.commit();
        // Each commit waits for the disk, and a kill loses what came after it.
        next_commit =
            Clock::now() + std::min<Clock::duration>((Clock::now() - start) / 2, std::chrono::seconds(5));
      }
      if (options_.on_batch) options_.on_batch();
    }
    collect(true);
  }

  // Takes the inputs to do from `first` on, and gives where the next batch starts.
  std::size_t do_batch(std::size_t first) {
    std::vector<Loaded> loaded = [&] {
      const Region region(plan_.graph().steps.front().name);
      return stages_->read();
    }();
    const auto inputs = journal_.to_do().subspan(first, loaded.size());
    for (std::size_t place = 0; place < loaded.size(); ++place) {
      if (loaded[place].problem) skip(inputs[place], loaded[place]);
      if (std::optional<InputRecord>& record = loaded[place].finished)
        add_done(inputs[place], std::move(*record));
    }
    for (Joined& batch : join(loaded)) {
      std::optional<Results> results;
      while (!results && !batch.places.empty()) {
        try {
          const Timer timer(compute_seconds_);
          results = compute(plan_, writers_, batch.ports);
        } catch (const LateInputError& error) {
          const std::size_t place = batch.take_out(*error.source());
          loaded[place].problem = error.what();
          skip(inputs[place], loaded[place]);
        }
      }
      batch.ports.clear();
      if (!results) continue;
      for (const std::size_t place : batch.places)
        results->records.emplace_back(inputs[place], record_of(loaded[place]));
      const Region region("write");
      claim(first + loaded.size());
      stages_->write(std::move(*results));
      collect(false);
    }
    return first + loaded.size();
  }

  // Once one has failed, no other thread may take its inputs for claimed.
  void claim(std::size_t count) {
    const std::lock_guard lock(claiming_);
    try {
      if (!failed_claim_) journal_.claim(count);
    } catch (const std::exception&) {
      failed_claim_ = std::current_exception();
    }
    if (failed_claim_) std::rethrow_exception(failed_claim_);
    has_written_ = true;
  }

  InputRecord finish(std::size_t turn, const Loaded& loaded) {
    const int threads = plan_.context().concurrency();
    Results results = [&] {
      const Timer timer(compute_seconds_, threads);
      return compute(plan_, writers_, loaded.ports);
    }();
    const Timer timer(stages_->write_seconds, threads);
    claim(turn + 1);
    results.records.emplace_back(journal_.to_do()[turn], record_of(loaded));
    write_sample(results, 0, plan_.context());
    return std::move(results.records[0].second);
  }

  void add_done(std::size_t input, InputRecord record) {
    report_.images_cut += record.images_cut;
    ++report_.done;
    journal_.add(input, std::move(record));
  }

  void skip(std::size_t input, const Loaded& loaded) {
    const Failure failure{loaded.source.name, *loaded.problem};
    if (loaded.is_misfit && !first_misfit_) first_misfit_ = failure.reason;
    if (plan_.on_error() == OnError::stop) {
      throw std::runtime_error(fmt::format("{}: {} (on_error is stop)", failure.name, failure.reason));
    }
    InputRecord record{InputRecord::State::failed, failure.name};
    for (const auto& [step, has_common_file] : writers_) {
      if (has_common_file)
        record.entries.push_back(step->writer->skipped_entry(loaded.source, failure.reason));
    }
    journal_.add(input, std::move(record));
    report_.skipped.push_back(failure);
    if (options_.on_failure) options_.on_failure(failure);
  }

  void collect(bool all) {
    stages_->collect(all, [&](Results& results) {
      for (auto& [input, record] : results.records) add_done(input, std::move(record));
    });
  }

  bool keep_what_is_done() {
    const auto succeeds = [](FunctionRef<> work) {
      try {
        work();
        return true;
      } catch (const std::exception&) {
        return false;
      }
    };
    const bool is_written = succeeds([&] { collect(true); });
    return succeeds([&] {
             journal_.commit();
             journal_.release_claims();
           }) &&
           is_written;
  }

  const Plan& plan_;
  const RunOptions& options_;
  RunReport& report_;
  std::vector<WriterStep> writers_;
  Sources sources_;
  Journal journal_;
  std::atomic<double> compute_seconds_ = 0;
  std::optional<std::string> first_misfit_;
  std::mutex claiming_;
  std::exception_ptr failed_claim_;
  bool has_written_ = false;
  std::unique_ptr<Stages> stages_;
};

}  // namespace

void settle_inputs(const Plan& plan, Sources& all, std::span<const std::filesystem::path> other_outputs) {
  const Step& first = plan.graph().steps.front();
  for (std::size_t place = 1; place < all.size(); ++place) {
    if (all.name(place - 1) < all.name(place)) continue;
    throw UsageError("{}: {} and {} both give {}, or are out of order", first.where,
                     all[place - 1].file.string(), all[place].file.string(), all.name(place));
  }
  leave_out_results(plan.graph(), all);
  if (const auto* reader = dynamic_cast<const JobReader*>(first.reader.get()))
    plan.check_examples(reader->examples_among(all));
  check_destinations_distinct(plan.graph(), all, other_outputs);
}

void refuse_all_inputs(const std::string& reason) {
  throw UsageError("the pipeline fits none of its inputs: {}", reason);
}

void run_pipeline(const Plan& plan, const RunOptions& options, RunReport& report) {
  Run(plan, options, report).go();
}

}  // namespace foveal
