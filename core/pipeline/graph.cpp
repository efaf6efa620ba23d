#include "core/pipeline/graph.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/dispatcher.hpp"
#include "core/error.hpp"
#include "core/suggest.hpp"

namespace foveal {
namespace {

std::string where(const StepDescription& step, std::size_t number, const std::string& key) {
  const auto found = step.key_places.find(key);
  const std::string& place = found == step.key_places.end() ? step.place : found->second;
  return fmt::format("{}{}step {} ({})", place, place.empty() ? "" : ": ", number, step.op);
}

// The output that each name in `out` stands for. A model's maker chose the order of its outputs, which users
// seldom know, so there a name that is an output's own means that output, wherever it stands in the list.
std::vector<std::size_t> named_ports(const StepDescription& description, const Step& step,
                                     std::span<const Port> ports) {
  if (!description.out) return {};
  const std::vector<std::string>& names = *description.out;
  if (names.size() > step.outputs.size()) {
    throw ParameterError("out", "out has {} names, but the step has {} output(s)", names.size(),
                         step.outputs.size());
  }
  const std::vector<std::string> port_names = names_of(ports);
  const bool is_map = !description.out_ports.empty();
  const bool by_name = is_map || (step.op && step.op->own_ports() != nullptr);
  std::vector<std::size_t> named;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string& key = is_map ? description.out_ports.at(i) : names[i];
    const auto found = by_name ? std::ranges::find(port_names, key) : port_names.end();
    if (is_map && found == port_names.end()) {
      throw ParameterError("out", "there is no output port {}; the ports are [{}]{}", key,
                           fmt::join(port_names, ", "), suggest(key, port_names));
    }
    const std::size_t port = found == port_names.end() ? i : found - port_names.begin();
    if (std::ranges::contains(named, port)) {
      throw ParameterError("out", "the output {} is meant twice; write a map, as in out: {{{}: NAME}}",
                           port_names[port], port_names[port]);
    }
    named.push_back(port);
  }
  return named;
}

// Defaults are left out, so that a journal stays valid when its ops gain parameters.
void record_settings(const Parameters& parameters, Step& step) {
  step.settings = step.name;
  for (const Parameter& parameter : parameters.schema().parameters) {
    const Value& given = parameters[parameter.name];
    if (given.empty()) continue;
    if (step.writer && parameter.name == "path") {
      step.output_path = given.as<std::string>();
      continue;
    }
    if (parameter.fallback.empty() || to_string(given) != to_string(convert(parameter, parameter.fallback)))
      step.settings += fmt::format(" {}={}", parameter.name, to_string(given));
    if (parameter.kind != Kind::text) continue;
    for (const Value& text : given.is<Value::List>() ? given.as<Value::List>() : Value::List{given}) {
      std::error_code absent;
      if (text.is<std::string>() && std::filesystem::is_regular_file(text.as<std::string>(), absent))
        step.named_files.emplace_back(text.as<std::string>());
    }
  }
}

// Mistakes are thrown as ParameterError, whose name is the key that the message should point at.
class GraphBuilder {
 public:
  void add(const StepDescription& description, std::size_t number) {
    const Definition& definition = find(description.op);
    const Parameters parameters(definition.schema, description.arguments);
    Step step{description.op, where(description, number, "")};
    step.backend = description.backend;
    if (definition.make_reader && number > 1)
      throw UsageError("a pipeline has one reader, as its first step");
    if (definition.make_op) step.op = definition.make_op(parameters);
    if (definition.make_reader) step.reader = definition.make_reader(parameters);
    if (definition.make_writer) step.writer = definition.make_writer(parameters);
    record_settings(parameters, step);

    const auto inputs = input_ports(step.op.get(), definition.schema);
    const auto outputs = output_ports(step.op.get(), definition.schema);
    step.inputs = description.in ? named_inputs(in_port_order(*description.in, inputs, parameters))
                                 : implied_inputs(count_ports(inputs, parameters).least);
    step.outputs = step.writer ? step.inputs : new_outputs(outputs, number);
    if (step.reader) graph_.sources = step.outputs;

    const std::vector<std::size_t> named = named_ports(description, step, outputs);
    std::size_t wanted = step.op ? count_ports(outputs, parameters).least : step.outputs.size();
    passed_on_.clear();
    for (std::size_t i = 0; i < named.size(); ++i) {
      passed_on_.push_back(step.outputs[named[i]]);
      give_name(passed_on_.back(), (*description.out)[i]);
      wanted = std::max(wanted, named[i] + 1);
    }
    for (std::size_t port = 0; port < step.outputs.size(); ++port) {
      if (!std::ranges::contains(named, port)) passed_on_.push_back(step.outputs[port]);
    }
    graph_.results = step.outputs;
    graph_.results.resize(wanted);
    graph_.steps.push_back(std::move(step));
  }

