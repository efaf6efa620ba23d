#include "core/pipeline/json_schema.hpp"

#include <cctype>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/registry.hpp"

namespace foveal {
namespace {

using Json = nlohmann::ordered_json;

// What does not depend on the ops. The values of `properties` that are null here come from Parameters.
constexpr const char* frame = R"json({
  "$schema": "http://json-schema.org/draft-07/schema#",
  "title": "A Foveal pipeline",
  "type": "object",
  "required": ["steps"],
  "additionalProperties": false,
  "properties": {
    "version": {"description": "the format's version", "anyOf": [{"const": 1}, {"$ref": "#/definitions/spelt"}]},
    "vars": {"description": "variables and their defaults", "type": ["object", "null"]},
    "batch_size": null,
    "batch_mib": null,
    "backend": {"$ref": "#/definitions/backend"},
    "plugins": {"description": "names on the plugin search path",
                "anyOf": [{"$ref": "#/definitions/names"}, {"type": "null"}]},
    "on_error": null,
    "steps": {"type": "array", "minItems": 1, "items": {
      "type": "object",
      "required": ["op"],
      "properties": {"op": {"anyOf": [{"$ref": "#/definitions/variable"}]}},
      "allOf": []}}
  },
  "definitions": {
    "variable": {"type": "string", "pattern": "\\$\\{.+\\}"},
    "spelt": {"type": "string",
              "pattern": "^ *[-+]?[0-9.]+([eE][-+]?[0-9]+)? *(/ *[-+]?[0-9.]+([eE][-+]?[0-9]+)? *)?$"},
    "text": {"type": ["string", "number", "boolean"]},
    "names": {"anyOf": [{"$ref": "#/definitions/text"}, {"type": "array", "items": {"$ref": "#/definitions/text"}}]},
    "ports": {"description": "a name, names in port order, or a map from port to name",
              "anyOf": [{"$ref": "#/definitions/names"},
                        {"type": "object", "additionalProperties": {"$ref": "#/definitions/names"}}]},
    "backend": {"description": "where the work runs",
                "anyOf": [{"enum": ["auto", "cuda", "hip", "openmp", "serial"]}, {"$ref": "#/definitions/variable"}]}
  }
})json";

Json reference(const std::string& name) { return {{"$ref", "#/definitions/" + name}}; }

// JSON Schema has no flag for letter case.
Json in_any_case(const std::vector<std::string>& words) {
  std::string pattern;
  for (const std::string& word : words) {
    pattern += pattern.empty() ? "^(" : "|";
    for (const unsigned char letter : word) {
      pattern += {'[', static_cast<char>(std::tolower(letter)), static_cast<char>(std::toupper(letter)), ']'};
    }
  }
  return {{"type", "string"}, {"pattern", pattern + ")$"}};
}

Json forms_of_one(const Parameter& parameter) {
  Json forms = Json::array();
  if (parameter.kind == Kind::text) forms.push_back(reference("text"));
  if (parameter.kind == Kind::boolean) {
    forms.push_back({{"type", "boolean"}});
    forms.push_back(in_any_case({"true", "false", "yes", "no", "on", "off"}));
  }
  if (parameter.kind == Kind::integer || parameter.kind == Kind::real) {
    Json number{{"type", parameter.kind == Kind::integer ? "integer" : "number"}};
    if (std::isfinite(parameter.least)) number["minimum"] = parameter.least;
    if (std::isfinite(parameter.most)) number["maximum"] = parameter.most;
    forms.push_back(number);
    forms.push_back(reference("spelt"));
  }
  if (!parameter.words.empty()) {
    forms.push_back({{"enum", parameter.words}});  // what an editor offers
    forms.push_back(in_any_case(parameter.words));
  }
  forms.push_back(reference("variable"));
  return forms;
}

Json of_parameter(const Parameter& parameter) {
  Json forms = forms_of_one(parameter);
  for (int depth = 0; depth < static_cast<int>(parameter.nesting); ++depth) {
    const Json list{{"type", "array"}, {"items", {{"anyOf", forms}}}};
    forms.push_back(list);
  }
  std::string about = parameter.help + ": " + describe_type(parameter);
  if (!parameter.fallback.empty()) about += " [" + to_string(parameter.fallback) + "]";
  return {{"description", about}, {"anyOf", forms}};
}

Json of_step(const Schema& schema) {
  Json keys{{"op", true},
            {"in", reference("ports")},
            {"out", reference("ports")},
            {"backend", reference("backend")}};
  Json required = Json::array();
  for (const Parameter& parameter : schema.parameters) {
    keys[parameter.name] = of_parameter(parameter);
    if (parameter.required) required.push_back(parameter.name);
  }
  Json step;
  step["if"]["properties"]["op"]["const"] = schema.name;
  step["if"]["required"].push_back("op");
  step["then"] = {{"properties", keys}, {"required", required}, {"additionalProperties", false}};
  return step;
}

}  // namespace

std::string pipeline_json_schema() {
  Json root = Json::parse(frame);
  Json& keys = root["properties"];
  for (const auto& [key, help] : {std::pair("batch_size", "the inputs that are computed together"),
                                  std::pair("batch_mib", "the MiB of tensors at which a batch is closed")})
    keys[key] = of_parameter({.name = key, .kind = Kind::integer, .help = help, .least = 1, .most = 1e6});
  keys["on_error"] = of_parameter(
      {.name = "on_error", .kind = Kind::word, .help = "what a bad input does", .words = {"skip", "stop"}});
  Json& step = keys["steps"]["items"];
  for (const Definition* definition : Registry::definitions()) {
    const Schema& schema = definition->schema;
    step["properties"]["op"]["anyOf"].push_back({{"const", schema.name}, {"description", schema.summary}});
    step["allOf"].push_back(of_step(schema));
  }
  return root.dump(1) + '\n';
}

}  // namespace foveal
