#include "core/pipeline/journal_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <array>
#include <charconv>

#include "core/atomic_file.hpp"

namespace foveal {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t length_digits = 12;
constexpr std::size_t prefix_bytes = checksum_digits + length_digits + 2;

std::optional<std::size_t> number_in(std::string_view digits, int base) {
  std::size_t number = 0;
  const char* end = std::to_address(digits.end());
  const auto result = std::from_chars(std::to_address(digits.begin()), end, number, base);
  return result.ec == std::errc() && result.ptr == end ? std::optional(number) : std::nullopt;
}

std::optional<Record> fields_of(std::string_view content) {
  Record fields;
  while (!content.empty()) {
    const std::size_t colon = content.find(':');
    const auto length = number_in(content.substr(0, colon), 10);
    if (colon == std::string_view::npos || !length || *length >= content.size() - colon - 1) return {};
    fields.emplace_back(content.substr(colon + 1, *length));
    content.remove_prefix(colon + *length + 2);
  }
  return fields.empty() ? std::nullopt : std::optional(std::move(fields));
}

[[noreturn]] void cannot_read(const fs::path& file) {
  throw std::runtime_error(
      fmt::format("cannot read {}: {}", file.string(), std::generic_category().message(errno)));
}

}  // namespace

std::uint32_t checksum_of(std::string_view bytes, std::uint32_t so_far) {
  return static_cast<std::uint32_t>(
      crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

std::string encode_record(std::span<const std::string> fields) {
  std::string content;
  for (const std::string& field : fields) content += fmt::format("{}:{} ", field.size(), field);
  content.back() = '\n';
  return fmt::format("{:0{}x} {:0{}} {}", checksum_of(content), checksum_digits, content.size(),
                     length_digits, content);
}

RecordReader::RecordReader(const fs::path& file) : stream_(file, std::ios::binary | std::ios::ate) {
  if (!stream_ && errno != ENOENT) cannot_read(file);
  size_ = stream_.tellg();
  seek(0);
}

void RecordReader::seek(Index position) {
  stream_.clear();
  stream_.seekg(position_ = position);
}

std::optional<Record> RecordReader::next() {
  std::array<char, prefix_bytes> bytes{};
  if (!stream_.read(bytes.data(), bytes.size())) return {};
  const std::string_view prefix(bytes.data(), bytes.size());
  const auto checksum = number_in(prefix.substr(0, checksum_digits), 16);
  const auto length = number_in(prefix.substr(checksum_digits + 1, length_digits), 10);
  if (!length || static_cast<Index>(*length) > size_ - position_) return {};
  std::string content(*length, '\0');
  if (!stream_.read(content.data(), std::ssize(content)) || checksum != checksum_of(content)) return {};
  position_ += static_cast<Index>(prefix_bytes + *length);
  return fields_of(content);
}

RecordWriter::RecordWriter(fs::path file) : file_(std::move(file)), descriptor_(create_file(file_, file_)) {}

RecordWriter::~RecordWriter() { close(descriptor_); }

void RecordWriter::append(std::string_view records) {
  write_all(descriptor_, records, file_);
  if (fdatasync(descriptor_) != 0) cannot_write(file_);
}

std::string stamp_of(const fs::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) return {};
  return fmt::format("{} {}.{:09}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

std::string digest_of(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream && errno == ENOENT) return {};
  std::string block(std::size_t{1} << 16, '\0');
  std::uint32_t checksum = 0;
  Index size = 0;
  while (stream.read(block.data(), std::ssize(block)).gcount() > 0) {
    checksum = checksum_of(std::string_view(block).substr(0, stream.gcount()), checksum);
    size += stream.gcount();
  }
  if (!stream.eof()) cannot_read(file);
  return fmt::format("{}-{:08x}", size, checksum);
}

}  // namespace foveal
