#include "core/pipeline/plan.hpp"

#include <algorithm>
#include <set>

#include "backends/region.hpp"
#include "core/dispatcher.hpp"
#include "core/error.hpp"

namespace foveal {
namespace {

bool contains(const std::vector<int>& values, int value) {
  return std::ranges::find(values, value) != values.end();
}

void place(Batches batches, std::span<const int> numbers, Values& values) {
  for (std::size_t i = 0; i < numbers.size(); ++i) values[numbers[i]] = std::move(batches[i]);
}

// Why the outputs of `group` must exist in memory although `step` reads them; empty if they need not.
std::string why_needed(const Graph& graph, const Group& group, const Step& step) {
  for (const int value : group.outputs) {
    for (const Step& other : graph.steps) {
      if (&other != &step && contains(other.inputs, value)) {
        return fmt::format("{} also reads its result", other.name);
      }
    }
  }
  return step.inputs == group.outputs ? "" : fmt::format("{} does not read just its outputs", step.name);
}

Fusion apply_rules(const Op& first, const Step& second) {
  for (const FusionRule& rule : Registry::fusion_rules()) {
    Fusion fusion = rule(first, *second.op);
    if (fusion.merged || !fusion.obstacle.empty()) return fusion;
  }
  return {nullptr, fmt::format("no rule merges it with {}", second.name)};
}

}  // namespace

Batches select(const Values& values, std::span<const int> numbers) {
  Batches batches;
  batches.reserve(numbers.size());
  for (const int number : numbers) batches.push_back(values[number]);
  return batches;
}

Plan::Plan(const PipelineDescription& description, const PlanOptions& options)
    : graph_(build_graph(description)),
      batch_size_(description.batch_size),
      batch_bytes_(std::max<Index>(description.batch_mib, 1) << 20),
      on_error_(description.on_error) {
  if (batch_size_ < 1) throw UsageError("batch_size must be at least 1, but is {}", batch_size_);
  check_examples();
  context_ = options.context != nullptr
                 ? options.context
                 : &choose_context(options.backend ? options.backend : description.backend);
  for (std::size_t i = 0; i < graph_.steps.size(); ++i) {
    const Step& step = graph_.steps[i];
    Context* context = context_;
    try {
      if (step.backend && *step.backend != context_->backend()) context = &Context::of(*step.backend);
      const std::string notice = step.op ? step.op->notice(*context) : "";
      if (!notice.empty()) notices_.push_back(fmt::format("{}: {}", step.where, notice));
    } catch (const std::invalid_argument& error) {
      throw UsageError("{}: {}", step.where, error.what());
    }
    if (step.op) add_to_groups(static_cast<int>(i), *context, options.fuse);
  }

  last_group_.resize(graph_.value_names.size());
  for (std::size_t i = 0; i < groups_.size(); ++i) {
    for (const int value : groups_[i].outputs) last_group_[value] = i;
    for (const int value : groups_[i].inputs) last_group_[value] = i;
  }
  for (const int value : graph_.results) last_group_[value] = groups_.size();
  for (const Step& step : graph_.steps) {
    if (!step.writer) continue;
    for (const int value : step.inputs) last_group_[value] = groups_.size();
  }
}

// Merging at every chance gives the fewest groups, since any part of a group that fits a rule fits it too.
void Plan::add_to_groups(int step_number, Context& context, bool fuse) {
  const Step& step = graph_.steps[step_number];
  const auto feeds = [&](const Group& group) { return contains(group.outputs, step.inputs.front()); };
  if (const auto producer = std::ranges::find_if(groups_, feeds); producer != groups_.end()) {
    Fusion fusion{nullptr, fuse ? why_needed(graph_, *producer, step) : "fusion is off"};
    if (fusion.obstacle.empty() && producer->context != &context) {
      fusion.obstacle = fmt::format("{} runs on another backend", step.name);
    }
    if (fusion.obstacle.empty()) fusion = apply_rules(*producer->op, step);
    producer->why_it_ends = fusion.obstacle;
    if (fusion.merged) {
      producer->steps.push_back(step_number);
      producer->name += "+" + step.name;
      producer->op = fusion.merged;
      producer->outputs = step.outputs;
      return;
    }
  }
  groups_.push_back({{step_number}, step.op, step.inputs, step.outputs, &context, step.name});
}

void Plan::check_examples() const {
  const auto& reader = graph_.steps.front().reader;
  if (!reader) return;
  const auto source = std::make_shared<const Source>(Source{{}, "every input"});
  std::set<std::string> complaints;
  for (const std::vector<Tensor>& example : reader->examples()) {
    Batches sources;
    sources.reserve(example.size());
    for (const Tensor& tensor : example) sources.push_back({{tensor, source}});
    try {
      infer(sources);
      return;
    } catch (const UsageError& error) {
      complaints.insert(error.what());
    }
  }
  if (complaints.size() == 1) throw UsageError("{}", *complaints.begin());
}

Values Plan::values_from(Batches sources) const {
  if (sources.size() != graph_.sources.size()) {
    throw UsageError("the pipeline takes {} input(s), but got {}", graph_.sources.size(), sources.size());
  }
  Values values(graph_.value_names.size());
  place(std::move(sources), graph_.sources, values);
  return values;
}

Values Plan::infer(std::span<const Batch> sources) const {
  Values values = values_from({sources.begin(), sources.end()});
  for (const Step& step : graph_.steps) {
    const Batches inputs = select(values, step.inputs);
    try {
      if (step.op) place(infer_outputs(*step.op, inputs, step.outputs.size()), step.outputs, values);
      for (std::size_t i = 0; step.writer && i < inputs[0].size(); ++i) step.writer->check({inputs, i});
    } catch (const UsageError& error) {
      throw UsageError("{}: {}", step.where, error.what());
    }
  }
  return values;
}

Batches Plan::read(const Source& source, Context& context) const {
  const auto shared = std::make_shared<const Source>(source);
  Batches ports;
  for (Sample& sample : graph_.steps.front().reader->read(source, context)) {
    sample.source = shared;
    ports.push_back({std::move(sample)});
  }
  return ports;
}

Index Plan::bytes_for(const Batches& sources) const {
  const Values values = infer(sources);
  Index bytes = 0;
  for (const Batch& port : sources) bytes += port[0].tensor.bytes();
  for (const Group& group : groups_) {
    for (const int value : group.outputs) bytes += std::min(values[value][0].tensor.bytes(), batch_bytes_);
  }
  return bytes;
}

void Plan::execute_group(std::size_t number, Values& values) const {
  const Group& group = groups_[number];
  const Region region(group.name);
  Batches outputs = select(values, group.outputs);
  try {
    run_op(*group.op, *group.context, select(values, group.inputs), outputs);
  } catch (const UsageError& error) {
    throw UsageError("{}: {}", graph_.steps[group.steps.front()].where, error.what());
  }
  place(std::move(outputs), group.outputs, values);
  for (std::size_t value = 0; value < values.size(); ++value) {
    if (last_group_[value] == number) values[value].clear();
  }
}

Values Plan::execute(Batches sources) const {
  Values values = values_from(std::move(sources));
  for (std::size_t group = 0; group < groups_.size(); ++group) execute_group(group, values);
  return values;
}

}  // namespace foveal
