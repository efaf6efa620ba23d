#include "core/pipeline/journal.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/atomic_file.hpp"
#include "core/error.hpp"
#include "core/pipeline/destinations.hpp"

namespace foveal {
namespace {

namespace fs = std::filesystem;
using State = InputRecord::State;

// Beside the first writer's results.
std::optional<fs::path> journal_folder(const Graph& graph) {
  for (const Step& step : graph.steps) {
    if (step.output_path.empty() || is_stream(step.output_path)) continue;
    const fs::path& path = step.output_path;
    return step.writer->common_file()
               ? real_folder_of(path) / fmt::format(".{}.foveal", path.filename().string())
               : real_folder_of(path / "any") / ".foveal";
  }
  return {};
}

// All that decides the results. A list of inputs may grow, so its content does not count.
std::vector<std::string> job_of(const Graph& graph) {
  std::vector<std::string> lines;
  for (const Step& step : graph.steps) {
    std::string& line = lines.emplace_back(step.settings);
    for (const int input : step.inputs) line += fmt::format(" <{}", input);
    if (step.reader) continue;
    for (const fs::path& file : step.named_files) line += fmt::format(" ({})", digest_of(file));
  }
  return lines;
}

[[noreturn]] void refuse_to_replace(const fs::path& file, const fs::path& journal) {
  throw UsageError(
      "{} exists already, and {}; pass --overwrite to start afresh, or write elsewhere", file.string(),
      fs::exists(journal)
          ? "is not as this job left it"
          : fmt::format("there is no journal {} to say that this job wrote it", journal.string()));
}

// Opened first, which makes NFS look again.
std::map<fs::path, std::string> stamps_of_logs(const fs::path& folder) {
  std::map<fs::path, std::string> stamps;
  const History history(folder);
  for (const History::File& file : history.files()) stamps[file.path] = stamp_of(file.path);
  return stamps;
}

bool stands(const fs::path& file) { return fs::exists(fs::symlink_status(file)); }

void remove_file(const fs::path& file) {
  std::error_code absent;
  if (fs::is_regular_file(file, absent)) fs::remove(file);
}

}  // namespace

void leave_out_results(const Graph& graph, Sources& sources) {
  const std::optional<fs::path> folder = journal_folder(graph);
  if (folder && !History(*folder).files().empty()) leave_out_destinations(graph, sources);
}

Journal::Journal(const Plan& plan, const Sources& sources, const RunOptions& options)
    : plan_(plan),
      sources_(sources),
      count_(std::min(std::ssize(sources), options.limit.value_or(std::ssize(sources)))),
      options_(options),
      is_recorded_(count_),
      is_private_(!journal_folder(plan.graph())),
      folder_(is_private_ ? fs::temp_directory_path() / fmt::format("foveal-{}", random_name())
                          : journal_folder(plan.graph()).value_or("")),
      stamps_(*plan.graph().steps.front().reader, folder_) {
  header_.job = job_of(plan.graph());

  History history(folder_);
  if (!history.files().empty()) header_.order = history.files().back().header.order + 1;
  for (const Step& step : plan.graph().steps) {
    const std::optional<CommonFile> common = step.writer ? step.writer->common_file() : std::nullopt;
    if (!common) continue;
    common_files_.push_back(*common);
    if (!options.overwrite && !is_stream(common->path) && stands(common->path) &&
        !is_as_written(common->path))
      refuse_to_replace(common->path, folder_);
  }
  if (!options.overwrite) check_same_job(history);
  history.index(header_.job, sources_);
  const Leftovers leftovers(history, sources_, folder_);
  to_do_.reserve(count_ / options.shard_count + 1);
  for (std::size_t input = 0; input < count_; ++input) {
    if (is_own(input)) sort_out(history, leftovers, input);
  }
}

Journal::~Journal() {
  std::error_code ignored;
  if (is_private_) fs::remove_all(folder_, ignored);
}

std::vector<fs::path> Journal::destinations(std::size_t input) const {
  std::vector<fs::path> files;
  for (const Step& step : plan_.graph().steps) {
    if (auto file = step.writer ? step.writer->destination(sources_[input]) : std::nullopt)
      files.push_back(std::move(*file));
  }
  return files;
}

std::string Journal::relative(const fs::path& file) const {
  return fs::path(entry_names_(file)).lexically_relative(folder_);
}

// Several ranks may write a common file, at different times but with the same bytes, so these identify it.
fs::path Journal::mark_of(const fs::path& file) const { return folder_ / (digest_of(file) + ".wrote"); }

bool Journal::is_as_written(const fs::path& file) const {
  return !is_stream(file) && fs::is_regular_file(file) && fs::exists(mark_of(file));
}

// Entries count for as long as they have not been put together, or stand so.
bool Journal::has_results(const History::File& file) const {
  const bool holds_entries =
      std::ranges::none_of(fs::directory_iterator(folder_),
                           [](const auto& entry) { return entry.path().extension() == ".wrote"; }) ||
      std::ranges::any_of(common_files_,
                          [&](const CommonFile& common) { return is_as_written(common.path); });
  bool has = false;
  History::scan(file, [&](const InputRecord& record, Index /*position*/) {
    has = has || (holds_entries && !record.entries.empty()) ||
          std::ranges::any_of(record.outputs,
                              [&](const auto& output) { return stands(folder_ / output.first); });
  });
  return has;
}

void Journal::check_same_job(const History& history) {
  for (const History::File& file : history.files()) {
    const auto [own, theirs] = std::ranges::mismatch(header_.job, file.header.job);
    if (own == header_.job.end() && theirs == file.header.job.end()) continue;
    if (!has_results(file)) {
      spent_logs_.push_back(file.path);
      continue;
    }
    const auto& steps = plan_.graph().steps;
    throw UsageError(
        "{} differs from the job whose results are in {}, or so does a file that it names; pass --overwrite "
        "to remove those results, or write elsewhere",
        steps[std::min(own - header_.job.begin(), std::ssize(steps) - 1)].where,
        folder_.parent_path().string());
  }
}

// An input that is out of reach, perhaps only for now, must not cost its results.
bool Journal::is_current(const InputRecord& record, std::size_t input) const {
  const std::string stamp = stamps_.stamp(sources_[input]);
  if (stamp.empty() || stamp == record.stamp) return true;
  const auto [now, then] = std::pair(InputStamps::identities(stamp), InputStamps::identities(record.stamp));
  return now[0] == then[0] || now[1] == then[1];
}

void Journal::note_outputs(std::size_t input, InputRecord& record) const {
  for (const fs::path& output : destinations(input))
    record.outputs.emplace_back(relative(output), record.state == State::claimed ? "" : stamp_of(output));
}

void Journal::sort_out(History& history, const Leftovers& leftovers, std::size_t input) {
  const std::optional<State> state = history.state_of(input);
  const InputRecord earlier = state ? history.record_of(input) : InputRecord();
  const std::vector<fs::path> files = destinations(input);
  if (state == State::claimed) interrupted_.insert(interrupted_.end(), files.begin(), files.end());
  bool is_done = state == State::done && !options_.overwrite && is_current(earlier, input);
  for (const fs::path& file : options_.overwrite ? std::span<const fs::path>() : files) {
    const bool exists = stands(file);
    // A result that someone has changed since is no longer this job's, to count or to replace.
    const auto is_this = [&](const auto& output) {
      return output.first == relative(file) && (state == State::claimed || output.second == stamp_of(file));
    };
    const bool is_its_own = exists && std::ranges::any_of(earlier.outputs, is_this);
    if (exists && !is_its_own && !leftovers.has_result(relative(file), stamp_of(file)))
      refuse_to_replace(file, folder_);
    is_done = is_done && is_its_own;
  }
  if (state != State::done && !options_.overwrite && !leftovers.empty() &&
      leftovers.come_from(stamps_.stamp(sources_[input]))) {
    throw UsageError(
        "{} was done under another name than {}, as when a list's common folder has moved, and would get a "
        "second result; pass --overwrite to start afresh, or remove the first",
        sources_[input].file.string(), sources_.name(input));
  }
  if (is_done) {
    ++done_earlier_;
    images_cut_earlier_ += earlier.images_cut;
  } else {
    to_do_.push_back(input);
  }
}

// Only files within this job's folders that are still as a run left them, and that this job does not read.
void Journal::remove_earlier_results(const History& history) const {
  std::vector<fs::path> logs;
  std::unordered_map<std::string, std::optional<std::string>>
      stamps;  // none for what a killed run had claimed
  for (const History::File& file : history.files()) {
    // Such a file may be another rank's of this launch. But no rank has an input that is no longer listed.
    const bool is_shared = file.header.job == header_.job && options_.shard_count > 1;
    if (!is_shared) logs.push_back(file.path);
    History::scan(file, [&](const InputRecord& record, Index /*position*/) {
      if (is_shared && (record.state != State::done || sources_.find(record.name))) return;
      for (const auto& [path, stamp] : record.outputs)
        stamps[entry_names_(folder_ / path)] =
            record.state == State::claimed ? std::nullopt : std::optional(stamp);
    });
  }
  if (logs.empty() && stamps.empty()) return;

  // Another rank may be replacing its results at this moment, so they stay, as this job's own but not done.
  std::string adopted;
  for (std::size_t input = 0; input < sources_.size(); ++input) {
    std::error_code unreachable;
    stamps.erase(fs::canonical(sources_[input].file, unreachable));
    if (is_own(input) || input >= count_) continue;
    InputRecord record{State::released, sources_[input].name};
    for (const fs::path& file : destinations(input)) {
      if (const auto old = stamps.extract(entry_names_(file)))
        record.outputs.emplace_back(relative(file), old.mapped() ? *old.mapped() : stamp_of(file));
    }
    if (!record.outputs.empty()) adopted += record.encode();
  }
  if (!adopted.empty())
    RecordWriter(folder_ / (random_name() + ".log")).append(JournalHeader{0, header_.job}.encode() + adopted);

  std::vector<std::string> roots;
  for (const Step& step : plan_.graph().steps) {
    if (!step.output_path.empty()) roots.push_back(real_folder_of(step.output_path / "any") / "");
    for (const fs::path& file : step.named_files) stamps.erase(fs::weakly_canonical(file));
  }
  std::vector<fs::path> unfinished;
  for (const auto& [output, stamp] : stamps) {
    if (std::ranges::none_of(roots,
                             [&path = output](const std::string& root) { return path.starts_with(root); }))
      continue;
    if (!stamp) unfinished.emplace_back(output);
    if (!stamp || stamp_of(output) == *stamp) remove_file(output);
  }
  remove_unfinished(unfinished);
  for (const fs::path& log : logs) fs::remove(log);
}

// They would make this job's entries look put together.
void Journal::remove_stale_marks() const {
  std::set<fs::path> standing;
  for (const CommonFile& common : common_files_) {
    if (is_as_written(common.path)) standing.insert(mark_of(common.path));
  }
  std::error_code absent;
  for (const fs::path& file : fs::directory_iterator(folder_, absent)) {
    if (file.extension() == ".wrote" && !standing.contains(file)) fs::remove(file);
  }
}

RecordWriter& Journal::start() {
  if (file_) return *file_;
  if (options_.overwrite) remove_earlier_results(History(folder_));
  for (const fs::path& log : spent_logs_) fs::remove(log);
  for (const CommonFile& common : common_files_) {
    if (options_.overwrite && is_as_written(common.path)) fs::remove(common.path);
  }
  if (options_.overwrite || !spent_logs_.empty()) remove_stale_marks();
  remove_unfinished(interrupted_);
  file_.emplace(folder_ / (random_name() + ".log")).append(header_.encode());
  force_to_disk(folder_);
  force_to_disk(folder_.parent_path());
  return *file_;
}

// Passes over inputs that this run has finished, and those without a file of their own.
void Journal::record_unfinished(std::span<const std::uint32_t> inputs, State state) {
  std::string records;
  for (const std::size_t input : inputs) {
    if (is_recorded_[input]) continue;
    InputRecord record{state, sources_[input].name};
    note_outputs(input, record);
    if (!record.outputs.empty()) records += record.encode();
  }
  if (!records.empty()) start().append(records);
}

void Journal::claim(std::size_t count) {
  constexpr std::size_t ahead = 1024;  // so that few batches wait for the disk
  start();
  if (count <= claimed_) return;
  const std::size_t first = std::exchange(claimed_, std::min(count + ahead, to_do_.size()));
  record_unfinished(to_do().subspan(first, claimed_ - first), State::claimed);
}

void Journal::add(std::size_t input, InputRecord record) {
  record.stamp = stamps_.stamp(sources_[input], record.stamp);
  pending_bytes_ += sizeof(record) + record.name.size() + record.stamp.size();
  for (const std::string& entry : record.entries) pending_bytes_ += entry.size();
  pending_.emplace_back(input, std::move(record));
}

void Journal::commit() {
  if (pending_.empty()) return;
  RecordWriter& file = start();
  std::vector<fs::path> written;
  std::set<fs::path> folders;
  if (synced_folders_.size() > 4096) synced_folders_.clear();
  for (const auto& [input, record] : pending_) {
    for (const fs::path& output : destinations(input)) {
      if (record.state == State::failed) {
        // An earlier result would pass for that of the file as it is now.
        if (options_.overwrite || !stamp_of(sources_[input].file).empty()) remove_file(output);
        continue;
      }
      written.push_back(output);
      // A folder that was made for it must last too.
      fs::path folder = fs::path(entry_names_(output)).parent_path();
      while (folders.insert(folder).second && synced_folders_.insert(folder).second)
        folder = folder.parent_path();
    }
  }
  written.insert(written.end(), folders.begin(), folders.end());
  plan_.context().run_tasks({"foveal::sync", "one task a file"}, std::ssize(written),
                            [&](Index i) { force_to_disk(written[i]); });

  std::string records;
  pending_bytes_ = 0;
  for (auto& [input, record] : std::exchange(pending_, {})) {
    note_outputs(input, record);
    records += record.encode();
    is_recorded_[input] = true;
  }
  file.append(records);
}

void Journal::release_claims() { record_unfinished(to_do().first(claimed_), State::released); }

Index Journal::finish() {
  if (options_.overwrite || !spent_logs_.empty()) start();
  if (common_files_.empty()) return 0;

  // Another rank may retry a failed input meanwhile, and its file must not be replaced by this older one.
  std::map<fs::path, std::string> seen = stamps_of_logs(folder_);
  for (bool is_first = true;; is_first = false) {
    History history(folder_);
    history.index(header_.job, sources_);
    if (const Index missing = count_missing(history); missing > 0) return missing;
    for (std::size_t number = 0; number < common_files_.size(); ++number) {
      if (is_first || !is_stream(common_files_[number].path)) write_common_file(history, number);
    }
    const auto before = std::exchange(seen, stamps_of_logs(folder_));
    if (seen == before) return 0;
  }
}

Index Journal::count_missing(History& history) const {
  Index missing = 0;
  for (std::size_t input = 0; input < count_; ++input) {
    const std::optional<State> state = history.state_of(input);
    missing += counts(input) && state != State::done && state != State::failed ? 1 : 0;
  }
  // Another rank may have yet to come to an input that has changed. It may read a copy of its own, so where
  // the files lie does not count.
  const auto has_changed = [&](std::size_t input) {
    const std::string version = version_of(*plan_.graph().steps.front().reader, sources_[input]);
    return !version.empty() && !history.record_of(input).stamp.starts_with(version + ' ');
  };
  for (std::size_t input = 0, end = missing > 0 || is_private_ ? 0 : count_; input < end; ++input) {
    if (!is_own(input) && history.state_of(input) == State::done && has_changed(input)) ++missing;
  }
  return missing;
}

// A limit holds back work, and takes no earlier result away.
bool Journal::has_entries(History& history, std::size_t input) const {
  if (input < count_) return counts(input);
  const std::optional<State> state = history.state_of(input);
  return state == State::failed || (state == State::done && is_current(history.record_of(input), input));
}

void Journal::write_common_file(History& history, std::size_t number) const {
  const CommonFile& common = common_files_[number];
  const std::size_t end = options_.overwrite || is_stream(common.path) ? count_ : sources_.size();
  const auto for_each_entry = [&](FunctionRef<std::string_view> use) {
    for (std::size_t input = 0; input < end; ++input) {
      const std::string entry =
          has_entries(history, input) ? history.record_of(input).entries.at(number) : "";
      if (!entry.empty()) use(entry);
    }
  };
  if (options_.shard_count == 1) remove_unfinished({&common.path, 1});
  AtomicFile file(common.path);
  std::string text = common.head;
  if (common.summarise) {
    text += common.summarise(for_each_entry);
  } else {
    bool has_entry = false;
    for_each_entry([&](std::string_view entry) {
      if (std::exchange(has_entry, true)) text += common.separator;
      text += entry;
      if (text.size() > std::size_t{1} << 20) file.append(std::exchange(text, {}));
    });
  }
  file.append(text + common.tail);
  if (!is_stream(common.path)) {
    force_to_disk(file.temporary());
    write_file_atomically(mark_of(file.temporary()), {});
    force_to_disk(folder_);
  }
  file.commit();
}

}  // namespace foveal
