#include "ops/io/common_file.hpp"

#include "core/error.hpp"
#include "core/pipeline/destinations.hpp"
#include "ops/io/output_folder.hpp"

namespace foveal {

namespace fs = std::filesystem;

fs::path common_file_path(const Parameters& parameters) {
  fs::path file = parameters.text("path");
  std::error_code absent;
  if (!file.lexically_normal().has_filename() || fs::is_directory(file, absent)) {
    throw ParameterError("path", "path must name a file, not a folder, but is '{}'", file.string());
  }
  check_output_folder(file.parent_path());
  return file;
}

fs::path shard_file(const fs::path& file, Shard shard) {
  if (shard.count == 1 || is_stream(file)) return file;
  return file.parent_path() / fmt::format("{}.shard-{}-of-{}{}", file.stem().string(), shard.index,
                                          shard.count, file.extension().string());
}

void refuse_other_splits(const fs::path& file, Shard shard) {
  if (shard.count == 1 || is_stream(file)) return;
  const std::string start = file.stem().string() + ".shard-";
  const std::string end = fmt::format("-of-{}{}", shard.count, file.extension().string());
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(fs::absolute(file).parent_path(), absent)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(start) && name.ends_with(file.extension().string()) && !name.ends_with(end)) {
      throw UsageError(
          "{} is from a run with another number of shards; remove that run's files, or write elsewhere",
          entry.path().string());
    }
  }
}

CommonFile::CommonFile(fs::path file, std::span<const Source> sources, Frame frame)
    : path_(std::move(file)), frame_(std::move(frame)) {
  for (const Source& source : sources) places_.emplace(source.file.native(), places_.size());
}

void CommonFile::add(const Source& source, std::string entry) {
  const std::lock_guard lock(mutex_);
  waiting_.emplace(places_.at(source.file.native()), std::move(entry));
  write_those_due();
}

void CommonFile::add_skipped(const Source& source, std::string entry) {
  const std::lock_guard lock(mutex_);
  waiting_.emplace(places_.at(source.file.native()), std::move(entry));
}

void CommonFile::finish() {
  write_those_due();
  if (next_ != places_.size()) throw std::logic_error("an input was neither written nor skipped");
  file_->append(frame_.tail);
  file_->commit();
}

void CommonFile::write_those_due() {
  if (!file_) file_.emplace(path_).append(frame_.head);
  for (; !waiting_.empty() && waiting_.begin()->first == next_; ++next_) {
    const std::string entry = std::move(waiting_.extract(waiting_.begin()).mapped());
    if (entry.empty()) continue;
    if (has_entry_) file_->append(frame_.separator);
    file_->append(entry);
    has_entry_ = true;
  }
}

}  // namespace foveal
