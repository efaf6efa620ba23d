#include "core/pipeline/leftovers.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/pipeline/input_stamp.hpp"

namespace foveal {
namespace {

std::string result_text(std::string_view path, std::string_view stamp) {
  return fmt::format("/{} {}", stamp, path);
}

}  // namespace

Leftovers::Leftovers(const History& history, const Sources& sources, const std::filesystem::path& folder)
    : texts_([&](FunctionRef<std::string_view> add) {
        const auto take = [&](const InputRecord& record, Index /*position*/) {
          if (record.state != InputRecord::State::done || sources.find(record.name)) return;
          for (const auto& [path, stamp] : record.outputs) {
            if (stamp_of(folder / path) != stamp) continue;
            add(result_text(path, stamp));
            std::ranges::for_each(InputStamps::identities(record.stamp), add);
          }
        };
        for (const History::File& file : history.files()) {
          if (file.has_unlisted) History::scan(file, take);
        }
      }) {}

bool Leftovers::has_result(std::string_view path, std::string_view stamp) const {
  return texts_.count(result_text(path, stamp)) > 0;
}

bool Leftovers::come_from(std::string_view input_stamp) const {
  return !input_stamp.empty() &&
         std::ranges::any_of(InputStamps::identities(input_stamp),
                             [&](const std::string& identity) { return texts_.count(identity) > 0; });
}

}  // namespace foveal
