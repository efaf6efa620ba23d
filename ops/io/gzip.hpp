// Reading a file that may be compressed with gzip, and writing one.
#pragma once

#include <initializer_list>
#include <optional>
#include <vector>

#include "ops/io/deflate.hpp"
#include "ops/io/input_file.hpp"

namespace foveal {

/// A file's content from start to end, decompressed if need be. Every failure is an InputError.
class GzipInput {
 public:
  explicit GzipInput(const Source& source);
  GzipInput(const GzipInput&) = delete;
  GzipInput& operator=(const GzipInput&) = delete;

  /// No more bytes than this can follow.
  Index most_remaining() const;

  /// As InputFile::read.
  void read(void* to, Index bytes, const Context* team = nullptr);
  void skip(Index bytes);

  /// Verifies the checksum of what was read.
  void finish();

 private:
  InputFile file_;
  std::vector<std::uint8_t> compressed_;
  std::optional<Inflater> inflater_;  // none for a plain file
};

/// As write_file_atomically, for one part or more.
void write_gzip_atomically(const std::filesystem::path& file, std::initializer_list<std::string_view> parts);

}  // namespace foveal
