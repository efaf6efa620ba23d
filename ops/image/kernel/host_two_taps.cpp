#include "ops/image/kernel/host_two_taps.hpp"

#include "backends/simd.hpp"

namespace foveal {
namespace {

constexpr Blend<int> arithmetic{DType::u8, false, false};
constexpr int window_bytes = 16;
constexpr int block_columns = 4;  // whose taps, as pairs of 16-bit numbers, fill 16 bytes
constexpr int vector_columns = lane_count<std::int32_t>;
constexpr int vector_blocks = vector_columns / block_columns;
constexpr std::uint8_t picks_zero = 0x80;

// The bytes from the lowest that a row's taps read to the highest.
Index row_span(const ImageJob& job, int group_lanes) {
  const Axis& x = job.x;
  const Taps a = x.filter.taps(x.resampled(x.frames.content().begin));
  const Taps b = x.filter.taps(x.resampled(x.frames.content().end - 1));
  const int positions = std::max(a.first + a.count, b.first + b.count) - std::min(a.first, b.first);
  return (positions - 1) * std::abs(x.from_stride) + group_lanes;
}

HWY_INLINE Vector<std::int32_t> rounded_sums(Vector<std::int16_t> pairs, Vector<std::int16_t> weights,
                                             int shift) {
  const Lanes<std::int32_t> lanes;
  Vector<std::int32_t> rest = simd::Zero(lanes);
  const auto sum = simd::ReorderWidenMulAccumulate(lanes, pairs, weights, simd::Zero(lanes), rest);
  return simd::RearrangeToOddPlusEven(sum, rest) + simd::Set(lanes, 1 << (shift - 1));
}

}  // namespace

bool TwoTapResampler::takes(const ImageJob& job, Blend<int> blend, int lanes) {
  const int group_lanes = job.reads_pixels(lanes) ? lanes : 1;
  return !blend.rounds_between && job.y.filter.is_narrow() && job.x.filter.is_narrow() &&
         job.x.source_frames.pads == 0 && std::abs(job.x.from_stride) + group_lanes <= window_bytes &&
         row_span(job, group_lanes) >= window_bytes;
}

TwoTapResampler::TwoTapResampler(HostScratch& scratch, const ImageJob& job, int lanes)
    : job_(job),
      lanes_(lanes),
      group_lanes_(job.reads_pixels(lanes) ? lanes : 1),
      pitch_(round_up(job.x.frames.content().length(), vector_columns)),
      weights_(scratch.take<std::int16_t>(2 * pitch_)),
      result_(scratch.take<Pixel>(lanes * pitch_)) {
  // Where each tap's pixel starts, counted from lane 0 of position 0.
  auto* taps = scratch.take<Index>(2 * pitch_);
  const Index lowest_lane = std::min<Index>(0, (group_lanes_ - 1) * job.from_lane_stride);
  const Frames::Span content = job.x.frames.content();
  for (Index column = 0; column < pitch_; ++column) {
    const int position = std::min(content.begin + static_cast<int>(column), content.end - 1);
    const auto own = job.x.filter.two_taps<int>(job.x.resampled(position));
    for (int tap = 0; tap < 2; ++tap) {
      taps[2 * column + tap] = own.positions[tap] * job.x.from_stride + lowest_lane;
      weights_[2 * column + tap] = static_cast<std::int16_t>(own.weights[tap]);
    }
  }
  // What fits one window fits two, so the columns before need no second look.
  for (Index column = 0; column < pitch_;) {
    const int count = block_columns / windows_;
    const auto [low, high] = std::minmax_element(taps + 2 * column, taps + 2 * (column + count));
    if (*high + group_lanes_ - *low <= window_bytes) {
      column += count;
    } else {
      windows_ *= 2;
    }
  }
  starts_ = scratch.take<Index>(pitch_ / block_columns * windows_);
  picks_ = scratch.take<Pixel>(pitch_ / block_columns * windows_ * window_bytes);
  place_windows(taps);
}

void TwoTapResampler::place_windows(const Index* taps) {
  const Index last_start = *std::max_element(taps, taps + 2 * pitch_) + group_lanes_ - window_bytes;
  const Index window_taps = 2 * block_columns / windows_;
  std::fill_n(picks_, pitch_ / block_columns * windows_ * window_bytes, picks_zero);
  for (Index block = 0; block < pitch_ / block_columns; ++block) {
    for (int window = 0; window < windows_; ++window, taps += window_taps) {
      const Index place = (block / vector_blocks * windows_ + window) * vector_blocks + block % vector_blocks;
      starts_[place] = std::min(*std::min_element(taps, taps + window_taps), last_start);
      Pixel* picks = picks_ + place * window_bytes + 2 * window_taps * window;
      for (Index tap = 0; tap < window_taps; ++tap)
        picks[2 * tap] = static_cast<Pixel>(taps[tap] - starts_[place]);
    }
  }
}

TwoTapResampler::Rows TwoTapResampler::rows_of(Index image, int y) const {
  Rows rows{};
  const auto own = job_.y.filter.two_taps<int>(job_.y.resampled(y));
  for (int tap = 0; tap < 2; ++tap) {
    rows.weights[tap] = static_cast<std::int16_t>(own.weights[tap]);
    rows.taps[tap] =
        static_cast<const Pixel*>(job_.from) +
        (job_.from_offset + image * job_.from_image_stride + own.positions[tap] * job_.y.from_stride);
  }
  return rows;
}

template <int Windows>
void TwoTapResampler::blend(const Rows& rows, const Rows& next, int first_lane) const {
  const Lanes<Pixel> bytes;
  const Lanes<std::int16_t> halves;
  const Index offset = first_lane * job_.from_lane_stride;
  const Pixel* const from[2]{rows.taps[0] + offset, rows.taps[1] + offset};
  const Pixel* const ahead[2]{next.taps[0] + offset, next.taps[1] + offset};
  const auto down = simd::OddEven(simd::Set(halves, rows.weights[1]), simd::Set(halves, rows.weights[0]));
  const bool is_reversed = group_lanes_ > 1 && job_.from_lane_stride < 0;
  const Index lane_step = is_reversed ? -pitch_ : pitch_;
  Pixel* const result = result_ + (first_lane + (is_reversed ? group_lanes_ - 1 : 0)) * pitch_;
  const Index* starts = starts_;
  const Pixel* all_picks = picks_;
  const std::int16_t* weights = weights_;

  with_small_count<3>(group_lanes_, [&, length = pitch_](auto lanes) {
    for (Index column = 0; column < length; column += vector_columns) {
      Vector<Pixel> picks[Windows];
      Vector<Pixel> windows[2][Windows];
      for (const Pixel* row : ahead) {
        for (int block = 0; block < vector_blocks; ++block) __builtin_prefetch(row + starts[block]);
      }
#pragma GCC unroll 4
      for (int i = 0; i < Windows; ++i, starts += vector_blocks, all_picks += lane_count<Pixel>) {
        picks[i] = simd::Load(bytes, all_picks);
        for (int row = 0; row < 2; ++row)
          windows[row][i] =
              load_square_row<Pixel>(0, [&](int k) { return from[row] + starts[k / window_bytes]; });
      }
      const auto across = simd::Load(halves, weights + 2 * column);
      for (int lane = 0; lane < lanes; ++lane) {
        const auto blend_across = [&](int row) {
          auto pairs = simd::TableLookupBytesOr0(windows[row][0], picks[0]);
          for (int i = 1; i < Windows; ++i) pairs |= simd::TableLookupBytesOr0(windows[row][i], picks[i]);
          return rounded_sums(simd::BitCast(halves, pairs), across, arithmetic.across_shift());
        };
        // The two rows' results become the halves of one pair.
        const auto pairs = simd::OddEven(
            simd::BitCast(halves, simd::ShiftLeft<16 - arithmetic.across_shift()>(blend_across(1))),
            simd::BitCast(halves, simd::ShiftRight<arithmetic.across_shift()>(blend_across(0))));
        const auto sums =
            simd::ShiftRight<arithmetic.down_shift()>(rounded_sums(pairs, down, arithmetic.down_shift()));
        simd::StoreU(simd::U8FromU32(simd::BitCast(Lanes<std::uint32_t>(), sums)),
                     simd::Rebind<Pixel, Lanes<std::int32_t>>(), result + lane * lane_step + column);
        for (int i = 0; i < Windows; ++i) picks[i] += simd::Set(bytes, 1);
      }
    }
  });
}

void TwoTapResampler::run(Index image, int begin, int end, FunctionRef<int, const Pixel*> use) const {
  if (begin == end) return;
  Rows next = rows_of(image, begin);
  for (int y = begin; y < end; ++y) {
    const Rows rows = std::exchange(next, rows_of(image, std::min(y + 1, end - 1)));
    for (int lane = 0; lane < lanes_; lane += group_lanes_) {
      windows_ == 1 ? blend<1>(rows, next, lane)
                    : (windows_ == 2 ? blend<2>(rows, next, lane) : blend<4>(rows, next, lane));
    }
    use(y, result_);
  }
}

}  // namespace foveal
