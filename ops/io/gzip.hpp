// Reading a file that may be compressed with gzip, and writing one.
#pragma once

#include <initializer_list>
#include <memory>

#include "ops/io/input_file.hpp"

struct z_stream_s;

namespace foveal {

/// A file's content from start to end, decompressed if need be. Every failure is an InputError.
class GzipInput {
 public:
  explicit GzipInput(const Source& source);
  GzipInput(const GzipInput&) = delete;
  GzipInput& operator=(const GzipInput&) = delete;
  ~GzipInput();

  /// No more bytes than this can follow.
  Index most_remaining() const;

  /// Reads exactly `bytes`.
  void read(void* to, Index bytes);
  void skip(Index bytes);

  /// Verifies the checksum of what was read.
  void finish();

 private:
  /// Gives the bytes that it made.
  Index inflate_some(void* to, Index room);

  InputFile file_;
  std::string compressed_;
  std::unique_ptr<z_stream_s> stream_;  // null for a plain file
  bool at_end_of_member_ = false;
};

/// As write_file_atomically, compressed for speed. The header holds no name or time.
void write_gzip_atomically(const std::filesystem::path& file, std::initializer_list<std::string_view> parts);

}  // namespace foveal
