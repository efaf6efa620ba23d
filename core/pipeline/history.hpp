// What the runs of a job so far have recorded in its journal.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "backends/function_ref.hpp"
#include "core/pipeline/journal_file.hpp"
#include "core/sources.hpp"

namespace foveal {

/// A journal file's first record.
struct JournalHeader {
  Index order = 1;  // a later run's is greater

  std::vector<std::string> job;  // a line a step

  std::string encode() const;
};

/// Every other record: what became of one input.
struct InputRecord {
  enum class State : std::uint8_t { claimed, done, failed, released };

  State state = State::claimed;
  std::string name;
  std::string stamp{};  // of the input
  Index images_cut = 0;
  std::vector<std::pair<std::string, std::string>>
      outputs{};                       // paths from the journal's folder, and stamps once done
  std::vector<std::string> entries{};  // one for each common file

  std::string encode() const;
};

class History {
 public:
  struct File {
    std::filesystem::path path;
    JournalHeader header;
    bool has_unlisted = false;  // `index` has met a record of its job in it that is of none of the sources
  };

  /// Reads the headers. Throws UsageError for a journal of a later format.
  explicit History(const std::filesystem::path& folder);

  /// The oldest first.
  const std::vector<File>& files() const { return files_; }

  /// Calls `use` with each record of a file in turn, and with its position there.
  static void scan(const File& file, FunctionRef<const InputRecord&, Index> use);

  /// Finds the last record of each of `sources` among the files of `job`.
  void index(const std::vector<std::string>& job, const Sources& sources);

  // These take an input's place among the sources that `index` was given.
  std::optional<InputRecord::State> state_of(std::size_t input) const;
  InputRecord record_of(std::size_t input);

 private:
  struct Place {
    std::uint64_t position : 42;
    std::uint64_t state : 2;
    std::uint64_t file : 20;  // from 1; 0 where there is no record
  };

  std::vector<File> files_;
  std::vector<Place> places_;
  std::unordered_map<int, RecordReader> readers_;
};

}  // namespace foveal
