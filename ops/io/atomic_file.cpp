#include "ops/io/atomic_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

namespace foveal {
namespace {

namespace fs = std::filesystem;

std::error_code last_error() { return {errno, std::generic_category()}; }

std::error_code write_all(int descriptor, std::initializer_list<std::string_view> parts) {
  for (std::string_view part : parts) {
    while (!part.empty()) {
      const ssize_t written = write(descriptor, part.data(), part.size());
      if (written >= 0) {
        part.remove_prefix(written);
      } else if (errno != EINTR) {
        return last_error();
      }
    }
  }
  return {};
}

std::error_code open_and_write(const fs::path& file, int flags,
                               std::initializer_list<std::string_view> parts) {
  const int descriptor = open(file.c_str(), O_WRONLY | O_CLOEXEC | flags, 0666);
  if (descriptor < 0) return last_error();
  const std::error_code error = write_all(descriptor, parts);
  // A network file system may report a full disk only here.
  if (close(descriptor) != 0 && !error) return last_error();
  return error;
}

// Random, because process numbers repeat among the nodes that share a folder; and without the final name,
// which may be as long as a name can be. Readers pass over hidden files.
std::string temporary_name() {
  thread_local std::random_device random;
  return fmt::format(".foveal-{:08x}{:08x}.part", random(), random());
}

// /dev/stdout is a link, and leads to a regular file when the shell redirects it.
bool is_stream(const fs::path& file) {
  std::error_code absent;
  const fs::file_status entry = fs::symlink_status(file, absent);
  if (!fs::is_symlink(entry)) return fs::is_other(entry);
  return fs::is_other(file, absent) || file.parent_path() == "/dev" || file.parent_path() == "/dev/fd";
}

std::error_code replace(const fs::path& file, std::initializer_list<std::string_view> parts) {
  const fs::path temporary = file.parent_path() / temporary_name();
  std::error_code error = open_and_write(temporary, O_CREAT | O_EXCL, parts);
  if (error == std::errc::no_such_file_or_directory && file.has_parent_path()) {
    fs::create_directories(file.parent_path(), error);
    if (!error) error = open_and_write(temporary, O_CREAT | O_EXCL, parts);
  }
  if (!error) fs::rename(temporary, file, error);
  if (error) unlink(temporary.c_str());
  return error;
}

}  // namespace

void write_file_atomically(const fs::path& file, std::initializer_list<std::string_view> parts) {
  const std::error_code error =
      is_stream(file) ? open_and_write(file, O_APPEND, parts) : replace(file, parts);
  if (error) throw std::runtime_error(fmt::format("cannot write {}: {}", file.string(), error.message()));
}

}  // namespace foveal
