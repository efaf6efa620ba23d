#include "ops/io/atomic_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "core/pipeline/destinations.hpp"

namespace foveal {
namespace {

namespace fs = std::filesystem;

std::error_code last_error() { return {errno, std::generic_category()}; }

int open_to_write(const fs::path& file, int flags) {
  return open(file.c_str(), O_WRONLY | O_CLOEXEC | flags, 0666);
}

// Random, because process numbers repeat among the nodes that share a folder; and without the final name,
// which may be as long as a name can be. Readers pass over hidden files.
std::string temporary_name() {
  thread_local std::random_device random;
  return fmt::format(".foveal-{:08x}{:08x}.part", random(), random());
}

}  // namespace

AtomicFile::AtomicFile(fs::path file) : file_(std::move(file)) {
  if (is_stream(file_)) {
    descriptor_ = open_to_write(file_, O_APPEND);
  } else {
    temporary_ = file_.parent_path() / temporary_name();
    descriptor_ = open_to_write(temporary_, O_CREAT | O_EXCL);
    if (descriptor_ < 0 && errno == ENOENT && file_.has_parent_path()) {
      std::error_code error;
      fs::create_directories(file_.parent_path(), error);
      if (error) fail(error);
      descriptor_ = open_to_write(temporary_, O_CREAT | O_EXCL);
    }
  }
  if (descriptor_ < 0) fail(last_error());
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno != EINTR) {
      fail(last_error());
    }
  }
}

void AtomicFile::commit() {
  // A network file system may report a full disk only here.
  if (close(std::exchange(descriptor_, -1)) != 0) fail(last_error());
  std::error_code error;
  if (!temporary_.empty()) fs::rename(temporary_, file_, error);
  if (error) fail(error);
  temporary_.clear();
}

void AtomicFile::fail(std::error_code error) const {
  throw std::runtime_error(fmt::format("cannot write {}: {}", file_.string(), error.message()));
}

void write_file_atomically(const fs::path& file, std::initializer_list<std::string_view> parts) {
  AtomicFile output(file);
  for (const std::string_view part : parts) output.append(part);
  output.commit();
}

}  // namespace foveal
