#include "ops/io/deflate.hpp"

#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/error.hpp"

namespace foveal {
namespace {

constexpr std::size_t most_call_bytes = std::size_t{1} << 30;  // the library counts in 32 bits

[[noreturn]] void refuse(const char* cause) { throw InputError("the compressed data is damaged: {}", cause); }

void check(int status) {
  if (status == ISAL_INCORRECT_CHECKSUM) refuse("it fails its checksum");
  if (status == ISAL_INVALID_WRAPPER || status == ISAL_UNSUPPORTED_METHOD || status == ISAL_NEED_DICT)
    refuse("its header is wrong");
  if (status < 0) refuse("it has an invalid code");
}

}  // namespace

struct Inflater::State {
  inflate_state stream;
  isal_gzip_header header;
};

Inflater::Inflater(Wrapper wrapper, std::function<Input()> more)
    : wrapper_(wrapper), more_(std::move(more)), state_(std::make_unique_for_overwrite<State>()) {
  isal_inflate_init(&state_->stream);
  state_->stream.crc_flag = wrapper == Wrapper::gzip ? ISAL_GZIP : ISAL_ZLIB;
  state_->header = {};
}

Inflater::Inflater(Input stream) : Inflater(Wrapper::zlib, [] { return Input(); }) { waiting_ = stream; }

Inflater::~Inflater() = default;

Index Inflater::most_held() const {
  constexpr Index within_the_library = 512;
  return std::ssize(waiting_) + state_->stream.avail_in + within_the_library;
}

Index Inflater::read_some(void* to, Index room) {
  inflate_state& stream = state_->stream;
  if (stream.avail_in == 0) {
    if (waiting_.empty()) waiting_ = more_();
    stream.next_in = const_cast<std::uint8_t*>(waiting_.data());
    stream.avail_in = std::min(waiting_.size(), most_call_bytes);
    waiting_ = waiting_.subspan(stream.avail_in);
  }
  const std::uint32_t offered = stream.avail_in;
  stream.next_out = static_cast<std::uint8_t*>(to);
  stream.avail_out = std::min<std::size_t>(room, most_call_bytes);
  // Left to itself, version 2.30 forgets a header that two parts of the input share.
  const bool is_in_header = wrapper_ == Wrapper::gzip && stream.wrapper_flag == 0;
  check(is_in_header ? isal_read_gzip_header(&stream, &state_->header) : isal_inflate(&stream));
  const Index made = stream.next_out - static_cast<std::uint8_t*>(to);
  if (made == 0 && stream.avail_in == offered && stream.block_state != ISAL_BLOCK_FINISH)
    throw InputError("the file is cut short");
  return made;
}

void Inflater::read(void* to, Index bytes) {
  for (Index done = 0; done < bytes; done += read_some(static_cast<char*>(to) + done, bytes - done)) {
    if (state_->stream.block_state != ISAL_BLOCK_FINISH) continue;
    if (wrapper_ != Wrapper::gzip) refuse("it ends too soon");
    isal_inflate_reset(&state_->stream);  // bgzip, for one, writes many members
  }
}

void Inflater::finish(Index spare) {
  std::array<char, 1024> ignored{};
  while (state_->stream.block_state != ISAL_BLOCK_FINISH) {
    spare -= read_some(ignored.data(), ignored.size());
    if (spare < 0) refuse("it goes on too long");
  }
}

struct Deflater::State {
  isal_zstream stream;
  std::array<std::uint8_t, ISAL_DEF_LVL2_DEFAULT> matches;
  std::array<std::uint8_t, std::size_t{256} << 10> output;
};

Deflater::Deflater(Wrapper wrapper, std::function<void(std::string_view)> write)
    : write_(std::move(write)), state_(std::make_unique_for_overwrite<State>()) {
  isal_zstream& stream = state_->stream;
  isal_deflate_init(&stream);
  stream.level = 2;
  stream.level_buf = state_->matches.data();
  stream.level_buf_size = state_->matches.size();
  stream.gzip_flag = wrapper == Wrapper::gzip ? IGZIP_GZIP : IGZIP_ZLIB;
  stream.next_out = state_->output.data();
  stream.avail_out = state_->output.size();
}

Deflater::~Deflater() = default;

void Deflater::add(std::string_view bytes, bool is_last) {
  isal_zstream& stream = state_->stream;
  auto& output = state_->output;
  const auto has_ended = [&] { return stream.internal_state.state == ZSTATE_END; };
  while (is_last ? !has_ended() : !bytes.empty()) {
    stream.next_in = reinterpret_cast<std::uint8_t*>(const_cast<char*>(bytes.data()));
    // At a stream's start, the main loop of version 2.30 hashes an address in place of data, which would make
    // the output vary. A few bytes that are flushed by themselves never reach that loop.
    const bool is_start = stream.internal_state.has_hist == IGZIP_NO_HIST;
    const std::size_t offered = stream.avail_in = std::min(bytes.size(), is_start ? 8 : most_call_bytes);
    stream.flush = is_start ? SYNC_FLUSH : NO_FLUSH;
    stream.end_of_stream = is_last && offered == bytes.size() ? 1 : 0;
    if (const int status = isal_deflate(&stream); status != COMP_OK)
      throw std::runtime_error(fmt::format("cannot compress: ISA-L gives the error {}", status));
    bytes.remove_prefix(offered - stream.avail_in);
    if (stream.avail_out > 0 && !has_ended()) continue;
    write_({reinterpret_cast<const char*>(output.data()), output.size() - stream.avail_out});
    stream.next_out = output.data();
    stream.avail_out = output.size();
  }
}

}  // namespace foveal
