#include "ops/io/gzip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "core/atomic_file.hpp"
#include "core/error.hpp"

namespace foveal {
namespace {

constexpr int gzip_window = 16 + MAX_WBITS;
constexpr Index piece_bytes = Index{256} << 10;
constexpr Index most_call_bytes = Index{1} << 30;  // zlib counts in 32 bits

}  // namespace

GzipInput::GzipInput(const Source& source) : file_(source) {
  if (InputFile(source).read_up_to(2) != "\x1F\x8B") return;
  stream_ = std::make_unique<z_stream>();
  if (inflateInit2(stream_.get(), gzip_window) != Z_OK) throw std::bad_alloc();
}

GzipInput::~GzipInput() {
  if (stream_) inflateEnd(stream_.get());
}

Index GzipInput::most_remaining() const {
  constexpr Index best_ratio = 1032;  // of deflate
  constexpr Index held_bytes = 16;    // that zlib has taken in, but not yet decoded
  return stream_ ? (file_.remaining() + stream_->avail_in + held_bytes) * best_ratio : file_.remaining();
}

Index GzipInput::inflate_some(void* to, Index room) {
  z_stream& stream = *stream_;
  if (at_end_of_member_) inflateReset(&stream);  // bgzip, for one, writes many members
  if (stream.avail_in == 0) {
    compressed_ = file_.read_up_to(piece_bytes);
    stream.next_in = reinterpret_cast<const Bytef*>(compressed_.data());
    stream.avail_in = compressed_.size();
  }
  stream.next_out = static_cast<Bytef*>(to);
  stream.avail_out = std::min(room, most_call_bytes);
  const int status = inflate(&stream, Z_NO_FLUSH);
  at_end_of_member_ = status == Z_STREAM_END;
  if (status == Z_BUF_ERROR) throw InputError("the file is cut short");
  if (status != Z_OK && !at_end_of_member_)
    throw InputError("the compressed data is damaged: {}",
                     stream.msg != nullptr ? stream.msg : zError(status));
  return stream.next_out - static_cast<Bytef*>(to);
}

void GzipInput::read(void* to, Index bytes) {
  if (bytes > most_remaining()) throw InputError("the file is cut short");
  if (!stream_) return file_.read(to, bytes);
  for (Index done = 0; done < bytes;) done += inflate_some(static_cast<char*>(to) + done, bytes - done);
}

void GzipInput::skip(Index bytes) {
  std::string ignored(std::min(bytes, piece_bytes), '\0');
  for (; bytes > 0; bytes -= piece_bytes) read(ignored.data(), std::min(bytes, piece_bytes));
}

void GzipInput::finish() {
  std::array<char, 4096> ignored{};
  while (stream_ && !at_end_of_member_) inflate_some(ignored.data(), ignored.size());
}

void write_gzip_atomically(const std::filesystem::path& file, std::initializer_list<std::string_view> parts) {
  constexpr int memory_level = 8;  // zlib's default
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, gzip_window, memory_level, Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&deflateEnd)> owner(&stream, deflateEnd);
  AtomicFile output(file);
  std::string piece(piece_bytes, '\0');
  const auto compress = [&](std::string_view bytes, int flush) {
    stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream.avail_in = bytes.size();
    do {
      stream.next_out = reinterpret_cast<Bytef*>(piece.data());
      stream.avail_out = piece.size();
      deflate(&stream, flush);
      output.append({piece.data(), piece.size() - stream.avail_out});
    } while (stream.avail_out == 0);
  };
  for (const std::string_view part : parts) {
    for (std::size_t done = 0; done < part.size(); done += most_call_bytes)
      compress(part.substr(done, most_call_bytes), Z_NO_FLUSH);
  }
  compress({}, Z_FINISH);
  output.commit();
}

}  // namespace foveal
