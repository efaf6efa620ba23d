// The checks that keep a run from destroying files.
#pragma once

#include <unordered_map>

#include "core/pipeline/graph.hpp"
#include "core/sources.hpp"

namespace foveal {

/// The folder that holds `file`, or will once it is made, without links, "." or "..".
std::filesystem::path real_folder_of(const std::filesystem::path& file);

/// Spells each directory entry one way. A folder is resolved once, however many files it holds.
class EntryNames {
 public:
  std::string operator()(const std::filesystem::path& file);

 private:
  std::unordered_map<std::string, std::filesystem::path> folders_;
};

/// Whether `file` is a pipe or a device, such as /dev/stdout, which is written to and never replaced.
bool is_stream(const std::filesystem::path& file);

/// Takes out of `sources` those that stand where another's result goes.
void leave_out_destinations(const Graph& graph, Sources& sources);

/// Throws UsageError if two results would share a file or a name within one, or a result would replace one of
/// the inputs. `sources` are those of all shards, and `others` further files that will be written.
void check_destinations_distinct(const Graph& graph, const Sources& sources,
                                 std::span<const std::filesystem::path> others = {});

}  // namespace foveal
