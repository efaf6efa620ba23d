#include "core/pipeline/history.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/error.hpp"

namespace foveal {
namespace {

namespace fs = std::filesystem;

constexpr const char* signature = "foveal journal";
constexpr const char* version = "1";
constexpr std::array<std::string_view, 4> state_names{"claimed", "done", "failed", "released"};

// Takes a record's fields in turn.
class Fields {
 public:
  Fields(Record record, const fs::path& file) : record_(std::move(record)), file_(file) {}

  bool ended() const { return next_ == record_.size(); }

  std::string text() {
    if (ended()) refuse();
    return std::move(record_[next_++]);
  }

  Index number() {
    const std::string digits = text();
    std::uint32_t number = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ec != std::errc()) refuse();
    return number;
  }

  std::vector<std::string> rest() {
    std::vector<std::string> texts;
    while (!ended()) texts.push_back(text());
    return texts;
  }

  [[noreturn]] void refuse() const {
    throw UsageError(
        "{} is no journal that this Foveal can read; use the version that wrote it, or remove it",
        file_.string());
  }

 private:
  Record record_;
  const fs::path& file_;
  std::size_t next_ = 0;
};

JournalHeader header_from(Fields fields) {
  if (fields.text() != signature || fields.text() != version) fields.refuse();
  JournalHeader header;
  header.order = fields.number();

  header.job = fields.rest();
  return header;
}

InputRecord input_from(Fields fields) {
  const auto* state = std::ranges::find(state_names, fields.text());
  if (state == state_names.end()) fields.refuse();
  InputRecord record{static_cast<InputRecord::State>(state - state_names.begin()), fields.text(),
                     fields.text(), fields.number()};
  for (Index count = fields.number(); count > 0; --count) {
    std::string path = fields.text();
    record.outputs.emplace_back(std::move(path), fields.text());
  }
  record.entries = fields.rest();
  return record;
}

}  // namespace

std::string JournalHeader::encode() const {
  Record fields{signature, version, std::to_string(order)};
  fields.insert(fields.end(), job.begin(), job.end());
  return encode_record(fields);
}

std::string InputRecord::encode() const {
  Record fields{std::string(state_names[static_cast<std::size_t>(state)]), name, stamp,
                std::to_string(images_cut), std::to_string(outputs.size())};
  for (const auto& [path, own_stamp] : outputs) fields.insert(fields.end(), {path, own_stamp});
  fields.insert(fields.end(), entries.begin(), entries.end());
  return encode_record(fields);
}

History::History(const fs::path& folder) {
  std::error_code absent;
  if (!fs::is_directory(folder, absent)) return;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() != ".log") continue;
    // Without a whole header, its run has only just made it, or was killed then.
    if (auto first = RecordReader(entry.path()).next())
      files_.push_back({entry.path(), header_from({std::move(*first), entry.path()})});
  }
  std::ranges::sort(files_, {}, [](const File& file) { return std::tie(file.header.order, file.path); });
}

void History::scan(const File& file, FunctionRef<const InputRecord&, Index> use) {
  RecordReader reader(file.path);
  if (!reader.next()) return;
  for (Index position = reader.position(); auto record = reader.next(); position = reader.position())
    use(input_from({std::move(*record), file.path}), position);
}

void History::index(const std::vector<std::string>& job, const Sources& sources) {
  places_.assign(sources.size(), {});
  for (std::size_t file = 0; file < files_.size(); ++file) {
    if (files_[file].header.job != job) continue;
    scan(files_[file], [&](const InputRecord& record, Index position) {
      if (const auto input = sources.find(record.name)) {
        places_[*input] = {static_cast<std::uint64_t>(position), static_cast<std::uint64_t>(record.state),
                           file + 1};
      } else {
        files_[file].has_unlisted = true;
      }
    });
  }
}

std::optional<InputRecord::State> History::state_of(std::size_t input) const {
  const Place place = places_[input];
  return place.file == 0 ? std::nullopt : std::optional(static_cast<InputRecord::State>(place.state));
}

InputRecord History::record_of(std::size_t input) {
  constexpr std::size_t most_open_files = 128;
  const int file = static_cast<int>(places_[input].file) - 1;
  const auto position = static_cast<Index>(places_[input].position);
  const fs::path& path = files_[file].path;
  if (readers_.size() >= most_open_files && !readers_.contains(file)) readers_.erase(readers_.begin());
  RecordReader& reader = readers_.try_emplace(file, path).first->second;
  if (reader.position() != position) reader.seek(position);
  std::optional<Record> record = reader.next();
  if (!record) throw std::runtime_error(fmt::format("{} changed while it was read", path.string()));
  return input_from({std::move(*record), path});
}

}  // namespace foveal
