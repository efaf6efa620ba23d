#include "core/pipeline/load.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <fstream>

#include "core/error.hpp"
#include "core/plugin_loader.hpp"
#include "core/registry.hpp"
#include "core/suggest.hpp"

namespace foveal {
namespace {

using Type = YamlNode::Type;

class Loader {
 public:
  Loader(const std::filesystem::path& file, const YamlNode& root, std::span<const Assignment> given)
      : file_(file.string()), root_(root), variables_(file, checked_vars(), given) {}

  PipelineDescription load() {
    PipelineDescription pipeline;
    if (const YamlNode* node = root_.find("version")) {
      const Value version = setting(*node, {.name = "version", .kind = Kind::real, .help = ""});
      if (version.as<double>() != 1) {
        refuse(*node, fmt::format("this Foveal reads version 1, not {}", to_string(version)));
      }
    }
    for (const auto& [key, limit] :
         {std::pair("batch_size", &pipeline.batch_size), std::pair("batch_mib", &pipeline.batch_mib)}) {
      const Parameter size{.name = key, .kind = Kind::integer, .help = "", .least = 1, .most = 1e6};
      if (const YamlNode* node = root_.find(key)) *limit = setting(*node, size).as<Index>();
    }
    if (const YamlNode* node = root_.find("backend")) pipeline.backend = backend(*node);
    if (const YamlNode* node = root_.find("on_error")) {
      const Parameter policy{.name = "on_error", .kind = Kind::word, .help = "", .words = {"skip", "stop"}};
      pipeline.on_error = setting(*node, policy).as<std::string>() == "skip" ? OnError::skip : OnError::stop;
    }
    if (const YamlNode* node = root_.find("plugins")) load_plugins(*node);

    const YamlNode* steps = root_.find("steps");
    if (steps == nullptr || steps->type != Type::list || steps->items.empty()) {
      refuse(steps == nullptr ? root_ : *steps,
             "a pipeline needs steps: a list of entries like `- op: NAME`");
    }
    if (steps->items.size() > YamlLimits().steps) {
      refuse(steps->items[YamlLimits().steps],
             fmt::format("a pipeline may have at most {} steps", YamlLimits().steps));
    }
    for (const YamlNode& node : steps->items) pipeline.steps.push_back(step(node, pipeline.steps.size() + 1));
    return pipeline;
  }

 private:
  [[noreturn]] void refuse(const YamlNode& node, std::string_view why) const {
    throw UsageError("{}: {}", place_of(file_, node), why);
  }

  // A misspelt `vars` is better reported as such than as unknown variables.
  const YamlNode* checked_vars() const {
    static const std::vector<std::string> keys{"version", "vars",    "batch_size", "batch_mib",
                                               "backend", "plugins", "on_error",   "steps"};
    if (root_.type == Type::null) refuse(root_, "the file is empty; a pipeline needs `steps`");
    if (root_.type != Type::map)
      refuse(root_, "a pipeline is a map, with keys such as `version` and `steps`");
    for (const YamlNode& key : root_.keys) {
      if (std::ranges::contains(keys, key.text)) continue;
      refuse(key, fmt::format("unknown key '{}'; the keys are {}{}", key.text, fmt::join(keys, ", "),
                              suggest(key.text, keys)));
    }
    return root_.find("vars");
  }

  Value setting(const YamlNode& node, const Parameter& parameter) {
    const Value value = variables_.expand(node, wants_text(&parameter));
    try {
      return convert(parameter, value);
    } catch (const ParameterError& error) {
      refuse(node, error.what());
    }
  }

  std::string text(const YamlNode& node, const char* key) {
    return setting(node, {.name = key, .kind = Kind::text, .help = ""}).as<std::string>();
  }

  std::vector<std::string> names(const YamlNode& node, const char* key) {
    const Value list = setting(node, {.name = key, .kind = Kind::text, .nesting = Nesting::list, .help = ""});
    std::vector<std::string> result;
    for (const Value& name : list.as<Value::List>()) result.push_back(name.as<std::string>());
    return result;
  }

  std::optional<Backend> backend(const YamlNode& node) {
    const std::string name = text(node, "backend");
    try {
      return parse_backend(name);
    } catch (const std::invalid_argument& error) {
      refuse(node, error.what());
    }
  }

  void load_plugins(const YamlNode& node) {
    if (node.type == Type::null) return;
    for (const std::string& name : names(node, "plugins")) {
      try {
        load_plugin(name);
      } catch (const UsageError& error) {
        refuse(node, error.what());
      }
    }
  }

  void set_out(const YamlNode& node, StepDescription& step) {
    step.out = node.type == Type::map ? std::vector<std::string>() : names(node, "out");
    for (std::size_t i = 0; i < node.keys.size(); ++i) {
      step.out_ports.push_back(node.keys[i].text);
      step.out->push_back(text(node.items[i], "out"));
    }
  }

  std::vector<Connection> connections(const YamlNode& node) {
    if (node.type != Type::map) return {{"", names(node, "in")}};
    std::vector<Connection> result;
    result.reserve(node.keys.size());
    for (std::size_t i = 0; i < node.keys.size(); ++i) {
      result.push_back({node.keys[i].text, names(node.items[i], "in")});
    }
    return result;
  }

  const Schema& schema_of(const YamlNode& step, std::size_t number) {
    const YamlNode* op = step.find("op");
    if (op == nullptr) refuse(step, fmt::format("step {} has no `op`; a step starts `- op: NAME`", number));
    const std::string name = text(*op, "op");
    try {
      return Registry::find(name).schema;
    } catch (const UsageError& error) {
      refuse(*op, fmt::format("step {}: {}", number, error.what()));
    }
  }

  StepDescription step(const YamlNode& node, std::size_t number) {
    const Schema& schema = schema_of(node, number);
    StepDescription step{schema.name};
    step.place = place_of(file_, node);
    for (std::size_t i = 0; i < node.keys.size(); ++i) {
      const YamlNode& key = node.keys[i];
      const YamlNode& value = node.items[i];
      step.key_places[key.text] = place_of(file_, value);
      if (const Parameter* parameter = find_parameter(schema, key.text)) {
        step.arguments.push_back({key.text, variables_.expand(value, wants_text(parameter))});
      } else if (key.text == "in") {
        step.in = connections(value);
      } else if (key.text == "out") {
        set_out(value, step);
      } else if (key.text == "backend") {
        step.backend = backend(value);
      } else if (key.text != "op") {
        std::vector<std::string> keys = names_of(schema.parameters);
        keys.insert(keys.end(), {"in", "out", "backend"});
        refuse(key, fmt::format("step {} ({}) has no key '{}'{}", number, schema.name, key.text,
                                suggest_or_list(key.text, keys)));
      }
    }
    return step;
  }

  std::string file_;
  const YamlNode& root_;
  Variables variables_;
};

}  // namespace

PipelineDescription parse_pipeline(const std::string& text, const std::filesystem::path& file,
                                   std::span<const Assignment> variables) {
  return Loader(file, parse_yaml(text, file.string()), variables).load();
}

PipelineDescription load_pipeline(const std::filesystem::path& file, std::span<const Assignment> variables) {
  std::ifstream stream(file, std::ios::binary);
  std::string text(YamlLimits().bytes + 1, '\0');  // enough to tell that it is too long
  stream.read(text.data(), std::ssize(text));
  if (!stream.is_open() || stream.bad()) {
    throw UsageError("cannot read the pipeline {}: {}", file.string(),
                     std::generic_category().message(errno));
  }
  text.resize(stream.gcount());
  return parse_pipeline(text, file, variables);
}

}  // namespace foveal
