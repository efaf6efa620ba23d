// A regular file, read from start to end.
#pragma once

#include <filesystem>
#include <string>

#include "backends/portable.hpp"

namespace foveal {

/// Every failure is an InputError.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& file);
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
