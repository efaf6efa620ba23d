// Vectorised moves and conversions of runs of values on the host.
#pragma once

#include <cstring>

#include "backends/number.hpp"

namespace foveal {

/// widen, for each of `count` values.
template <class T, class Real>
void widen_line(const T* __restrict from, Real* __restrict to, Index count) {
  for (Index i = 0; i < count; ++i) to[i] = widen<Real>(from[i]);
}
void widen_line(const Half* from, float* to, Index count);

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
void narrow_line(const float* from, Half* to, Index count);

/// to[column * to_pitch + row] = from[row * from_pitch + column], for elements of 1, 2, 4 or 8 bytes.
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

  LineWriter(void* to, bool past_cache) : past_cache_(past_cache) { start(to); }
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

  /// Whether `generate` takes so many bytes.
  bool can_generate(Index bytes) const { return past_cache_ && bytes >= line_bytes; }

  /// Writes `count` values without gathering them first, but for the lines at both ends. `put(i, to,
  /// streams)` stores one line's worth of them from the i-th on; if `streams` is true, `to` is aligned to a
  /// line.
  template <class T, class Put>
  void generate(Index count, const Put& put) {
    constexpr Index line = line_bytes / sizeof(T);
    Index done = (-end_ & (line_bytes - 1)) / Index{sizeof(T)};
    if (done > 0) {
      put(0, piece<T>(), std::false_type());
      advance(done * Index{sizeof(T)});
    }
    if (end_ > 0) drain();
    T* to = reinterpret_cast<T*>(to_);
    for (; done + line <= count; done += line, to += line) put(done, to, std::true_type());
    to_ = reinterpret_cast<std::byte*>(to);
    if (done == count) return;
    T last[2 * line]{};
    put(count - line, last, std::false_type());
    std::memcpy(staged_, last + line - (count - done), line_bytes);
    advance((count - done) * Index{sizeof(T)});
  }

  /// Goes on at another place.
  void seek(void* to) {
    if (to == to_) return;
    flush();
    start(to);
  }

 private:
  static constexpr Index least_drained = 256;

  void start(void* to) {
    to_ = static_cast<std::byte*>(to);
    begin_ = end_ = misalignment(to, line_bytes);
  }
  void drain();
  void flush();

  // staged_[begin_, end_) awaits writing and ends at to_. It is aligned to cache lines as its destination is.
  alignas(line_bytes) std::byte staged_[least_drained + most_bytes + line_bytes];
  std::byte* to_ = nullptr;
  Index begin_ = 0;
  Index end_ = 0;
  bool past_cache_;
};

}  // namespace foveal
