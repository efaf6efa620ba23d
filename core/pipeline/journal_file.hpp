// The files of a journal. Each run appends records to one of its own, so ranks share no file and need no
// lock. docs/clusters.md defines the format.
#pragma once

#include <filesystem>
#include <fstream>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/portable.hpp"

namespace foveal {

/// CRC-32, which is written in so many hexadecimal digits.
std::uint32_t checksum_of(std::string_view bytes, std::uint32_t so_far = 0);
inline constexpr std::size_t checksum_digits = 8;

/// Fields of any bytes.
using Record = std::vector<std::string>;

std::string encode_record(std::span<const std::string> fields);

class RecordReader {
 public:
  /// A file that has vanished has no records. Throws std::runtime_error if it cannot be read.
  explicit RecordReader(const std::filesystem::path& file);

  /// Nothing at the end, or at a record that is cut short or damaged.
  std::optional<Record> next();

  Index position() const { return position_; }
  void seek(Index position);

 private:
  std::ifstream stream_;
  Index size_ = 0;
  Index position_ = 0;
};

/// A new file. Throws std::runtime_error, naming it and the cause.
class RecordWriter {
 public:
  explicit RecordWriter(std::filesystem::path file);
  RecordWriter(const RecordWriter&) = delete;
  RecordWriter& operator=(const RecordWriter&) = delete;
  ~RecordWriter();

  /// Encoded records, which are on disk when it returns.
  void append(std::string_view records);

 private:
  std::filesystem::path file_;
  int descriptor_;
};

/// Tells one version of a file from another: its size and its time of modification. Empty if there is no
/// file.
std::string stamp_of(const std::filesystem::path& file);

/// The size and a checksum of the file's bytes. Empty if there is no file.
std::string digest_of(const std::filesystem::path& file);

}  // namespace foveal
