// Deflate streams, through ISA-L, which inflates twice and deflates four times as fast as zlib.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "backends/portable.hpp"

namespace foveal {

enum class Wrapper : std::uint8_t { zlib, gzip };

/// Every failure is an InputError.
class Inflater {
 public:
  using Input = std::span<const std::uint8_t>;

  /// `more` gives the next part of the stream, which must last until it is called again; nothing at the end.
  Inflater(Wrapper wrapper, std::function<Input()> more);

  /// Of a whole zlib stream.
  explicit Inflater(Input stream);
  ~Inflater();

  /// Reads exactly `bytes`. A gzip stream may have many members.
  void read(void* to, Index bytes);

  /// Goes on to the checksum of what was read, past at most `spare` further bytes, and verifies it.
  void finish(Index spare);

  /// No more compressed bytes than this have been taken from `more` without being read.
  Index most_held() const;

 private:
  struct State;

  /// Gives the bytes that it made.
  Index read_some(void* to, Index room);

  Wrapper wrapper_;
  std::function<Input()> more_;
  Input waiting_;
  std::unique_ptr<State> state_;
};

/// Compresses for speed. A gzip header holds no name or time.
class Deflater {
 public:
  Deflater(Wrapper wrapper, std::function<void(std::string_view)> write);
  ~Deflater();

  void add(std::string_view bytes, bool is_last);

 private:
  struct State;

  std::function<void(std::string_view)> write_;
  std::unique_ptr<State> state_;
};

}  // namespace foveal
