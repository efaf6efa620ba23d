#include "core/api/pipeline.hpp"

#include <algorithm>
#include <ranges>

#include "core/dispatcher.hpp"
#include "core/error.hpp"
#include "core/pipeline/load.hpp"
#include "core/pipeline/plan.hpp"
#include "core/reach.hpp"
#include "core/suggest.hpp"

namespace foveal {
namespace {

using std::ranges::contains;

std::vector<Assignment> assignments_of(const PipelineOptions& options) {
  std::vector<Assignment> assignments;
  assignments.reserve(options.variables.size());
  for (const auto& [name, text] : options.variables) assignments.push_back({name, text});
  return assignments;
}

// A reader's last outputs, such as the sizes of images, need no stand-in unless a step takes them.
std::size_t count_inputs(const Graph& graph) {
  const auto is_taken = [&](int value) {
    return contains(graph.results, value) ||
           std::ranges::any_of(graph.steps, [&](const Step& step) { return contains(step.inputs, value); });
  };
  std::size_t count = graph.sources.size();
  while (count > 1 && !is_taken(graph.sources[count - 1])) --count;
  return count;
}

// The caller's tensors of some values.
struct Given {
  PooledVector<const Tensor*> tensors;
  PooledVector<std::pair<int, std::size_t>> places;  // of each: its value and its sample

  Given(const Batches& batches, std::span<const int> values) {
    for (const auto& [batch, value] : std::views::zip(batches, values)) {
      for (std::size_t i = 0; i < batch.size(); ++i) {
        tensors.push_back(&batch[i].tensor);
        places.emplace_back(value, i);
      }
    }
  }
};

// No output may be written while an input in its memory is still needed. Within one sample of one group, the
// dispatcher decides.
void check_overlaps(const Plan& plan, std::span<const int> results, const Given& inputs,
                    const Given& outputs) {
  for_each_overlap(outputs.tensors, inputs.tensors, [&](std::size_t output, std::size_t input) {
    const auto [result, written_sample] = outputs.places[output];
    const auto [source, read_sample] = inputs.places[input];
    const auto writer = std::ranges::find_if(
        plan.groups(), [&](const Group& group) { return contains(group.outputs, result); });
    const auto reads = [&](const Group& group) { return contains(group.inputs, source); };
    const bool races = reads(*writer) && written_sample != read_sample && outputs.tensors[output]->is_dense();
    if (races || contains(results, source) || std::any_of(writer + 1, plan.groups().end(), reads))
      throw UsageError("an output overlaps an input that is still needed");
  });
}

// Without names, every sample of every run would get the same draws.
void require_names(const Graph& graph, const Batch& samples) {
  if (std::ranges::all_of(samples, [](const Sample& sample) { return sample.source != nullptr; })) return;
  for (const Step& step : graph.steps) {
    if (step.op && step.op->reads_names())
      throw UsageError("{}: it draws by each sample's name, so give them one: named(tensor, \"7.jpg\")",
                       step.where);
  }
}

std::shared_ptr<const Plan> plan_of(const PipelineDescription& description, const PipelineOptions& options) {
  return std::make_shared<const Plan>(
      description, PlanOptions{.fuse = options.fuse, .backend = options.backend, .context = options.context});
}

}  // namespace

Pipeline::Pipeline(std::shared_ptr<const Plan> plan)
    : plan_(std::move(plan)),
      input_count_(count_inputs(plan_->graph())),
      results_(final_values(plan_->graph())) {}

Pipeline::Pipeline(std::initializer_list<StepDescription> steps, const PipelineOptions& options)
    : Pipeline(std::vector(steps), options) {}

Pipeline::Pipeline(std::vector<StepDescription> steps, const PipelineOptions& options)
    : Pipeline(plan_of({std::move(steps)}, options)) {
  if (!options.variables.empty()) throw UsageError("a pipeline that is built in code has no variables");
}

Pipeline Pipeline::load(const std::filesystem::path& file, const PipelineOptions& options) {
  return Pipeline(plan_of(load_pipeline(file, assignments_of(options)), options));
}

Pipeline Pipeline::parse(const std::string& yaml, const PipelineOptions& options) {
  return Pipeline(plan_of(parse_pipeline(yaml, "pipeline", assignments_of(options)), options));
}

Batches Pipeline::sources_from(const Batches& inputs) const {
  if (inputs.size() != input_count_)
    throw UsageError("the pipeline takes {} input(s), but got {}", input_count_, inputs.size());
  for (const Batch& batch : inputs) {
    if (batch.size() != inputs[0].size())
      throw UsageError("the inputs are batches of {} and of {} samples", inputs[0].size(), batch.size());
  }
  Batches sources = inputs;
  sources.resize(plan_->graph().sources.size());
  return sources;
}

Batches Pipeline::run_ports(const Batches& inputs, const Batches& outputs) const {
  if (outputs.size() > results_.size())
    throw UsageError("the pipeline has {} result(s), but got outputs for {}", results_.size(),
                     outputs.size());
  Values values = plan_->values_from(sources_from(inputs));
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].empty()) continue;
    if (contains(plan_->graph().sources, results_[i]))
      throw UsageError("result {} is an input that no step changes, so it takes no output", i + 1);
    for (const Group& group : plan_->groups()) {
      if (group.loop && contains(group.outputs, results_[i]))
        throw UsageError("result {} is joined from tiles, so its size is not known and it takes no output",
                         i + 1);
    }
    values[results_[i]] = outputs[i];
  }
  require_names(plan_->graph(), inputs[0]);
  if (const Given given(outputs, results_); !given.tensors.empty())
    check_overlaps(*plan_, results_, Given(inputs, plan_->graph().sources), given);
  for (std::size_t number = 0; number < plan_->groups().size(); ++number) {
    // A step on the host fetches its inputs through another stream than the caller's.
    if (!plan_->groups()[number].context->is_gpu()) context().wait();
    plan_->execute_group(number, values);
  }
  return select(values, results_);
}

Batch Pipeline::run(const Batch& input, const Batch& output) const {
  if (results_.size() != 1) throw UsageError("the pipeline has {} results; use run_ports", results_.size());
  return std::move(run_ports(Batches(1, input), Batches(1, output))[0]);
}

Sample Pipeline::run(const Tensor& input) const { return run(Batch(1, Sample{input})).at(0); }

Sample Pipeline::run(const Tensor& input, const Tensor& output) const {
  return run(Batch(1, Sample{input}), Batch(1, Sample{output})).at(0);
}

Batches Pipeline::infer(const Batches& inputs) const {
  return select(plan_->infer(sources_from(inputs)), results_);
}

Batch Pipeline::to_host(const Batch& results) const {
  if (results.empty()) return {};
  Context& mover = context().is_gpu() ? context() : choose_context({}, results[0].tensor.memory);
  return dense_in(mover, Memory::host, results);
}

std::vector<std::string> Pipeline::groups() const { return names_of(plan_->groups()); }

Context& Pipeline::context() const { return plan_->context(); }

}  // namespace foveal
