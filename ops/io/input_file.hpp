// A regular file or a member of an archive.
#pragma once

#include <array>
#include <filesystem>
#include <string>

#include "core/batch.hpp"

namespace foveal {

/// Comes before an archive's members are listed. Their places hold only for the archive as it is now, so
/// InputFile refuses them once it has changed.
void remember_archive(const std::filesystem::path& archive);

/// Every failure is an InputError.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& file);
  explicit InputFile(const Source& source);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  Index size() const { return size_; }

  /// Goes to a position from 0 to `size`.
  void seek(Index position) { position_ = position; }

  /// The bytes not yet read.
  Index remaining() const { return size_ - position_; }

  /// Reads exactly `bytes`; a great many on the threads of `team`, if those are idle.
  void read(void* to, Index bytes, const Context* team = nullptr);

  /// Reads `bytes`, or as many as remain.
  std::string read_up_to(Index bytes);

 private:
  void read_at(Index position, char* to, Index bytes) const;

  int descriptor_;
  Index start_ = 0;  // of a member within its archive
  Index size_ = 0;
  Index position_ = 0;

  // Headers and tags are read a few bytes at a time.
  std::array<char, 4096> window_{};
  Index window_start_ = 0;
  Index window_end_ = 0;
};

}  // namespace foveal
