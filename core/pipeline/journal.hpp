// Keeps a job's journal, by which any later run, at any number of ranks, does only what is missing.
//
// An input is claimed before its outputs are written, so a later run knows them for Foveal's own, and is
// recorded as done once they are on disk. Its entries for common files go into that record, from where the
// run that finds every input recorded puts them together.
#pragma once

#include "core/pipeline/destinations.hpp"
#include "core/pipeline/history.hpp"
#include "core/pipeline/input_stamp.hpp"
#include "core/pipeline/leftovers.hpp"
#include "core/pipeline/run.hpp"

namespace foveal {

/// Where an earlier run wrote within the inputs' folder, takes its results out of `sources`.
void leave_out_results(const Graph& graph, Sources& sources);

/// Inputs are known by their places among the job's sources.
class Journal {
 public:
  /// `sources` are sorted by name, and outlive it. It changes no file yet. Throws UsageError if the job would
  /// mix with other results or replace a file that is not its own.
  Journal(const Plan& plan, const Sources& sources, const RunOptions& options);
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal();

  /// This shard's inputs that are missing, failed or changed, in order.
  std::span<const std::uint32_t> to_do() const { return to_do_; }
  Index done_earlier() const { return done_earlier_; }
  Index images_cut_earlier() const { return images_cut_earlier_; }

  /// Comes before the outputs of the first `count` of to_do() are written.
  void claim(std::size_t count);

  /// Takes an input as done or failed, which `commit` then records. Its stamp is as yet only its version_of.
  void add(std::size_t input, InputRecord record);
  void commit();

  /// Whether so much awaits `commit` that it should come now.
  bool is_full() const { return pending_bytes_ > std::size_t{4} << 20; }

  /// Ends a run that leaves claimed inputs undone, so that no file that comes to their places later passes
  /// for a result.
  void release_claims();

  /// Writes the common files if every input within the limit is done or failed. Gives the number of those
  /// that are not.
  Index finish();

 private:
  bool is_own(std::size_t input) const {
    return static_cast<Index>(input) % options_.shard_count == options_.shard;
  }
  std::vector<std::filesystem::path> destinations(std::size_t input) const;
  std::string relative(const std::filesystem::path& file) const;
  std::filesystem::path mark_of(const std::filesystem::path& file) const;
  bool is_as_written(const std::filesystem::path& file) const;
  bool has_results(const History::File& file) const;
  void check_same_job(const History& history);
  bool is_current(const InputRecord& record, std::size_t input) const;
  void note_outputs(std::size_t input, InputRecord& record) const;
  void record_unfinished(std::span<const std::uint32_t> inputs, InputRecord::State state);
  void sort_out(History& history, const Leftovers& leftovers, std::size_t input);
  RecordWriter& start();
  void remove_stale_marks() const;
  Index count_missing(History& history) const;
  bool has_entries(History& history, std::size_t input) const;
  void write_common_file(History& history, std::size_t number) const;
  bool counts(std::size_t input) const { return !is_private_ || is_own(input); }
  void remove_earlier_results(const History& history) const;

  const Plan& plan_;
  const Sources& sources_;
  std::size_t count_;  // of those within the limit
  const RunOptions& options_;
  std::vector<bool> is_recorded_;  // by this run, as done or failed
  std::vector<CommonFile> common_files_;
  mutable EntryNames entry_names_;
  bool is_private_;  // to this run, where all results go to streams
  std::filesystem::path folder_;
  InputStamps stamps_;
  JournalHeader header_;

  std::vector<std::uint32_t> to_do_;
  Index done_earlier_ = 0;
  Index images_cut_earlier_ = 0;
  std::vector<std::filesystem::path> interrupted_;  // outputs that a killed run may have begun

  std::vector<std::filesystem::path> spent_logs_;  // of another job, whose results the user has removed

  std::optional<RecordWriter> file_;
  std::size_t claimed_ = 0;
  std::unordered_set<std::string> synced_folders_;
  std::vector<std::pair<std::size_t, InputRecord>> pending_;
  std::size_t pending_bytes_ = 0;
};

}  // namespace foveal
