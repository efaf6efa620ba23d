// A graph made ready to run: its ops fused into groups, each placed on a backend.
#pragma once

#include "core/pipeline/graph.hpp"
#include "core/pipeline/tile_loop.hpp"
#include "core/reading.hpp"

namespace foveal {

struct PlanOptions {
  bool fuse = true;
  std::optional<Backend> backend{};  // overrides the pipeline's, though not a step's own
  Context* context = nullptr;        // in place of `backend`, as for a stream of the caller's
};

class Plan {
 public:
  /// Throws UsageError, also for a step that can accept nothing that the reader gives.
  explicit Plan(const PipelineDescription& description, const PlanOptions& options = {});

  const Graph& graph() const { return graph_; }
  const std::vector<Group>& groups() const { return groups_; }
  Index batch_size() const { return batch_size_; }
  Index batch_bytes() const { return batch_bytes_; }
  OnError on_error() const { return on_error_; }

  /// What the user should be told before the job starts, each with its step.
  const std::vector<std::string>& notices() const { return notices_; }

  /// The pipeline's own backend. Inputs are read into its host memory.
  Context& context() const { return *context_; }

  /// Applies every step's shape rule to `sources`, one batch for each of Graph::sources, and gives all
  /// values, without data; within a loop over tiles, those of the first tile. Throws UsageError, naming the
  /// step.
  Values infer(std::span<const Batch> sources) const;

  /// What the reader gives for one input, as batches of one sample. An image that goes only to loops over
  /// tiles may have no data (core/regions.hpp). Throws as Reader::read does.
  Batches read(const Source& source, Context& context, Reading& reading) const;

  /// Throws UsageError if a step refuses all of a reader's examples with the same words.
  void check_examples(const std::vector<std::vector<Tensor>>& examples) const;

  /// About the memory that what `read` gave takes, with all that the ops make of it. Throws as `infer` does.
  Index bytes_for(const Batches& sources) const;

  /// Runs the ops. Gives the values that are results or that a writer reads; others are released on the way.
  Values execute(Batches sources) const;

  /// Runs one group on `values`, and then releases what no later group or writer reads. An output that
  /// `values` holds already is the caller's memory for it.
  void execute_group(std::size_t number, Values& values) const;

  /// `sources` in their places among the values.
  Values values_from(Batches sources) const;

 private:
  void add_step(int number, Context& context, bool fuse);
  void add_to_groups(std::vector<Group>& groups, int step, Context& context, bool fuse) const;
  bool only_loops_read(int value) const;

  Graph graph_;
  std::vector<int> loops_;  // see loops_of
  std::vector<Group> groups_;
  bool reads_regions_ = false;  // so the reader's images may stay in their files
  std::vector<std::string> notices_;
  Index batch_size_;
  Index batch_bytes_;
  OnError on_error_;
  Context* context_;
};

}  // namespace foveal
