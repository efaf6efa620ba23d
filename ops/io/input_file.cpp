#include "ops/io/input_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <system_error>
#include <unordered_map>

#include "core/error.hpp"
#include "ops/io/lone_file.hpp"

namespace foveal {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

struct Archives {
  std::mutex mutex;
  std::unordered_map<std::string, std::string> versions;
};

Archives& archives() {
  static Archives known;
  return known;
}

std::string version_of(const struct stat& status) {
  return fmt::format("{} {} {}.{}", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec);
}

bool has_changed(const std::filesystem::path& archive, int descriptor) {
  struct stat status{};
  fstat(descriptor, &status);
  const std::lock_guard lock(archives().mutex);
  const auto known = archives().versions.find(archive.native());
  return known != archives().versions.end() && known->second != version_of(status);
}

}  // namespace

void remember_archive(const std::filesystem::path& archive) {
  struct stat status{};
  if (stat(archive.c_str(), &status) != 0) throw InputError("cannot be opened: {}", last_error());
  const std::lock_guard lock(archives().mutex);
  archives().versions[archive.native()] = version_of(status);
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
InputFile::InputFile(const std::filesystem::path& file)
    : descriptor_(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) throw InputError("cannot be opened: {}", last_error());
  struct stat status{};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    throw InputError("is {}, not a file", S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
  }
  size_ = status.st_size;
}

InputFile::InputFile(const Source& source) : InputFile(source.file) {
  if (!source.member) return;
  if (has_changed(source.file, descriptor_))
    throw InputError("its archive has changed since the job began; run it again");
  if (source.member->bytes < 0)
    throw InputError("is a link or a sparse file within its archive; pack the file itself");
  start_ = source.member->offset;
  size_ = source.member->bytes;
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::read_at(Index position, char* to, Index bytes) const {
  for (Index done = 0; done < bytes;) {
    const ssize_t count = pread(descriptor_, to + done, bytes - done, start_ + position + done);
    if (count == 0) throw InputError("the file is cut short");
    if (count > 0) {
      done += count;
    } else if (errno != EINTR) {
      throw InputError("cannot be read: {}", last_error());
    }
  }
}

void InputFile::read(void* to, Index bytes, const Context* team) {
  if (bytes > remaining()) throw InputError("the file is cut short");
  if (bytes == 0) return;
  const auto read_part = [&](Index begin, Index end) {
    read_at(position_ + begin, static_cast<char*>(to) + begin, end - begin);
  };
  if (bytes > std::ssize(window_)) {
    team == nullptr ? read_part(0, bytes) : for_each_part(*team, bytes, bytes, read_part);
  } else {
    if (position_ < window_start_ || position_ + bytes > window_end_) {
      const Index count = std::min(std::ssize(window_), remaining());
      window_start_ = window_end_ = position_;
      read_at(position_, window_.data(), count);
      window_end_ += count;
    }
    std::copy_n(&window_[position_ - window_start_], bytes, static_cast<char*>(to));
  }
  position_ += bytes;
}

std::string InputFile::read_up_to(Index bytes) {
  std::string text(std::min(bytes, remaining()), '\0');
  read(text.data(), std::ssize(text));
  return text;
}

}  // namespace foveal
