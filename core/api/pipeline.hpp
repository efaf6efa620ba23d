// A pipeline that a program feeds and drains from memory.
#pragma once

#include "core/batch.hpp"
#include "core/pipeline/description.hpp"

namespace foveal {

class Plan;

struct PipelineOptions {
  std::optional<Backend> backend{};  // by default the pipeline's own, or else this build's fastest
  Context* context = nullptr;        // in place of `backend`, as for a stream; it must outlive the pipeline
  bool fuse = true;
  std::map<std::string, std::string> variables{};  // of YAML, each as it would be typed on a command line
};

/// It runs no reader or writer. The caller's inputs stand for what a reader gives, and the
/// results are what the writers take, in order, and then the last step's outputs.
///
/// A wrong step, shape or dtype throws std::invalid_argument, and any other failure std::runtime_error.
/// Copies share one plan, which never changes, so any threads may run it.
class Pipeline {
 public:
  Pipeline(std::initializer_list<StepDescription> steps, const PipelineOptions& options = {});
  explicit Pipeline(std::vector<StepDescription> steps, const PipelineOptions& options = {});

  static Pipeline load(const std::filesystem::path& file, const PipelineOptions& options = {});
  static Pipeline parse(const std::string& yaml, const PipelineOptions& options = {});

  /// Takes a batch for each input, and gives one for each result, in the context's memory; on a GPU they are
  /// complete after Context::wait. `outputs` is the caller's memory for the first results; where a batch is
  /// empty or absent, the memory comes from the context's pool.
  Batches run_ports(const Batches& inputs, const Batches& outputs = {}) const;

  /// The same for one input and one result.
  Batch run(const Batch& input, const Batch& output = {}) const;
  Sample run(const Tensor& input) const;
  Sample run(const Tensor& input, const Tensor& output) const;

  /// The dtypes, shapes and geometry that `run_ports` would give. Neither side has data.
  Batches infer(const Batches& inputs) const;

  /// Results in host memory, complete. Those that are there already are shared.
  Batch to_host(const Batch& results) const;

  /// The ops of each group that runs as one, as "letterbox+to_tensor".
  std::vector<std::string> groups() const;

  Context& context() const;

 private:
  explicit Pipeline(std::shared_ptr<const Plan> plan);
  Batches sources_from(const Batches& inputs) const;

  std::shared_ptr<const Plan> plan_;
  std::size_t input_count_;
  std::vector<int> results_;
};

}  // namespace foveal
