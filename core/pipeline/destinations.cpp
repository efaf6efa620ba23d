#include "core/pipeline/destinations.hpp"

#include <unordered_map>

#include "core/error.hpp"

namespace foveal {
namespace {

namespace fs = std::filesystem;

// The source is null for a file that all of them share.
template <class Body>
void for_each_destination(const Graph& graph, std::span<const Source> sources, const Body& body) {
  for (const Step& step : graph.steps) {
    if (!step.writer) continue;
    for (const Source& source : sources) {
      if (const auto destination = step.writer->destination(source)) body(step, &source, *destination);
    }
    const auto common = step.writer->common_file();
    if (common && !is_stream(common->path)) body(step, nullptr, common->path);
  }
}

}  // namespace

std::string EntryNames::operator()(const fs::path& file) {
  const auto [folder, is_new] = folders_.try_emplace(file.parent_path().native());
  if (is_new) folder->second = real_folder_of(file);
  return (folder->second / file.filename()).native();
}

// A part at a time, since weakly_canonical follows no link after a missing folder, as in new/../link.
fs::path real_folder_of(const fs::path& file) {
  fs::path folder;
  for (const fs::path& part : fs::absolute(file).parent_path()) {
    std::error_code unreachable;  // reported when the file is read or written
    folder = (folder / part).lexically_normal();
    if (fs::is_symlink(folder, unreachable)) {
      const fs::path target = fs::canonical(folder, unreachable);
      if (!unreachable) folder = target;
    }
  }
  return folder;
}

// /dev/stdout is a link, and leads to a regular file when the shell redirects it.
bool is_stream(const fs::path& file) {
  std::error_code absent;
  const fs::file_status entry = fs::symlink_status(file, absent);
  if (!fs::is_symlink(entry)) return fs::is_other(entry);
  return fs::is_other(file, absent) || file.parent_path() == "/dev" || file.parent_path() == "/dev/fd";
}

void check_destinations_distinct(const Graph& graph, std::span<const Source> sources,
                                 std::span<const fs::path> others) {
  for (const Step& step : graph.steps) {
    try {
      if (step.writer) step.writer->check_sources(sources);
    } catch (const UsageError& error) {
      throw UsageError("{}: {}", step.where, error.what());
    }
  }
  struct Claim {
    const Source* source = nullptr;
    const Step* writer = nullptr;  // none for a file that the job reads
  };
  EntryNames entry_name;
  std::unordered_map<std::string, Claim> claims;
  const auto protect = [&](const fs::path& file) {
    claims.try_emplace(entry_name(file));
    std::error_code broken;  // a dangling link is reported when it is read
    if (fs::is_symlink(file, broken)) claims.try_emplace(fs::canonical(file, broken).native());
  };
  for (const Source& source : sources) protect(source.file);
  for (const Step& step : graph.steps) std::ranges::for_each(step.named_files, protect);
  for_each_destination(
      graph, sources, [&](const Step& step, const Source* source, const fs::path& destination) {
        const auto [entry, is_new] = claims.try_emplace(entry_name(destination), Claim{source, &step});
        if (is_new) return;
        const Claim& earlier = entry->second;
        if (earlier.writer == nullptr) {
          throw UsageError("{}: {} would replace an input; write to another folder", step.where,
                           destination.string());
        }
        if (earlier.writer != &step) {
          throw UsageError("{}: an earlier step also writes {}; give each writer its own path", step.where,
                           destination.string());
        }
        throw UsageError("{}: {} and {} would both be written to {}; rename one of them", step.where,
                         earlier.source->name, source->name, destination.string());
      });
  // A common file gets its name last, and would find a folder there only when all the work is done.
  for_each_destination(graph, {}, [&](const Step& step, const Source*, const fs::path& destination) {
    const std::string as_folder = entry_name(destination) + '/';
    for (const auto& claim : claims) {
      if (!claim.first.starts_with(as_folder)) continue;
      throw UsageError("{}: {} is also the folder of another step's results; give each writer its own path",
                       step.where, destination.string());
    }
  });
  for (const fs::path& file : others) {
    const auto entry = claims.find(entry_name(file));
    if (entry == claims.end()) continue;
    throw UsageError("{} would replace {}; choose another name", file.string(),
                     entry->second.writer == nullptr ? "an input" : "a result");
  }
}

}  // namespace foveal
