// Writes files so that none ever stands half-written under its final name.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <string_view>

namespace foveal {

/// A file that grows under a hidden name beside `file`, and gets its own on `commit`. The folders above it
/// are made. A pipe or a device, such as /dev/stdout, is written to and not replaced.
///
/// Throws std::runtime_error, naming the file and the cause; what stood at `file` then stays as it was. The
/// data is not forced to disk, so this guards against a killed process and a full disk, not a power cut.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path file);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  /// Removes what was not committed.
  ~AtomicFile();

  void append(std::string_view bytes);
  void commit();

 private:
  [[noreturn]] void fail(std::error_code error) const;

  std::filesystem::path file_;
  std::filesystem::path temporary_;  // empty for a stream, and once committed
  int descriptor_ = -1;
};

/// An AtomicFile of `parts`, one after another.
void write_file_atomically(const std::filesystem::path& file, std::initializer_list<std::string_view> parts);

}  // namespace foveal
