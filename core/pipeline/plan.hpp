// A graph made ready to run: its ops fused into groups, each placed on a backend.
#pragma once

#include "core/pipeline/graph.hpp"

namespace foveal {

struct PlanOptions {
  bool fuse = true;
  std::optional<Backend> backend{};  // overrides the pipeline's, though not a step's own
  Context* context = nullptr;        // in place of `backend`, as for a stream of the caller's
};

/// Steps that run as one op.
struct Group {
  std::vector<int> steps;  // into Graph::steps
  std::shared_ptr<const Op> op;
  std::vector<int> inputs;
  std::vector<int> outputs;
  Context* context;
  std::string name;           // its ops, as "resize+normalize"
  std::string why_it_ends{};  // empty where no op reads it
};

/// One batch for each value of the graph; empty until computed.
using Values = Batches;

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
  /// values, without data. Throws UsageError, naming the step.
  Values infer(std::span<const Batch> sources) const;

  /// What the reader gives for one input, as batches of one sample. Throws as Reader::read does.
  Batches read(const Source& source, Context& context) const;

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
  void add_to_groups(int step, Context& context, bool fuse);
  void check_examples() const;

  Graph graph_;
  std::vector<Group> groups_;
  std::vector<std::size_t>
      last_group_;  // for each value, the last group to read it; groups_.size() if it is kept
  std::vector<std::string> notices_;
  Index batch_size_;
  Index batch_bytes_;
  OnError on_error_;
  Context* context_;
};

/// The batches of these values.
Batches select(const Values& values, std::span<const int> numbers);

}  // namespace foveal
