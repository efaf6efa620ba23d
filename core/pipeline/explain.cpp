#include "core/pipeline/explain.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/dispatcher.hpp"
#include "core/error.hpp"
#include "core/pipeline/run.hpp"
#include "core/sources.hpp"

namespace foveal {
namespace {

// What to run the plan on, and lines that say where it came from.
struct Trial {
  Batches sources;  // none if nothing would do
  std::string notes;
};

Trial real_inputs(const Plan& plan) {
  const Step& first = plan.graph().steps.front();
  if (!first.reader) return {{}, "  none: there is no reader, so `foveal run` cannot run this pipeline\n"};
  Sources all;
  try {
    all = first.reader->list();
  } catch (const UsageError& error) {
    return {{}, fmt::format("  none: {}\n", error.what())};
  }
  settle_inputs(plan, all);

  Trial trial{{}, fmt::format("  {} found, in batches of up to {}\n", all.size(), plan.batch_size())};
  std::vector<Source> tried;
  while (std::ssize(tried) < std::min(std::ssize(all), plan.batch_size())) tried.push_back(all[tried.size()]);
  std::optional<std::string> misfit;
  auto batches = read_batches(plan, tried, [&](const Failure& failure, bool was_read) {
    trial.notes += fmt::format("  {} cannot be processed: {}\n", failure.name, failure.reason);
    if (was_read && !misfit) misfit = failure.reason;
  });
  if (batches.empty() && misfit && tried.size() == all.size()) refuse_all_inputs(*misfit);
  if (batches.empty()) return trial;
  trial.sources = std::move(batches.front());
  trial.notes += fmt::format("  shapes are those of {}; kernels and memory, of its batch of {}\n",
                             trial.sources[0][0].name(), trial.sources[0].size());
  return trial;
}

Batches zeros_that_fit(const Plan& plan) {
  const auto& reader = plan.graph().steps.front().reader;
  if (!reader) return {};
  for (const std::vector<Tensor>& example : reader->examples()) {
    Batches sources;
    sources.reserve(example.size());
    for (const Tensor& tensor : example) sources.push_back({{tensor}});
    try {
      plan.infer(sources);
    } catch (const UsageError&) {
      continue;
    }
    for (Batch& batch : sources) {
      allocate_samples(plan.context(), Memory::host, batch);
      std::fill_n(batch[0].tensor.as<std::byte>(), batch[0].tensor.bytes(), std::byte{0});
    }
    return sources;
  }
  return {};
}

Index bytes_of(std::span<const Batch> batches) {
  Index bytes = 0;
  for (const Batch& batch : batches) {
    for (const Sample& sample : batch)
      bytes += regions_of(sample.tensor) == nullptr ? sample.tensor.bytes() : 0;
  }
  return bytes;
}

std::string in_units(Index bytes) {
  if (bytes < 10'000) return fmt::format("{} B", bytes);
  const bool large = bytes >= 1'000'000;
  return fmt::format("{:.1f} {}", static_cast<double>(bytes) / (large ? 1e6 : 1e3), large ? "MB" : "kB");
}

// `shapes` may be empty.
std::string describe_steps(const Graph& graph, const Values& shapes) {
  std::size_t width = 0;
  for (const Step& step : graph.steps) width = std::max(width, step.name.size());
  std::string text;
  for (std::size_t i = 0; i < graph.steps.size(); ++i) {
    const Step& step = graph.steps[i];
    std::vector<std::string> inputs;
    inputs.reserve(step.inputs.size());
    for (const int value : step.inputs) inputs.push_back(graph.value_names[value]);
    text += fmt::format("  {:>2} {:<{}}  {}", i + 1, step.name, width, fmt::join(inputs, ", "));
    for (std::size_t port = 0; !step.writer && port < step.outputs.size(); ++port) {
      const int value = step.outputs[port];
      text += port > 0 ? ", " : inputs.empty() ? "-> " : " -> ";
      text += graph.value_names[value];
      if (!shapes.empty()) text += fmt::format(" ({})", to_string(shapes[value][0].tensor));
    }
    text += '\n';
  }
  return text;
}

// Runs each group once, if there are values to run it on, to learn its kernels.
class GroupReport {
 public:
  explicit GroupReport(const Plan& plan) : plan_(plan) {}

  std::string of(Batches sources) {
    Values values = sources.empty() ? Values() : plan_.values_from(std::move(sources));
    peak_ = bytes_of(values);
    for (int number = 1; const Group& group : plan_.groups()) {
      const std::string label = fmt::format("{:>4}", number++);
      group.loop ? add_loop(label, group, values) : add_group(label, group, values, 0);
    }
    if (plan_.groups().empty()) text_ += "  none: no step computes\n";
    if (!values.empty())
      text_ += fmt::format("\nMemory\n  this batch's tensors peak at {}\n", in_units(peak_));
    return text_;
  }

 private:
  void add_line(const std::string& label, std::string_view key, std::string_view words) {
    text_ += fmt::format("{:{}}{:<8}{}\n", "", label.size() + 3, key, words);
  }

  // `held` is the bytes of other values that exist meanwhile.
  void add_group(const std::string& label, const Group& group, Values& values, Index held) {
    std::vector<std::string> names;
    names.reserve(group.steps.size());
    for (const int step : group.steps) names.push_back(plan_.graph().steps[step].name);
    text_ += fmt::format("{} {}{} on {}\n", label, fmt::join(names, " + "),
                         names.size() > 1 ? ", fused," : "", name_of(group.context->backend()));
    if (!values.empty()) {
      const Index read = bytes_of(select(values, group.inputs));
      const Index written =
          bytes_of(infer_outputs(*group.op, select(values, group.inputs), group.outputs.size()));
      peak_ = std::max(peak_, held + bytes_of(values) + written);
      const LaunchTrace trace;
      run_group(group, values);
      group.context->wait();
      for (const Launch& launch : trace.launches()) {
        add_line(label, "kernel",
                 fmt::format("{} ({}, {} of {}): {}", launch.kernel.label, name_of(launch.backend),
                             launch.pattern, launch.items, launch.kernel.why));
      }
      add_line(label, "memory", fmt::format("reads {}, writes {}", in_units(read), in_units(written)));
    }
    if (!group.why_it_ends.empty()) add_line(label, "ends", group.why_it_ends);
  }

  void add_loop(const std::string& label, const Group& group, Values& values) {
    text_ += fmt::format("{} {}, a loop over batches of tiles\n", label, group.name);
    const auto add_inner = [&](const Group& inner, Values& tiles) {
      const auto number = &inner - group.loop->groups.data() + 1;
      add_group(fmt::format("   {}.{}", label, number), inner, tiles, bytes_of(values));
    };
    if (values.empty()) {
      for (const Group& inner : group.loop->groups) add_inner(inner, values);
      return;
    }
    const Sample& image = values[group.inputs[0]][0];
    const TileGrid grid = group.loop->splitter->grid_for(image);
    add_line(label, "tiles",
             fmt::format("{}x{} of {}x{} in {}, which is {}", grid.y.count(), grid.x.count(), grid.y.size,
                         grid.x.size, image.name(),
                         regions_of(image.tensor) == nullptr ? "held whole" : "read piece by piece"));
    try {
      const Index tried = try_tile_loop(group, values, add_inner);
      add_line(label, "tried", fmt::format("on the first batch, of {}", tried));
    } catch (const LateInputError& error) {
      add_line(label, "failed",
               fmt::format("{} cannot be processed: {}", error.source()->name, error.what()));
      values.clear();
    }
  }

  const Plan& plan_;
  std::string text_;
  Index peak_ = 0;
};

}  // namespace

std::string explain_plan(const Plan& plan) {
  Trial trial = real_inputs(plan);
  if (trial.sources.empty()) {
    trial.sources = zeros_that_fit(plan);
    trial.notes += trial.sources.empty() ? "  shapes, kernels and memory are unknown without an input\n"
                                         : "  shapes, kernels and memory are those of one made-up input\n";
  }
  const Values shapes = trial.sources.empty() ? Values() : plan.infer(trial.sources);
  std::string notices;
  if (!plan.notices().empty()) notices = fmt::format("Notices\n  {}\n\n", fmt::join(plan.notices(), "\n  "));
  return fmt::format("{}Inputs\n{}\nSteps\n{}\nGroups\n{}", notices, trial.notes,
                     describe_steps(plan.graph(), shapes), GroupReport(plan).of(std::move(trial.sources)));
}

}  // namespace foveal