  /// Drops the trailing outputs that nothing reads, so that ops do not compute them.
  Graph finish() {
    std::set<int> read(graph_.results.begin(), graph_.results.end());
    for (const Step& step : graph_.steps) read.insert(step.inputs.begin(), step.inputs.end());
    for (Step& step : graph_.steps) {
      while (step.op && step.outputs.size() > 1 && !read.contains(step.outputs.back()))
        step.outputs.pop_back();
    }
    return std::move(graph_);
  }

 private:
  static const Definition& find(const std::string& op) {
    try {
      return Registry::find(op);
    } catch (const UsageError& error) {
      throw ParameterError("op", "{}", error.what());
    }
  }

  int new_value(std::string name) {
    graph_.value_names.push_back(std::move(name));
    return static_cast<int>(graph_.value_names.size()) - 1;
  }

  std::vector<int> new_outputs(std::span<const Port> ports, std::size_t number) {
    std::vector<int> values;
    values.reserve(ports.size());
    for (const Port& port : ports) values.push_back(new_value(fmt::format("{}.{}", number, port.name)));
    return values;
  }

  void give_name(int value, const std::string& name) {
    if (!named_.emplace(name, value).second) throw ParameterError("out", "the name '{}' is taken", name);
    graph_.value_names[value] = name;
  }

  std::vector<int> implied_inputs(std::size_t count) {
    if (graph_.steps.empty()) {
      for (std::size_t i = 0; i < count; ++i)
        graph_.sources.push_back(new_value(fmt::format("input{}", i + 1)));
      return graph_.sources;
    }
    std::vector<int> values = passed_on_;
    if (values.size() < count) {
      throw UsageError("it needs {} inputs, but the step before gives {}; name them with `in`", count,
                       values.size());
    }
    values.resize(count);
    return values;
  }

  int value_named(const std::string& name) const {
    if (const auto found = named_.find(name); found != named_.end()) return found->second;
    std::vector<std::string> names;
    names.reserve(named_.size());
    for (const auto& entry : named_) names.push_back(entry.first);
    throw ParameterError("in", "no earlier step has '{}' as its `out`{}", name, suggest(name, names));
  }

  std::vector<int> named_inputs(const std::vector<std::string>& names) const {
    std::vector<int> values;
    values.reserve(names.size());
    for (const std::string& name : names) values.push_back(value_named(name));
    return values;
  }

  Graph graph_;
  std::map<std::string, int> named_;
  std::vector<int> passed_on_;  // the last step's outputs, first those in its `out`
};

}  // namespace

std::vector<std::string> in_port_order(std::span<const Connection> connections, std::span<const Port> ports,
                                       const Parameters& parameters) {
  const auto port_names = names_of(ports);
  std::vector<std::vector<std::string>> at_port(ports.size());
  std::size_t next = 0;
  for (const Connection& connection : connections) {
    for (const std::string& name : connection.names) {
      while (next < ports.size() && at_port[next].size() >= tensors_at(ports[next], parameters)) ++next;
      const std::size_t port = connection.port.empty()
                                   ? next
                                   : std::ranges::find(port_names, connection.port) - port_names.begin();
      if (port == ports.size()) {
        throw ParameterError("in", "there is no input port {}for '{}'; the ports are [{}]{}",
                             connection.port.empty() ? "" : connection.port + " ", name,
                             fmt::join(port_names, ", "), suggest(connection.port, port_names));
      }
      at_port[port].push_back(name);
    }
  }
  std::vector<std::string> names;
  for (std::size_t port = 0; port < ports.size(); ++port) {
    const auto given = [](const std::vector<std::string>& list) { return !list.empty(); };
    if (ports[port].optional && std::none_of(&at_port[port], at_port.data() + ports.size(), given)) break;
    const std::size_t wanted = tensors_at(ports[port], parameters);
    if (at_port[port].size() != wanted) {
      const std::string& counter = ports[port].counted_by;
      throw ParameterError("in", "port {} takes {} input(s){}, but has {}", ports[port].name, wanted,
                           counter.empty() ? "" : ", one for each entry of " + counter, at_port[port].size());
    }
    names.insert(names.end(), at_port[port].begin(), at_port[port].end());
  }
  return names;
}

std::vector<int> final_values(const Graph& graph) {
  std::vector<int> values;
  const auto add = [&](const std::vector<int>& more) {
    for (const int value : more) {
      if (!std::ranges::contains(values, value)) values.push_back(value);
    }
  };
  for (const Step& step : graph.steps) {
    if (step.writer) add(step.inputs);
  }
  add(graph.results);
  return values;
}

Graph build_graph(const PipelineDescription& description) {
  if (description.steps.empty()) throw UsageError("the pipeline has no steps");
  GraphBuilder builder;
  for (std::size_t number = 1; number <= description.steps.size(); ++number) {
    const StepDescription& step = description.steps[number - 1];
    try {
      builder.add(step, number);
    } catch (const ParameterError& error) {
      throw UsageError("{}: {}", where(step, number, error.parameter()), error.what());
    } catch (const UsageError& error) {
      throw UsageError("{}: {}", where(step, number, ""), error.what());
    }
  }
  return builder.finish();
}

}  // namespace foveal
