// One file for the results of all inputs, in the inputs' order however they arrive.
#pragma once

#include <map>
#include <mutex>
#include <unordered_map>

#include "core/op.hpp"
#include "ops/io/atomic_file.hpp"

namespace foveal {

/// A writer's `path` as a file. Throws ParameterError.
std::filesystem::path common_file_path(const Parameters& parameters);

/// "a.json" for a whole job, and "a.shard-2-of-8.json" for a part of one. A stream keeps its name.
std::filesystem::path shard_file(const std::filesystem::path& file, Shard shard);

/// Throws UsageError if shard files of another count stand there, since joining them all would count inputs
/// twice.
void refuse_other_splits(const std::filesystem::path& file, Shard shard);

/// It holds only the entries that wait for an earlier input's. Several threads may add at once.
class CommonFile {
 public:
  /// What stands around the entries, and between those that are not empty.
  struct Frame {
    std::string head{};
    std::string separator{};
    std::string tail{};
  };

  /// Makes nothing yet. `sources` must outlive it.
  CommonFile(std::filesystem::path file, std::span<const Source> sources, Frame frame);

  void add(const Source& source, std::string entry);

  /// The entry of an input without a result. It never starts the file, since the job may yet be refused.
  void add_skipped(const Source& source, std::string entry);

  /// Gives the file its name. Every source must have its entry.
  void finish();

 private:
  void write_those_due();

  std::filesystem::path path_;
  Frame frame_;
  std::unordered_map<std::string_view, std::size_t> places_;  // by the source's file
  std::mutex mutex_;
  std::map<std::size_t, std::string> waiting_;
  std::size_t next_ = 0;
  bool has_entry_ = false;
  std::optional<AtomicFile> file_;
};

}  // namespace foveal
