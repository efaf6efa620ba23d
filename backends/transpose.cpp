// Transposition on the host, which also splits pixels into planes and joins planes into pixels.
#include <algorithm>
#include <cstring>

#include "backends/lines.hpp"
#include "backends/simd.hpp"

namespace foveal {
namespace {

// Calls `body(first)` for blocks that cover `length`; the last overlaps the one before it.
template <Index Block, class Body>
HWY_INLINE void for_each_block(Index length, const Body& body) {
  for (Index first = 0; first < length; first += Block) body(std::min(first, length - Block));
}

template <class T>
struct Transposition {
  static constexpr int width = lane_count<T>;
  static constexpr int side = square_side<T>;
  static constexpr int most_interleaved = 4;

  const T* from;
  Index from_pitch;
  T* to;
  Index to_pitch;

  // All are by value, since no store can change a local.
  template <int Columns>
  static void split(const Transposition job, Index rows) {
    for_each_block<width>(rows, [&](Index row) {
      Vector<T> v[most_interleaved];
      const T* pixels = job.from + row * Columns;
      if constexpr (Columns == 2) simd::LoadInterleaved2(Lanes<T>(), pixels, v[0], v[1]);
      if constexpr (Columns == 3) simd::LoadInterleaved3(Lanes<T>(), pixels, v[0], v[1], v[2]);
      if constexpr (Columns == 4) simd::LoadInterleaved4(Lanes<T>(), pixels, v[0], v[1], v[2], v[3]);
      for (int i = 0; i < Columns; ++i) simd::StoreU(v[i], Lanes<T>(), job.to + i * job.to_pitch + row);
    });
  }

  template <int Rows>
  static void join(const Transposition job, Index columns) {
    for_each_block<width>(columns, [&](Index column) {
      const auto v = [&](int i) { return simd::LoadU(Lanes<T>(), job.from + i * job.from_pitch + column); };
      T* pixels = job.to + column * Rows;
      if constexpr (Rows == 2) simd::StoreInterleaved2(v(0), v(1), Lanes<T>(), pixels);
      if constexpr (Rows == 3) simd::StoreInterleaved3(v(0), v(1), v(2), Lanes<T>(), pixels);
      if constexpr (Rows == 4) simd::StoreInterleaved4(v(0), v(1), v(2), v(3), Lanes<T>(), pixels);
    });
  }

  // Blocks of `width` rows. It reads `side` columns, even if there are fewer.
  static void tall_blocks(const Transposition job, Index rows, Index columns) {
    for_each_block<side>(std::max<Index>(columns, side), [&](Index column) {
      for_each_block<width>(rows, [&](Index row) {
        const T* corner = job.from + row * job.from_pitch + column;
        Vector<T> v[side];
#pragma GCC unroll 16
        for (int i = 0; i < side; ++i)
          v[i] = load_square_row<T>(i, [&](int k) { return corner + k * job.from_pitch; });
        transpose_squares<T>(v);
#pragma GCC unroll 16
        for (int i = 0; i < side; ++i) {
          if (i < most_interleaved || i < columns)
            simd::StoreU(v[i], Lanes<T>(), job.to + (column + i) * job.to_pitch + row);
        }
      });
    });
  }

  // Blocks of `width` columns. It writes `side` rows, even if there are fewer, and goes front to back.
  static void wide_blocks(const Transposition job, Index rows, Index columns) {
    const simd::Full128<T> half;
    for_each_block<width>(columns, [&](Index column) {
      for_each_block<side>(std::max<Index>(rows, side), [&](Index row) {
        Vector<T> v[side];
#pragma GCC unroll 16
        for (int i = 0; i < side; ++i)
          v[i] = simd::LoadU(Lanes<T>(), job.from + std::min(row + i, rows - 1) * job.from_pitch + column);
        transpose_squares<T>(v);
        T* next = job.to + column * job.to_pitch + row;
#pragma GCC unroll 32
        for (int i = 0; i < width; ++i, next += job.to_pitch) {
          if constexpr (width == side) {
            simd::StoreU(v[i], half, next);
          } else {
            simd::StoreU(i < side ? simd::LowerHalf(half, v[i % side]) : simd::UpperHalf(half, v[i % side]),
                         half, next);
          }
        }
      });
    });
  }

  static void one_by_one(const Transposition job, Index first_row, Index rows, Index first_column,
                         Index columns) {
    for (Index row = first_row; row < rows; ++row) {
      for (Index column = first_column; column < columns; ++column)
        std::memcpy(job.to + column * job.to_pitch + row, job.from + row * job.from_pitch + column,
                    sizeof(T));
    }
  }

  void operator()(Index rows, Index columns) const {
    const bool splits = from_pitch == columns && rows >= width && columns > 1;
    const bool joins = to_pitch == rows && columns >= width && rows > 1;
    if (splits && columns <= most_interleaved)
      return (columns == 2 ? split<2> : (columns == 3 ? split<3> : split<4>))(*this, rows);
    if (joins && rows <= most_interleaved)
      return (rows == 2 ? join<2> : (rows == 3 ? join<3> : join<4>))(*this, columns);
    if (rows >= width && columns >= side) return tall_blocks(*this, rows, columns);
    if (columns >= width && rows >= side) return wide_blocks(*this, rows, columns);
    // A block reaches past a small pixel into the next few, so the last few are left out.
    constexpr Index left_out = side / (most_interleaved + 1);
    if (splits && rows - left_out >= width) {
      tall_blocks(*this, rows - left_out, columns);
      return one_by_one(*this, rows - left_out, rows, 0, columns);
    }
    const Index done = joins && columns - left_out >= width ? columns - left_out : 0;
    if (done > 0) wide_blocks(*this, rows, done);
    one_by_one(*this, 0, rows, done, columns);
  }
};

}  // namespace

void transpose_bytes(int element_bytes, const void* from, Index from_pitch, void* to, Index to_pitch,
                     Index rows, Index columns) {
  if ((rows == 1 && to_pitch == 1) || (columns == 1 && from_pitch == 1)) {
    std::memcpy(to, from, rows * columns * element_bytes);
    return;
  }
  const auto as = [&]<class T>(T) {
    Transposition<T>{static_cast<const T*>(from), from_pitch, static_cast<T*>(to), to_pitch}(rows, columns);
  };
  switch (element_bytes) {
    case 1: return as(std::uint8_t{});
    case 2: return as(std::uint16_t{});
    case 4: return as(std::uint32_t{});
    default: return as(std::uint64_t{});
  }
}

}  // namespace foveal
