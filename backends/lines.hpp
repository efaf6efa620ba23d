// Vectorised moves and conversions of runs of values on the host.
#pragma once

#include <bit>
#include <cstring>

#include "backends/number.hpp"

namespace foveal {

/// widen, for each of `count` values.
template <class T, class Real>
void widen_line(const T* __restrict from, Real* __restrict to, Index count) {
  for (Index i = 0; i < count; ++i) to[i] = widen<Real>(from[i]);
}
template <class T>
  requires(sizeof(T) <= 2)
void widen_line(const T* from, float* to, Index count);

/// The values as Real: where they lie if they are that already, and else widened into `room`.
template <class T, class Real>
const Real* widened(const T* from, [[maybe_unused]] Real* room, [[maybe_unused]] Index count) {
  if constexpr (std::is_same_v<T, Real>) {
    return from;
  } else {
    widen_line(from, room, count);
    return room;
  }
}

/// narrow, for each of `count` values.
template <class Real, class T>
void narrow_line(const Real* __restrict from, T* __restrict to, Index count) {
  for (Index i = 0; i < count; ++i) to[i] = narrow<T>(from[i]);
}
template <class T>
  requires(sizeof(T) <= 2)
void narrow_line(const float* from, T* to, Index count);

/// to[column * to_pitch + row] = from[row * from_pitch + column], for elements of 1, 2, 4 or 8 bytes. Pitches
/// may be negative. It is quick for few columns too if `from` is dense, and for few rows if `to` is.
void transpose_bytes(int element_bytes, const void* from, Index from_pitch, void* to, Index to_pitch,
                     Index rows, Index columns);

template <class T>
void transpose(const T* from, Index from_pitch, T* to, Index to_pitch, Index rows, Index columns) {
  transpose_bytes(sizeof(T), from, from_pitch, to, to_pitch, rows, columns);
}

/// Starts to load these bytes into the cache. Any address is safe.
inline void prefetch(const void* start, Index bytes) {
  for (Index i = 0; i < bytes; i += 64) __builtin_prefetch(static_cast<const char*>(start) + i);
}

/// Writes an output front to back, a piece at a time. Past the cache it gathers whole cache lines and streams
/// them to memory; otherwise the pieces are written where they belong.
class LineWriter {
 public:
  /// The largest piece, in bytes.
  static constexpr Index most_bytes = 2048;
  static constexpr Index line_bytes = 64;

  /// A store that straddles two pages waits for the streamed ones before it, which can halve the speed.
  static constexpr Index page_bytes = 4096;

  LineWriter(void* to, bool past_cache) : past_cache_(past_cache) {
    const Index to_next_page = page_bytes - misalignment(room_, page_bytes);
    staged_ = room_ + (to_next_page < staged_bytes ? to_next_page : 0);
    start(to);
  }
  LineWriter(const LineWriter&) = delete;
  LineWriter& operator=(const LineWriter&) = delete;
  ~LineWriter();

  /// Where to put the next piece.
  template <class T>
  T* piece() {
    return reinterpret_cast<T*>(past_cache_ ? staged_ + end_ : to_);
  }

  /// Takes the first `bytes` of the piece as written.
  void advance(Index bytes) {
    to_ += bytes;
    if (!past_cache_) return;
    end_ += bytes;
    if (end_ >= least_drained) drain();
  }

  /// Copies any number of bytes to the output.
  void append(const void* from, Index bytes);

  /// Past the cache, writes at least a line of values without gathering them first, but for the lines at both
  /// ends. `put(first, end, to, streams)` stores whole lines' worth of them; if `streams` is true, `to` is
  /// aligned to a line.
  template <class Put>
  void generate(Index count, int value_bytes, const Put& put) {
    const int shift = std::countr_zero(static_cast<unsigned>(value_bytes));
    const Index line = line_bytes >> shift;
    const Index head = (-end_ & (line_bytes - 1)) >> shift;
    if (head > 0) {
      put(0, line, piece<std::byte>(), false);
      advance(head << shift);
    }
    if (end_ > 0) drain();
    const Index done = head + ((count - head) & -line);
    put(head, done, to_, true);
    to_ += (done - head) << shift;
    if (done == count) return;
    put(count - line, count, staged_ + line_bytes, false);
    std::memmove(staged_, staged_ + 2 * line_bytes - ((count - done) << shift), line_bytes);
    advance((count - done) << shift);
  }

  /// Goes on at another place.
  void seek(void* to) {
    if (to == to_) return;
    flush();
    start(to);
  }

 private:
  static constexpr Index least_drained = 256;
  static constexpr Index staged_bytes = least_drained + most_bytes + line_bytes;

  void start(void* to) {
    to_ = static_cast<std::byte*>(to);
    begin_ = end_ = misalignment(to, line_bytes);
  }
  void drain();
  void flush();

  alignas(line_bytes) std::byte room_[2 * staged_bytes];
  // staged_[begin_, end_) awaits writing and ends at to_. It lies within one page, and is aligned to cache
  // lines as its destination is.
  std::byte* staged_;
  std::byte* to_ = nullptr;
  Index begin_ = 0;
  Index end_ = 0;
  bool past_cache_;
};

}  // namespace foveal
