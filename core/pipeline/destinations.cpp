#include "core/pipeline/destinations.hpp"

#include <unordered_set>

#include "core/error.hpp"

namespace foveal {
namespace {

namespace fs = std::filesystem;

// The source is null for a file that all of them share.
template <class Body>
void for_each_destination(const Graph& graph, const Sources& sources, const Body& body) {
  for (const Step& step : graph.steps) {
    if (!step.writer) continue;
    for (const Source& source : sources) {
      if (const auto destination = step.writer->destination(source)) body(step, &source, *destination);
    }
    const auto common = step.writer->common_file();
    if (common && !is_stream(common->path)) body(step, nullptr, common->path);
  }
}

TextHashes hashes_of_destinations(const Graph& graph, const Sources& sources, EntryNames& entry_name) {
  return TextHashes([&](auto add) {
    for_each_destination(graph, sources,
                         [&](const Step&, const Source*, const fs::path& file) { add(entry_name(file)); });
  });
}

// Calls `use` with the entry of each file that the job reads, and with what a link among them leads to.
void for_each_input(const Graph& graph, const Sources& sources, EntryNames& entry_name,
                    FunctionRef<const std::string&> use) {
  fs::path last;  // an archive comes once for each member
  const auto visit = [&](const fs::path& file) {
    if (file.native() == last.native()) return;
    use(entry_name(last = file));
    std::error_code broken;  // a dangling link is reported when it is read
    if (fs::is_symlink(file, broken)) use(fs::canonical(file, broken).native());
  };
  const auto& reader = graph.steps.front().reader;
  for (const Source& source : sources) {
    visit(source.file);
    if (const auto companion = reader ? reader->companion(source) : std::nullopt) visit(*companion);
  }
  for (const Step& step : graph.steps) std::ranges::for_each(step.named_files, visit);
}

// A common file gets its name last, and would find a folder there only when all the work is done.
void check_no_common_file_is_a_folder(const Graph& graph, const Sources& sources, EntryNames& entry_name) {
  for_each_destination(graph, {}, [&](const Step& step, const Source*, const fs::path& common) {
    const std::string as_folder = entry_name(common) + '/';
    for_each_destination(graph, sources, [&](const Step&, const Source*, const fs::path& other) {
      if (!entry_name(other).starts_with(as_folder)) return;
      throw UsageError("{}: {} is also the folder of another step's results; give each writer its own path",
                       step.where, common.string());
    });
  });
}

}  // namespace

std::string EntryNames::operator()(const fs::path& file) {
  constexpr std::size_t most_folders = 4096;
  if (folders_.size() == most_folders) folders_.clear();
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

void leave_out_destinations(const Graph& graph, Sources& sources) {
  EntryNames entry_name;
  const TextHashes hashes = hashes_of_destinations(graph, sources, entry_name);
  std::unordered_set<std::string> suspects;
  for (const Source& source : sources) {
    if (std::string entry = entry_name(source.file); hashes.count(entry) > 0)
      suspects.insert(std::move(entry));
  }
  if (suspects.empty()) return;
  std::unordered_set<std::string> results;
  bool replaces_itself = false;  // which is refused
  for_each_destination(graph, sources, [&](const Step&, const Source* source, const fs::path& file) {
    if (source == nullptr) return;
    replaces_itself = replaces_itself || entry_name(file) == entry_name(source->file);
    results.insert(suspects.extract(entry_name(file)));
  });
  if (!replaces_itself)
    sources.remove_if([&](std::size_t place) { return results.contains(entry_name(sources[place].file)); });
}

void check_destinations_distinct(const Graph& graph, const Sources& sources,
                                 std::span<const fs::path> others) {
  for (const Step& step : graph.steps) {
    try {
      if (step.writer) step.writer->check_sources(sources);
    } catch (const UsageError& error) {
      throw UsageError("{}: {}", step.where, error.what());
    }
  }
  EntryNames entry_name;
  check_no_common_file_is_a_folder(graph, sources, entry_name);

  // Only entries whose hashes meet are kept whole.
  struct Claim {
    std::string source{};
    const Step* writer = nullptr;  // none for a file that the job reads
  };
  std::unordered_map<std::string, Claim> claims;
  std::unordered_set<std::string> other_entries;
  for (const fs::path& file : others) other_entries.insert(entry_name(file));
  const TextHashes hashes = hashes_of_destinations(graph, sources, entry_name);
  for_each_input(graph, sources, entry_name, [&](const std::string& entry) {
    if (hashes.count(entry) > 0 || other_entries.contains(entry)) claims.try_emplace(entry);
  });
  for_each_destination(
      graph, sources, [&](const Step& step, const Source* source, const fs::path& destination) {
        const std::string entry = entry_name(destination);
        if (hashes.count(entry) < 2 && !claims.contains(entry) && !other_entries.contains(entry)) return;
        const auto [claim, is_new] =
            claims.try_emplace(entry, Claim{source == nullptr ? "" : source->name, &step});
        if (is_new) return;
        const Claim& earlier = claim->second;
        if (earlier.writer == nullptr)
          throw UsageError("{}: {} would replace an input; write to another folder", step.where,
                           destination.string());
        if (earlier.writer != &step) {
          throw UsageError("{}: an earlier step also writes {}; give each writer its own path", step.where,
                           destination.string());
        }
        throw UsageError("{}: {} and {} would both be written to {}; rename one of them", step.where,
                         earlier.source, source->name, destination.string());
      });
  for (const fs::path& file : others) {
    const auto entry = claims.find(entry_name(file));
    if (entry == claims.end()) continue;
    throw UsageError("{} would replace {}; choose another name", file.string(),
                     entry->second.writer == nullptr ? "an input" : "a result");
  }
}

}  // namespace foveal
