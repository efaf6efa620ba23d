// Writes files so that none ever stands half-written under its final name.
#pragma once

#include <cerrno>
#include <filesystem>
#include <initializer_list>
#include <span>
#include <string_view>
#include <system_error>

namespace foveal {

/// Throws std::runtime_error, naming the file and the cause, as all below do when they fail.
[[noreturn]] void cannot_write(const std::filesystem::path& file,
                               std::error_code error = {errno, std::generic_category()});

/// Makes a new file and the folders above it, and gives its descriptor. A message names `called`.
int create_file(const std::filesystem::path& file, const std::filesystem::path& called);
void write_all(int descriptor, std::string_view bytes, const std::filesystem::path& called);

/// Waits until a file's data, or a folder's names, would outlast a power cut.
void force_to_disk(const std::filesystem::path& entry);

/// 16 hexadecimal digits.
std::string random_name();

/// A file that grows under a hidden name beside `file`, and gets its own on `commit`. The folders above it
/// are made. A pipe or a device, such as /dev/stdout, is written to and not replaced.
/// After a failure, what stood at `file` is as it was.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path file);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  /// Removes what was not committed.
  ~AtomicFile();

  void append(std::string_view bytes) { write_all(descriptor_, bytes, file_); }
  void commit();

  /// For a file that nobody will force to the disk: it takes the room for `bytes` at once, which makes
  /// writing them quicker, and `commit` leaves it to the system when they go there.
  void keep_in_cache(std::size_t bytes);

  const std::filesystem::path& temporary() const { return temporary_; }

 private:
  std::filesystem::path file_;
  std::filesystem::path temporary_;  // empty for a stream, and once committed
  int descriptor_ = -1;
  bool stays_in_cache_ = false;
};

/// Removes what killed processes left of these files.
void remove_unfinished(std::span<const std::filesystem::path> files);

/// An AtomicFile of `parts`, one after another.
void write_file_atomically(const std::filesystem::path& file, std::initializer_list<std::string_view> parts);

}  // namespace foveal
