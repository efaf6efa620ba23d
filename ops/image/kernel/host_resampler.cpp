#include "ops/image/kernel/host_resampler.hpp"

#include <cstring>

#include "backends/lines.hpp"
#include "backends/vector_dtypes.hpp"

namespace foveal {
namespace {

// Fixed point takes taps in pairs, an odd one with a partner of weight zero.
template <class Sum>
constexpr int taps_at_once = Blend<Sum>::fixed ? 2 : 1;

// SIMD multiplies 16-bit numbers, so a pair of fine weights is stored as two pairs: their top bits, and their
// last 8.
template <class Sum>
void put_weight(typename Blend<Sum>::Between* weights, int tap, Sum weight, bool fine) {
  if constexpr (Blend<Sum>::fixed) {
    std::int16_t* pair = weights + (tap / 2 * 4 + tap % 2);
    pair[0] = static_cast<std::int16_t>(fine ? weight >> 8 : weight);
    pair[2] = static_cast<std::int16_t>(weight & 0xff);
  } else {
    weights[tap] = weight;
  }
}

// Sums the products of 16-bit pairs into 32 bits. Some processors keep two partial sums.
struct PairSums {
  Vector<std::int32_t> sum = simd::Zero(Lanes<std::int32_t>());
  Vector<std::int32_t> rest = sum;

