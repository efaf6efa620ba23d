#include "core/atomic_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>
#include <zlib.h>

#include <map>
#include <random>
#include <set>
#include <utility>

#include "core/pipeline/destinations.hpp"

namespace foveal {
namespace {

namespace fs = std::filesystem;

// Random, because process numbers repeat among the nodes that share a folder; and with only a hash of the
// final name, which may be as long as a name can be. Readers pass over hidden files.
std::string temporary_prefix(const fs::path& file) {
  const std::string name = file.filename();
  return fmt::format(".foveal-{:08x}-", crc32_z(0, reinterpret_cast<const Bytef*>(name.data()), name.size()));
}

}  // namespace

std::string random_name() {
  thread_local std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

void cannot_write(const fs::path& file, std::error_code error) {
  throw std::runtime_error(fmt::format("cannot write {}: {}", file.string(), error.message()));
}

int create_file(const fs::path& file, const fs::path& called) {
  const auto create = [&] { return open(file.c_str(), O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, 0666); };
  int descriptor = create();
  if (descriptor < 0 && errno == ENOENT && file.has_parent_path()) {
    std::error_code error;
    fs::create_directories(file.parent_path(), error);
    if (error) cannot_write(called, error);
    descriptor = create();
  }
  if (descriptor < 0) cannot_write(called);
  return descriptor;
}

void write_all(int descriptor, std::string_view bytes, const fs::path& called) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno != EINTR) {
      cannot_write(called);
    }
  }
}

void force_to_disk(const fs::path& entry) {
  // A folder above the results may be unreadable or read-only, and some file systems sync no folders.
  const int descriptor = open(entry.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  const int error = descriptor >= 0 && fsync(descriptor) == 0 ? 0 : errno;
  if (descriptor >= 0) close(descriptor);
  if (error != 0 && error != EACCES && error != EINVAL && error != EROFS)
    cannot_write(entry, {error, std::generic_category()});
}

AtomicFile::AtomicFile(fs::path file) : file_(std::move(file)) {
  if (is_stream(file_)) {
    descriptor_ = open(file_.c_str(), O_WRONLY | O_CLOEXEC | O_APPEND);
    if (descriptor_ < 0) cannot_write(file_);
  } else {
    temporary_ = file_.parent_path() / (temporary_prefix(file_) + random_name() + ".part");
    descriptor_ = create_file(temporary_, file_);
  }
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::keep_in_cache(std::size_t bytes) {
  stays_in_cache_ = true;
  // Not every file system can, and a full disk shows when writing.
  if (!temporary_.empty()) fallocate(descriptor_, FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(bytes));
}

void AtomicFile::commit() {
  // Starts the way to the disk, which then overlaps the next batch's work.
  if (!temporary_.empty() && !stays_in_cache_) sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE);
  // A network file system may report a full disk only here.
  if (close(std::exchange(descriptor_, -1)) != 0) cannot_write(file_);
  if (!temporary_.empty() && std::rename(temporary_.c_str(), file_.c_str()) != 0) cannot_write(file_);
  temporary_.clear();
}

void remove_unfinished(std::span<const fs::path> files) {
  std::map<fs::path, std::set<std::string>> prefixes;
  for (const fs::path& file : files)
    prefixes[fs::absolute(file).parent_path()].insert(temporary_prefix(file));
  for (const auto& [folder, own] : prefixes) {
    std::error_code absent;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) {
      const std::string name = entry.path().filename();
      if (name.ends_with(".part") && own.contains(name.substr(0, own.begin()->size())))
        fs::remove(entry.path());
    }
  }
}

void write_file_atomically(const fs::path& file, std::initializer_list<std::string_view> parts) {
  AtomicFile output(file);
  for (const std::string_view part : parts) output.append(part);
  output.commit();
}

}  // namespace foveal
