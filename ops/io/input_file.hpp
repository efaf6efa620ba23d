// A regular file or a member of an archive, read from start to end.
#pragma once

#include <filesystem>
#include <string>

#include "core/batch.hpp"

namespace foveal {

/// Every failure is an InputError.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& file);
  explicit InputFile(const Source& source);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  /// The bytes not yet read.
  Index remaining() const { return remaining_; }

  /// Reads exactly `bytes`.
  void read(void* to, Index bytes);

  /// Reads `bytes`, or as many as remain.
  std::string read_up_to(Index bytes);

 private:
  int descriptor_;
  Index remaining_ = 0;
};

}  // namespace foveal
