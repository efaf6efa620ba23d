#include "core/pipeline/plan.hpp"

#include <algorithm>
#include <set>

#include "core/dispatcher.hpp"
#include "core/error.hpp"

namespace foveal {
namespace {

using std::ranges::contains;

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

Batch first_tiles(const Splitter& splitter, Batch images) {
  for (Sample& image : images) {
    const TileGrid grid = splitter.grid_for(image);
    image.tensor.data = nullptr;
    image = tile_of(image, {0, 0, grid.y.size, grid.x.size});
  }
  return images;
}

}  // namespace

Plan::Plan(const PipelineDescription& description, const PlanOptions& options)
    : graph_(build_graph(description)),
      loops_(loops_of(graph_)),
      batch_size_(description.batch_size),
      batch_bytes_(std::max<Index>(description.batch_mib, 1) << 20),
      on_error_(description.on_error) {
  if (batch_size_ < 1) throw UsageError("batch_size must be at least 1, but is {}", batch_size_);
  if (const auto& reader = graph_.steps.front().reader) check_examples(reader->examples());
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
    if (step.op) add_step(static_cast<int>(i), *context, options.fuse);
  }

  std::vector<int> kept = graph_.results;
  for (const Step& step : graph_.steps) {
    if (step.writer) kept.insert(kept.end(), step.inputs.begin(), step.inputs.end());
  }
  plan_releases(groups_, kept);
  for (const Group& group : groups_) {
    if (group.loop) plan_releases(group.loop->groups, group.loop->joined);
  }
  if (!graph_.sources.empty() && only_loops_read(graph_.sources[0])) reads_regions_ = true;
}

bool Plan::only_loops_read(int value) const {
  bool is_read = false;
  for (int number = 0; number < std::ssize(graph_.steps); ++number) {
    if (!contains(graph_.steps[number].inputs, value)) continue;
    if (loops_[number] != number) return false;
    is_read = true;
  }
  return is_read;
}

// A loop's steps read nothing from outside it, so all of them can run where its splitter stands.
void Plan::add_step(int number, Context& context, bool fuse) {
  const Step& step = graph_.steps[number];
  if (loops_[number] < 0) return add_to_groups(groups_, number, context, fuse);
  if (loops_[number] == number) {
    add_to_groups(groups_, number, context, fuse);
    groups_.back().outputs.clear();
    groups_.back().loop = std::make_shared<TileLoop>(
        TileLoop{dynamic_cast<const Splitter*>(step.op.get()), step.outputs[0], batch_size_, batch_bytes_});
    return;
  }
  Group& group = *std::ranges::find(groups_, loops_[number], [](const Group& each) { return each.steps[0]; });
  group.steps.push_back(number);
  const auto* joiner = dynamic_cast<const Joiner*>(step.op.get());
  if (joiner == nullptr) return add_to_groups(group.loop->groups, number, context, fuse);
  group.name += ".." + step.name;
  group.outputs.push_back(step.outputs[0]);
  group.loop->joiners.push_back(joiner);
  group.loop->joined.push_back(step.inputs[0]);
}

// Merging at every chance gives the fewest groups, since any part of a group that fits a rule fits it too.
void Plan::add_to_groups(std::vector<Group>& groups, int step_number, Context& context, bool fuse) const {
  const Step& step = graph_.steps[step_number];
  const auto feeds = [&](const Group& group) { return contains(group.outputs, step.inputs.front()); };
  if (const auto producer = std::ranges::find_if(groups, feeds); producer != groups.end()) {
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
  groups.push_back({{step_number}, step.op, step.inputs, step.outputs, &context, step.name, step.where});
}

void Plan::check_examples(const std::vector<std::vector<Tensor>>& examples) const {
  const auto source = std::make_shared<const Source>(Source{{}, "every input"});
  std::set<std::string> complaints;
  for (const std::vector<Tensor>& example : examples) {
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
  for (int number = 0; number < std::ssize(graph_.steps); ++number) {
    const Step& step = graph_.steps[number];
    const Batches inputs = select(values, step.inputs);
    try {
      if (loops_[number] == number) {
        values[step.outputs[0]] = first_tiles(dynamic_cast<const Splitter&>(*step.op), inputs[0]);
      } else if (step.op) {
        place(infer_outputs(*step.op, inputs, step.outputs.size()), step.outputs, values);
      }
      for (std::size_t i = 0; step.writer && i < inputs[0].size(); ++i) step.writer->check({inputs, i});
    } catch (const UsageError& error) {
      throw UsageError("{}: {}", step.where, error.what());
    }
  }
  return values;
}

Batches Plan::read(const Source& source, Context& context, Reading& reading) const {
  const auto shared = std::make_shared<const Source>(source);
  const Reader& reader = *graph_.steps.front().reader;
  const auto* for_job = dynamic_cast<const JobReader*>(&reader);
  Batches ports;
  reading.may_leave_unread = reads_regions_;
  for (Sample& sample :
       for_job != nullptr ? for_job->read_for_job(source, context, reading) : reader.read(source, context)) {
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

void Plan::execute_group(std::size_t number, Values& values) const { run_group(groups_[number], values); }

Values Plan::execute(Batches sources) const {
  Values values = values_from(std::move(sources));
  for (std::size_t group = 0; group < groups_.size(); ++group) execute_group(group, values);
  return values;
}

}  // namespace foveal
