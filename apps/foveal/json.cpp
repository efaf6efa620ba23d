#include "apps/foveal/json.hpp"

#include <nlohmann/json.hpp>

#include "apps/foveal/progress.hpp"

namespace foveal::command {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string to_json(const BenchResult& result) {
  Json json;
  json["name"] = result.name;
  if (!result.error.empty()) {
    json["error"] = result.error;
    return dump(json, -1);
  }
  json["arguments"] = result.assignments;
  json["backend"] = name_of(result.backend);
  json["inputs"] = result.inputs;
  json["outputs"] = result.outputs;
  json["seconds"] = result.seconds;
  json["least_seconds"] = result.least_seconds;
  json["bytes"] = result.bytes;
  json["copy_bytes_per_second"] =
      result.copy_bytes_per_second > 0 ? Json(result.copy_bytes_per_second) : Json();
  json["launches"] = Json::array();
  for (const Launch& launch : result.launches) {
    Json& entry = json["launches"].emplace_back();
    entry["kernel"] = launch.kernel.label;
    entry["backend"] = name_of(launch.backend);
    entry["pattern"] = launch.pattern;
    entry["items"] = launch.items;
    entry["why"] = launch.kernel.why;
  }
  if (result.tuned) {
    json["tuned"] = Json::array();
    for (const Tuner::Finding& found : *result.tuned) {
      json["tuned"].push_back({{"name", found.name},
                               {"usual", found.usual},
                               {"chosen", found.chosen},
                               {"speedup", found.speedup}});
    }
  }
  if (result.checked_against) {
    json["check"]["against"] = name_of(*result.checked_against);
    json["check"]["passed"] = result.mismatch.empty();
  }
  return dump(json, -1);
}

std::string to_json(const RunRecord& record) {
  Json json;
  json["foveal"] = FOVEAL_VERSION;
  json["pipeline"] = record.pipeline;
  json["backend"] = record.backend ? Json(name_of(*record.backend)) : Json();
  json["shard"] = record.options.shard;
  json["shard_count"] = record.options.shard_count;
  json["exit"] = static_cast<int>(record.exit);
  json["error"] = record.error.empty() ? Json() : Json(record.error);
  json["inputs"] = record.report.inputs;
  json["done"] = record.report.done;
  json["done_earlier"] = record.report.done_earlier;
  json["awaited"] = record.report.awaited;
  json["images_cut"] = record.report.images_cut;
  json["skipped"] = Json::array();
  for (const Failure& failure : record.report.skipped) {
    Json& entry = json["skipped"].emplace_back();
    entry["name"] = failure.name;
    entry["reason"] = failure.reason;
  }
  json["seconds"] = record.seconds;
  json["read_seconds"] = record.report.read_seconds;
  json["compute_seconds"] = record.report.compute_seconds;
  json["write_seconds"] = record.report.write_seconds;
  json["bottleneck"] = bottleneck_of(record.report);
  return dump(json, 2) + '\n';
}

}  // namespace foveal::command
