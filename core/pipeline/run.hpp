// Runs a plan over its reader's files: read, compute, write, a batch at a time.
#pragma once

#include <atomic>

#include "core/pipeline/plan.hpp"

namespace foveal {

struct Failure {
  std::string name;  // the input's
  std::string reason;
};

struct RunOptions {
  Index shard = 0;  // this run takes every `shard_count`-th input, from this one on
  Index shard_count = 1;
  std::optional<Index> limit{};  // of the whole job's inputs, before sharding
  bool overwrite = false;
  std::vector<std::filesystem::path> other_outputs{};   // the caller's own, which no input or result may be
  std::function<void(const Failure&)> on_failure{};     // told of each skipped input as it is found
  std::function<void(const std::string&)> on_notice{};  // told before any work
  std::function<void()> on_batch{};                     // called when the report has grown
  const std::atomic<bool>* stop = nullptr;  // once it is set, the run ends after the batch in hand
};

struct RunReport {
  Index inputs = 0;  // of this shard
  Index done = 0;
  Index done_earlier = 0;  // of those, by earlier runs
  Index awaited = 0;       // inputs of other shards, without which the common files cannot be written yet
  bool stopped = false;
  Index images_cut = 0;  // whose counted rows a limit cut short
  std::vector<Failure> skipped;

  // In a GPU job these overlap, and reading and writing include the transfers.
  double read_seconds = 0;
  double compute_seconds = 0;
  double write_seconds = 0;
};

/// Does the inputs that the job's journal (core/pipeline/journal.hpp) lacks.
///
/// Throws UsageError if the job is wrong, and then has written nothing. That includes a pipeline that fits
/// none of its inputs. Any other exception means that the run failed; `report` then tells how far it came.
void run_pipeline(const Plan& plan, const RunOptions& options, RunReport& report);

/// Makes the job's inputs of what its reader has listed, by leaving out its own results. Throws UsageError
/// for all that their names show to be wrong.
void settle_inputs(const Plan& plan, Sources& all, std::span<const std::filesystem::path> other_outputs = {});

/// Throws the UsageError of a pipeline that fits none of its inputs; `reason` is that of the first.
[[noreturn]] void refuse_all_inputs(const std::string& reason);

/// Reads `sources` on the host's threads, and sorts those that the plan accepts into batches that can run:
/// each element is an argument for Plan::execute. The others go to `on_failure`, with whether they could be
/// read. It leaves out the last sources once those before have reached the plan's batch_bytes.
std::vector<Batches> read_batches(const Plan& plan, std::span<const Source> sources,
                                  FunctionRef<const Failure&, bool> on_failure);

}  // namespace foveal
