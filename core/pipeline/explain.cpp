#include "core/pipeline/explain.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/pipeline/journal.hpp"
#include "core/pipeline/run.hpp"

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
  leave_out_results(plan.graph(), all);
  check_destinations_distinct(plan.graph(), all);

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
    for (const Sample& sample : batch) bytes += sample.tensor.bytes();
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

std::string describe_groups(const Plan& plan, Batches sources, const Values& shapes) {
  Values values = sources.empty() ? Values() : plan.values_from(std::move(sources));
  Index peak = bytes_of(values);
  std::string text;
  for (std::size_t number = 0; number < plan.groups().size(); ++number) {
    const Group& group = plan.groups()[number];
    std::vector<std::string> names;
    names.reserve(group.steps.size());
    for (const int step : group.steps) names.push_back(plan.graph().steps[step].name);
    text += fmt::format("  {:>2} {}{} on {}\n", number + 1, fmt::join(names, " + "),
                        names.size() > 1 ? ", fused," : "", name_of(group.context->backend()));
    if (!values.empty()) {
      const Index written = bytes_of(select(shapes, group.outputs));
      peak = std::max(peak, bytes_of(values) + written);
      const LaunchTrace trace;
      plan.execute_group(number, values);
      group.context->wait();
      for (const Launch& launch : trace.launches()) {
        text += fmt::format("       kernel  {} ({}, {} of {}): {}\n", launch.kernel.label,
                            name_of(launch.backend), launch.pattern, launch.items, launch.kernel.why);
      }
      text += fmt::format("       memory  reads {}, writes {}\n",
                          in_units(bytes_of(select(shapes, group.inputs))), in_units(written));
    }
    if (!group.why_it_ends.empty()) text += fmt::format("       ends    {}\n", group.why_it_ends);
  }
  if (plan.groups().empty()) text += "  none: no step computes\n";
  if (!values.empty()) text += fmt::format("\nMemory\n  this batch's tensors peak at {}\n", in_units(peak));
  return text;
}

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
                     describe_steps(plan.graph(), shapes),
                     describe_groups(plan, std::move(trial.sources), shapes));
}

}  // namespace foveal