  HWY_INLINE void add(Vector<std::int16_t> pairs, const std::int16_t* weights) {
    std::int32_t both = 0;
    std::memcpy(&both, weights, sizeof(both));
    const Lanes<std::int32_t> lanes;
    sum = simd::ReorderWidenMulAccumulate(
        lanes, pairs, simd::BitCast(Lanes<std::int16_t>(), simd::Set(lanes, both)), sum, rest);
  }
  HWY_INLINE Vector<std::int32_t> total() const { return simd::RearrangeToOddPlusEven(sum, rest); }
};

// Blend's fixed-point sum and its rounding by Shift bits, on a vector. `tap(k)` loads a tap.
template <bool Fine, int Shift, class Pairs, class Tap>
HWY_INLINE Vector<std::int16_t> sum_taps(const std::int16_t* weights, Pairs pairs, const Tap& tap) {
  const Lanes<std::int16_t> lanes;
  PairSums coarse[2];
  PairSums fine[2];
  for (int k = 0; k < pairs; ++k) {
    const auto a = tap(2 * k);
    const auto b = tap(2 * k + 1);
    const Vector<std::int16_t> halves[2]{simd::InterleaveLower(lanes, a, b),
                                         simd::InterleaveUpper(lanes, a, b)};
    for (int half = 0; half < 2; ++half) {
      coarse[half].add(halves[half], weights + 4 * k);
      if (Fine) fine[half].add(halves[half], weights + 4 * k + 2);
    }
  }
  const auto rounded = [&](int half) {
    const auto sum =
        Fine ? simd::ShiftLeft<8>(coarse[half].total()) + fine[half].total() : coarse[half].total();
    return simd::ShiftRight<Shift>(sum + simd::Set(Lanes<std::int32_t>(), 1 << (Shift - 1)));
  };
  return simd::ReorderDemote2To(lanes, rounded(0), rounded(1));
}

// Calls `body(fine, count)`, with constants where it can. `count` is of pairs in fixed point, and else of
// taps.
template <class Sum, class Body>
HWY_INLINE void with_taps(Blend<Sum> blend, int taps, const Body& body) {
  const int count = divide_up(taps, taps_at_once<Sum>);
  if constexpr (Blend<Sum>::fixed) {
    if (blend.rounds_between)
      return with_small_count<3>(count, [&](auto known) { body(std::true_type(), known); });
  }
  with_small_count<2>(count, [&](auto known) { body(std::false_type(), known); });
}

// A vector's store may alias anything, so a short list stays in registers only as a local copy.
template <int Each, class T, class Count>
HWY_INLINE auto held(const T* list, Count /*count*/) {
  if constexpr (std::is_integral_v<Count>) {
    return list;
  } else {
    std::array<T, std::size_t{Each} * Count::value> copy;
    std::copy_n(list, copy.size(), copy.begin());
    return copy;
  }
}

// Blend's floating-point sum, on a vector.
template <class Real, class Count, class Tap>
HWY_INLINE auto sum_real_taps(const Real* weights, Count count, const Tap& tap) {
  if (count == 1) return tap(0);
  const simd::DFromV<decltype(tap(0))> lanes;
  auto sum = simd::Set(lanes, weights[0]) * tap(0);
  for (int k = 1; k < count; ++k) sum = simd::MulAdd(simd::Set(lanes, weights[k]), tap(k), sum);
  return sum;
}

// Where the four taps of a result lie, in elements.
struct Corners {
  const float* origin;  // position 0 of the upper row
  Index down;
  Index across;
  Index ahead;  // what to prefetch
};

// Growing would blend each source row across several times.
bool suits_corners(const ImageJob& job, int group_lanes) {
  return (group_lanes == 3 || group_lanes == 4) && job.from_lane_stride == 1 &&
         job.x.filter.most_taps() <= 2 && job.y.filter.most_taps() <= 2 &&
         Index{2} * job.y.filter.to() <= Index{3} * job.y.filter.from();
}

// Both passes at once, for a vector of each pixel.
template <class Tag, int Rows>
HWY_NOINLINE void blend_corners(const Corners at, std::span<const Taps> columns, const float* weights,
                                Index pitch, const float* row_weights, float* to, Index lanes) {
  const float down[2]{row_weights[0], row_weights[Rows - 1]};
  for (const Taps taps : columns) {
    const float* corner = at.origin + taps.first * at.across;
    const auto blend = [&](auto count) {
      return sum_real_taps(down, Rows, [&](int row) {
        __builtin_prefetch(corner + row * at.down + at.ahead);
        return sum_real_taps(weights, count, [&](int k) {
          return simd::LoadU(Tag(), corner + row * at.down + k * at.across);
        });
      });
    };
    simd::StoreU(taps.count == 1 ? blend(1) : blend(2), Tag(), to);
    weights += pitch;
    to += lanes;
  }
}

}  // namespace

template <class Sum>
Resampler<Sum>::Weighing::Weighing(HostScratch& scratch, const Filter& filter, Index positions)
    : is_narrow(filter.is_narrow()),
      most_taps(round_up(filter.most_taps(), taps_at_once<Sum>)),
      pitch(Index{most_taps} * taps_at_once<Sum>),
      taps(scratch.take<Taps>(positions)),
      weights(scratch.take<Between>(positions * pitch)) {}

template <class Sum>
void Resampler<Sum>::Weighing::set(const Filter& filter, Blend<Sum> blend, Index entry, int position) {
  const auto put = [&, to = weights + entry * pitch](int tap, Sum weight) {
    put_weight(to, tap, weight, blend.rounds_between);
  };
  if (is_narrow && !blend.rounds_between && !std::is_same_v<Sum, double>) {
    const TwoTaps<Sum> two = filter.two_taps<Sum>(position);
    taps[entry] = {two.positions[0], two.positions[1] - two.positions[0] + 1};
    for (int tap = 0; tap < most_taps; ++tap) put(tap, two.weights[tap]);
    return;
  }
  const Taps own = taps[entry] = filter.taps(position);
  filter.weigh(blend, position, own, put);
  for (int tap = own.count; tap < most_taps && Blend<Sum>::fixed; ++tap) put(tap, 0);
}

template <class Sum>
Resampler<Sum>::Resampler(HostScratch& scratch, const ImageJob& job, Blend<Sum> blend, int lanes,
                          const Pixel* source_fills)
    : job_(job),
      blend_(blend),
      lanes_(lanes),
      source_fills_(source_fills),
      group_lanes_(job.reads_pixels(lanes) ? lanes : 1),
      goes_both_ways_(std::is_same_v<Sum, float> && !blend.rounds_between &&
                      suits_corners(job, group_lanes_)),
      keeps_pixels_(goes_both_ways_ ||
                    (!Blend<Sum>::fixed && group_lanes_ >= lane_count<Sum> && job.from_lane_stride == 1)),
      width_(job.x.frames.content().length()),
      pitch_(round_up(width_, lane_count<Between>)),
      across_(scratch, job.x.filter, pitch_),
      down_(scratch, job.y.filter, job.y.length) {
  constexpr int band = lane_count<Between>;
  constexpr int side = square_side<Between>;
  const Filter& filter = job.x.filter;
  for (int column = 0; column < width_; ++column)
    across_.set(filter, blend, column, job.x.resampled(job.x.frames.content().begin + column));
  std::fill(across_.taps + width_, across_.taps + pitch_, across_.taps[width_ - 1]);
  std::fill(across_.weights + width_ * across_.pitch, across_.weights + pitch_ * across_.pitch, 0);
  positions_ = positions_of(0, width_);
  row_range_ = elements_of(positions_.begin, positions_.end);

  // A chunk's turned source, about 12 KB, stays in the first-level cache.
  const Index chunk = Index{384} * filter.to() / (Index{filter.from()} * group_lanes_);
  chunk_columns_ = static_cast<int>(std::clamp<Index>(chunk / side * side, side, pitch_));
  // Whole squares and taps of weight zero reach past both ends of a chunk.
  const Index slack = 16 + Index{across_.most_taps + 1} * group_lanes_;
  const Index chunk_positions = Index{chunk_columns_} * filter.from() / filter.to() + across_.most_taps + 1;
  turned_ = keeps_pixels_
                ? nullptr
                : scratch.take<Between>((chunk_positions * group_lanes_ + 2 * slack) * band) + slack * band;

  const bool is_short = (row_range_.end - row_range_.begin) * Index{sizeof(Pixel)} < 16;
  if (is_short || job.x.source_frames.pads > 0 || size_of(blend.dtype) != sizeof(Pixel) ||
      blend.dtype == DType::i64) {
    row_range_.end = std::max<Index>(row_range_.end, row_range_.begin + square_side<Pixel>);
    staging_ = scratch.take<Pixel>((row_range_.end - row_range_.begin) * band);
  }
  const int taps_down = job.y.filter.most_taps();
  ring_rows_ = round_up(taps_down - 1, band) + band;
  ring_ = scratch.take<Between>(Index{ring_rows_} * lanes * pitch_);
  slots_ =
      scratch.take<int>(job.y.length + std::min<Index>(Index{job.y.length} * taps_down, job.y.filter.from()));
  needed_ = slots_ + job.y.length;
  tap_rows_ = scratch.take<const Between*>(taps_down + 1);
  result_ = scratch.take<Pixel>(lanes * pitch_);
}

template <class Sum>
typename Resampler<Sum>::Range Resampler<Sum>::elements_of(Index first, Index end) const {
  const Index stride = job_.x.from_stride;
  const Index lowest = (stride > 0 ? first : end - 1) * stride +
                       std::min<Index>(0, (group_lanes_ - 1) * job_.from_lane_stride);
  return {lowest, lowest + (end - first) * group_lanes_};
}

template <class Sum>
Frames::Span Resampler<Sum>::positions_of(int first_column, int end_column) const {
  const Taps a = across_.taps[first_column];
  const Taps b = across_.taps[end_column - 1];
  return {std::min(a.first, b.first), std::max(a.first + a.count, b.first + b.count)};
}

// Points at the first element of `row_range_`: in the source where it can, or else in `staging`, widened and
// padded. It then prefetches the row that is so many `ahead`.
template <class Sum>
const typename Resampler<Sum>::Pixel* Resampler<Sum>::source_row(Index image, int first_lane, int y,
                                                                 int ahead, Pixel* staging) const {
  const Index start = job_.from_offset + image * job_.from_image_stride + first_lane * job_.from_lane_stride +
                      y * job_.y.from_stride;
  if (staging == nullptr) return static_cast<const Pixel*>(job_.from) + (start + row_range_.begin);

  const Frames& frames = job_.x.source_frames;
  const int row_layer = job_.y.source_frames.layer(y);
  const int begin =
      row_layer > 0 ? positions_.end : std::clamp(frames.content().begin, positions_.begin, positions_.end);
  const int end = std::clamp(frames.content().end, begin, positions_.end);
  if (begin < end) {
    const Range range = elements_of(begin, end);
    blend_.template with_pixel_type<true>([&]<class T>(T) {
      const T* from = static_cast<const T*>(job_.from) + (start + range.begin);
      Pixel* to = staging + (range.begin - row_range_.begin);
      prefetch(from + ahead * job_.y.from_stride, (range.end - range.begin) * Index{sizeof(T)});
      if constexpr (std::is_same_v<T, Pixel>) {
        std::copy_n(from, range.end - range.begin, to);
      } else {
        widen_line(from, to, range.end - range.begin);
      }
    });
  }
  for (const Frames::Span border :
       {Frames::Span{positions_.begin, begin}, Frames::Span{end, positions_.end}}) {
    for (int x = border.begin; x < border.end; ++x) {
      const Pixel* fill = source_fills_ + (std::max(row_layer, frames.layer(x)) - 1) * lanes_ + first_lane;
      Pixel* pixel = staging + (x * job_.x.from_stride - row_range_.begin);
      for (int lane = 0; lane < group_lanes_; ++lane) pixel[lane * job_.from_lane_stride] = fill[lane];
    }
  }
  return staging;
}

// turned[(element - range.begin) * band + row] = rows[row][element]
template <class Sum>
void Resampler<Sum>::turn(const Pixel* const* rows, Range range, Between* turned) const {
  constexpr int side = square_side<Between>;
  constexpr Index band = lane_count<Between>;
  const Lanes<Between> lanes;
  const Range row = row_range_;
  for (Index next = range.begin; next < range.end; next += square_side<Pixel>) {
    const Index element = std::min<Index>(next, row.end - square_side<Pixel>);
    Vector<Between> square[side];
#pragma GCC unroll 8
    for (int i = 0; i < side; ++i)
      square[i] = load_square_row<Between>(i, [&](int k) { return rows[k] + (element - row.begin); });
    transpose_squares<Between>(square);
    Between* to = turned + (element - range.begin) * band;
#pragma GCC unroll 8
    for (int i = 0; i < side; ++i) {
      if constexpr (Blend<Sum>::fixed) {
        // Bytes were turned two at a time.
        const auto second = simd::ShiftRight<8>(simd::BitCast(Lanes<std::uint16_t>(), square[i]));
        simd::Store(square[i] & simd::Set(lanes, 0xff), lanes, to + 2 * band * i);
        simd::Store(simd::BitCast(lanes, second), lanes, to + 2 * band * i + band);
      } else {
        simd::Store(square[i], lanes, to + i * band);
      }
    }
  }
}

// Blends columns [begin, end) of one lane and turns them back. `turned` is offset to that lane at position 0.
template <class Sum>
void Resampler<Sum>::blend_across(const Between* turned, int begin, int end, Between* to) const {
  constexpr int side = square_side<Between>;
  const Lanes<Between> lanes;
  const Index tap_pitch = job_.x.from_stride * lane_count<Between>;
  const Index row_pitch = lanes_ * pitch_;
  const Taps* taps = across_.taps;
  const Between* weights = across_.weights;
  const Index weights_pitch = across_.pitch;
  with_taps(blend_, Blend<Sum>::fixed ? across_.most_taps : 0,
            [&]<bool Fine>(std::bool_constant<Fine>, [[maybe_unused]] auto pairs) {
              for (int first = begin; first < end; first += side) {
                Vector<Between> square[side];
#pragma GCC unroll 8
                for (int i = 0; i < side; ++i) {
                  const Between* from = turned + taps[first + i].first * tap_pitch;
                  const auto tap = [&](int k) { return simd::Load(lanes, from + k * tap_pitch); };
                  const Between* own = weights + (first + i) * weights_pitch;
                  if constexpr (Blend<Sum>::fixed) {
                    square[i] = sum_taps<Fine, Blend<Sum>{DType::u8, Fine}.across_shift()>(own, pairs, tap);
                    if (Fine) square[i] = simd::Clamp(square[i], simd::Zero(lanes), simd::Set(lanes, 255));
                  } else {
                    square[i] = sum_real_taps(own, taps[first + i].count, tap);
                  }
                }
                transpose_squares<Between>(square);
#pragma GCC unroll 8
                for (int i = 0; i < side; ++i)
                  store_square_row<Between>(square[i], i, [&](int k) { return to + k * row_pitch + first; });
              }
            });
}

// Blends columns [begin, end) of pixels that fill at least a vector.
template <class Sum>
void Resampler<Sum>::blend_pixels(const Pixel* const* rows, int begin, int end, Between* to) const {
  if constexpr (!Blend<Sum>::fixed) {
    constexpr int width = lane_count<Sum>;
    const Index lanes = lanes_;
    const Index stride = job_.x.from_stride;
    const Index pitch = row_length();
    for (Index column = begin; column < std::min(end, width_); ++column) {
      const Taps taps = across_.taps[column];
      const Sum* weights = across_.weights + column * across_.pitch;
      const Index first = taps.first * stride - row_range_.begin;
      with_small_count<2>(taps.count, [&](auto count) {
        for (Index next = 0; next < lanes; next += width) {
          const Index lane = std::min(next, lanes - width);
          Vector<Sum> sums[width];
          unrolled<width>([&](int i) {
            sums[i] = sum_real_taps(weights, count, [&](int k) {
              return simd::LoadU(Lanes<Sum>(), rows[i] + (first + lane + k * stride));
            });
          });
          unrolled<width>(
              [&](int i) { simd::StoreU(sums[i], Lanes<Sum>(), to + i * pitch + column * lanes + lane); });
        }
      });
    }
  }
}

// Gives a whole row from the two that it blends, and prefetches those that lie so many elements `ahead`.
template <class Sum>
void Resampler<Sum>::blend_both_ways(const Pixel* const* rows, Index ahead, int entry) const {
  if constexpr (std::is_same_v<Sum, float>) {
    const auto blend = [&](auto tag, int begin, int end, int lane) {
      const Corners corners{rows[0] + (lane - row_range_.begin), rows[1] - rows[0], job_.x.from_stride,
                            ahead};
      const auto with =
          down_.taps[entry].count == 1 ? blend_corners<decltype(tag), 1> : blend_corners<decltype(tag), 2>;
      with(corners, {across_.taps + begin, across_.taps + end}, across_.weights + begin * across_.pitch,
           across_.pitch, down_.weights + entry * down_.pitch, result_ + begin * lanes_ + lane, lanes_);
    };
    // A vector reaches past a pixel of three, so columns that take the row's last go a lane at a time.
    const auto takes_last = [&](int column) {
      const Taps own = across_.taps[column];
      return lanes_ == 3 && elements_of(own.first, own.first + own.count).end == row_range_.end;
    };
    int begin = 0;
    int end = width_;
    while (begin < end && takes_last(begin)) ++begin;
    while (begin < end && takes_last(end - 1)) --end;
    for (int lane = 0; lane < 3 && begin > 0; ++lane) blend(simd::CappedTag<float, 1>(), 0, begin, lane);
    blend(simd::Full128<float>(), begin, end, 0);
    for (int lane = 0; lane < 3 && end < width_; ++lane)
      blend(simd::CappedTag<float, 1>(), end, width_, lane);
  }
}

// Blends source rows `rows` across, into a band of the ring. Of the `count` that are left, the next band is
// prefetched.
template <class Sum>
void Resampler<Sum>::do_band(Index image, const int* rows, int count, Between* to) {
  constexpr int band = lane_count<Between>;
  const Index row_length = row_range_.end - row_range_.begin;
  const int columns = round_up(width_, square_side<Between>);
  for (int group = 0; group < lanes_; group += group_lanes_) {
    const Pixel* sources[band]{};
    for (int i = 0; i < band; ++i) {
      sources[i] = i >= count
                       ? sources[0]
                       : source_row(image, group, rows[i], rows[std::min(i + band, count - 1)] - rows[i],
                                    staging_ == nullptr ? nullptr : staging_ + i * row_length);
    }
    for (int begin = 0; begin < columns; begin += chunk_columns_) {
      const int end = std::min(begin + chunk_columns_, columns);
      const Frames::Span positions = positions_of(begin, end);
      const Range range = elements_of(positions.begin, positions.end);
      keeps_pixels_ ? blend_pixels(sources, begin, end, to) : turn(sources, range, turned_);
      for (int lane = 0; lane < group_lanes_; ++lane) {
        for (int i = band + lane; staging_ == nullptr && i < std::min(count, 2 * band); i += group_lanes_) {
          prefetch(sources[0] + (rows[i] - rows[0]) * job_.y.from_stride + (range.begin - row_range_.begin),
                   (range.end - range.begin) * Index{sizeof(Pixel)});
        }
        if (keeps_pixels_) continue;
        blend_across(turned_ + (lane * job_.from_lane_stride - range.begin) * band, begin, end,
                     to + (group + lane) * pitch_);
      }
    }
  }
  if (blend_.rounds_between) round_rows(to, to, band);
}

// Fixed point has rounded already, in its sums.
template <class Sum>
void Resampler<Sum>::round_rows(const Between* from, Between* to, int rows) const {
  if constexpr (!Blend<Sum>::fixed) {
    const Sum low = blend_.across(lowest_of<Sum>);
    const Sum high = blend_.across(highest_of<Sum>);
    for (Index i = 0, length = rows * row_length(); i < length; i += lane_count<Sum>)
      simd::StoreU(rounded_within(simd::LoadU(Lanes<Sum>(), from + i), low, high), Lanes<Sum>(), to + i);
  }
}

// `slot` is the ring's row that holds the first tap.
template <class Sum>
void Resampler<Sum>::blend_down(int entry, int slot) {
  const Lanes<Between> lanes;
  const Index length = row_length();
  const Taps taps = down_.taps[entry];
  for (int tap = 0; tap < round_up(taps.count, taps_at_once<Sum>);
       ++tap, slot = slot + 1 == ring_rows_ ? 0 : slot + 1)
    tap_rows_[tap] = ring_ + slot * length;

  const Between* row_weights = down_.weights + entry * down_.pitch;
  Pixel* __restrict result = result_;
  with_taps(blend_, taps.count, [&]<bool Fine>(std::bool_constant<Fine>, auto count) {
    const auto rows = held<taps_at_once<Sum>>(tap_rows_, count);
    const auto weights = held<taps_at_once<Sum> * taps_at_once<Sum>>(row_weights, count);
    for (Index i = 0; i < length; i += lane_count<Between>) {
      const auto tap = [&](int k) { return simd::Load(lanes, rows[k] + i); };
      if constexpr (Blend<Sum>::fixed) {
        const simd::Rebind<Pixel, Lanes<Between>> pixels;
        const auto sum = sum_taps<Fine, Blend<Sum>{DType::u8, Fine}.down_shift()>(&weights[0], count, tap);
        simd::Store(simd::DemoteTo(pixels, sum), pixels, result + i);
      } else {
        simd::Store(sum_real_taps(&weights[0], count, tap), lanes, result + i);
      }
    }
  });
}

// A strong shrink without antialiasing skips most source rows.
template <class Sum>
void Resampler<Sum>::plan_rows(Frames::Span rows) {
  planned_ = rows;
  int count = 0;
  for (int i = 0; i < rows.length(); ++i) {
    down_.set(job_.y.filter, blend_, i, job_.y.resampled(row_at(i)));
    const Taps taps = down_.taps[i];
    int row = count == 0 ? taps.first : std::max(taps.first, needed_[count - 1] + 1);
    slots_[i] = count - (row - taps.first);
    for (; row < taps.first + taps.count; ++row) needed_[count++] = row;
  }
  needed_count_ = count;
}

template <class Sum>
void Resampler<Sum>::run_both_ways(Index image, FunctionRef<int, const Pixel*> use) {
  const Pixel* held[2]{};  // by the parity of their slots
  const auto rows_ahead = [&](int slot) {
    return needed_[std::min(slot + 2, needed_count_ - 1)] - needed_[slot];
  };
  for (int i = 0, seen = 0; i < planned_.length(); ++i) {
    const int last = slots_[i] + down_.taps[i].count - 1;
    for (; seen <= last; ++seen) {
      Pixel* staging =
          staging_ == nullptr ? nullptr : staging_ + seen % 2 * (row_range_.end - row_range_.begin);
      held[seen % 2] = source_row(image, 0, needed_[seen], rows_ahead(seen), staging);
    }
    const Pixel* const rows[2]{held[slots_[i] % 2], held[last % 2]};
    blend_both_ways(rows, staging_ == nullptr ? rows_ahead(slots_[i]) * job_.y.from_stride : 0, i);
    use(row_at(i), result_);
  }
}

template <class Sum>
void Resampler<Sum>::run(Index image, int begin, int end, FunctionRef<int, const Pixel*> use) {
  constexpr int band = lane_count<Between>;
  if (planned_ != Frames::Span{begin, end}) plan_rows({begin, end});
  if (goes_both_ways_) return run_both_ways(image, use);
  // `lap` counts the rows that entered the ring before its first.
  for (int i = 0, blended = 0, lap = 0; i < end - begin; ++i) {
    for (; blended < slots_[i] + down_.taps[i].count; blended += band)
      do_band(image, needed_ + blended, needed_count_ - blended, ring_ + blended % ring_rows_ * row_length());
    while (slots_[i] - lap >= ring_rows_) lap += ring_rows_;
    blend_down(i, slots_[i] - lap);
    use(row_at(i), result_);
  }
}

template class Resampler<int>;
template class Resampler<float>;
template class Resampler<double>;

}  // namespace foveal
