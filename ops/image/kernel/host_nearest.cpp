#include "ops/image/kernel/host_nearest.hpp"

#include <bit>

namespace foveal {
namespace {

constexpr Index widest_move = 32;
constexpr Index window_bytes = 16;
constexpr int most_windows = 4;
constexpr Index vector_bytes = lane_count<std::uint8_t>;

// Each move may write past its run, into the next.
template <Index Bytes = widest_move>
void pick_loosely(const std::byte* from, const Index* offsets, std::byte* to, Index run, Index count) {
  if constexpr (Bytes > 1) {
    if (run <= Bytes / 2) return pick_loosely<Bytes / 2>(from, offsets, to, run, count);
  }
  const Index step = Bytes <= 2 ? Bytes : run;
#pragma GCC unroll 8
  for (Index i = 0; i < count; ++i) copy_block<Bytes>(to + i * step, from + offsets[i]);
}

}  // namespace

NearestResampler::NearestResampler(HostScratch& scratch, const ImageJob& job, DType dtype, int lanes,
                                   bool past_cache)
    : job_(job), width_(job.x.frames.content().length()), offsets_(scratch.take<Index>(width_)) {
  const Index bytes = size_of(dtype);
  const bool has_pixels = job.reads_pixels(lanes);
  const bool has_one_line = has_pixels || job.from_lane_stride == 0;
  format_ = {dtype, has_pixels ? lanes : 1, has_one_line ? job.from_lane_stride : round_up(width_, 32)};
  lines_ = has_one_line ? 1 : lanes;
  run_ = format_.pixel_stride * bytes;
  lowest_lane_ = has_pixels && job.from_lane_stride < 0 ? bytes - run_ : 0;
  result_ = scratch.take<std::byte>(Index{lines_} * round_up(width_, 32) * run_);

  for (int column = 0; column < width_; ++column) {
    const int position = job.x.filter.nearest(job.x.resampled(job.x.frames.content().begin + column));
    offsets_[column] = position * job.x.from_stride * bytes + lowest_lane_;
  }
  const Index last = std::max(offsets_[0], offsets_[width_ - 1]);
  const bool is_exact = std::has_single_bit(static_cast<std::uint64_t>(run_));
  loose_ = {0, run_ > widest_move ? 0 : width_};
  while (!is_exact && loose_.length() > 0 && offsets_[loose_.begin] == last) ++loose_.begin;
  while (!is_exact && loose_.length() > 0 && offsets_[loose_.end - 1] == last) --loose_.end;
  // The processor loses track where rows are skipped. Columns that lie far apart leave most of a row unused.
  const Index spread = std::abs(offsets_[0] - offsets_[width_ - 1]);
  prefetched_ = past_cache && spread <= LineWriter::line_bytes * width_ ? spread + run_ : 0;
  // The tables cost as much as a few rows.
  if (run_ <= 4 && job.images * job.y.frames.content().length() * lines_ >= 64) place_windows(scratch);
}

void NearestResampler::place_windows(HostScratch& scratch) {
  const Index bytes = round_up(width_ * run_, vector_bytes);
  auto* sources = scratch.take<Index>(bytes);
  Index* next = sources;
  for (int column = 0; column < width_; ++column) {
    for (Index byte = 0; byte < run_; ++byte) *next++ = offsets_[column] + byte;
  }
  std::fill(next, sources + bytes, next[-1]);
  starts_ = scratch.take<Index>(bytes / window_bytes);
  Index reach = 0;
  for (Index i = 0; i < bytes; i += window_bytes) {
    const auto [low, high] = std::ranges::minmax(std::span(sources + i, window_bytes));
    starts_[i / window_bytes] = low;
    reach = std::max(reach, high - low + 1);
  }
  const Index windows = divide_up(reach, window_bytes);
  const auto [first, last] = std::minmax(offsets_[0], offsets_[width_ - 1]);
  const Index last_start = last + run_ - windows * window_bytes;
  if (windows > most_windows || windows * run_ > window_bytes / 2 || last_start < first) return;

  windows_ = static_cast<int>(windows);
  picks_ = scratch.take<std::uint8_t>(bytes * windows);
  std::fill_n(picks_, bytes * windows, 0x80);
  for (Index& start : std::span(starts_, bytes / window_bytes)) start = std::min(start, last_start);
  for (Index i = 0; i < bytes; ++i) {
    const Index place = sources[i] - starts_[i / window_bytes];
    picks_[(i / vector_bytes * windows + place / window_bytes) * vector_bytes + i % vector_bytes] =
        static_cast<std::uint8_t>(place % window_bytes);
  }
}

void NearestResampler::shuffle(const std::byte* from, std::byte* to) const {
  const Lanes<std::uint8_t> lanes;
  const Index* starts = starts_;
  const std::uint8_t* picks = picks_;
  with_small_count<most_windows>(windows_, [&, bytes = width_ * run_](auto windows) {
    for (Index i = 0; i < bytes; i += vector_bytes, starts += vector_bytes / window_bytes) {
      auto result = simd::Zero(lanes);
      for (int window = 0; window < windows; ++window, picks += vector_bytes) {
        const auto source = load_square_row<std::uint8_t>(
            0, [&](int k) { return from + starts[k / window_bytes] + window * window_bytes; });
        result |= simd::TableLookupBytesOr0(source, simd::Load(lanes, picks));
      }
      simd::StoreU(result, lanes, reinterpret_cast<std::uint8_t*>(to + i));
    }
  });
}

void NearestResampler::pick(const std::byte* from, std::byte* to) const {
  if (windows_ > 0) return shuffle(from, to);
  const auto exactly = [&](int begin, int end) {
    for (int column = begin; column < end; ++column)
      copy_run(to + column * run_, from + offsets_[column], run_);
  };
  exactly(0, loose_.begin);
  pick_loosely(from, offsets_ + loose_.begin, to + loose_.begin * run_, run_, loose_.length());
  exactly(loose_.end, width_);
}

void NearestResampler::run(Index image, int begin, int end, FunctionRef<int, const Pixel*> use) const {
  const Index bytes = size_of(format_.dtype);
  const auto row_of = [&](int y) {
    const int row = job_.y.filter.nearest(job_.y.resampled(y));
    return static_cast<const std::byte*>(job_.from) +
           (job_.from_offset + image * job_.from_image_stride + row * job_.y.from_stride) * bytes;
  };
  const std::byte* held = nullptr;
  for (int y = begin; y < end; ++y) {
    const std::byte* row = row_of(y);
    for (int line = 0; line < lines_ && row != held; ++line) {
      const Index start = line * job_.from_lane_stride * bytes;
      if (prefetched_ > 0)
        prefetch(row_of(std::min(y + 3, end - 1)) + start + std::min(offsets_[0], offsets_[width_ - 1]),
                 prefetched_);
      pick(row + start, result_ + line * format_.lane_stride * bytes);
    }
    held = row;
    use(y, result_ - lowest_lane_);
  }
}

}  // namespace foveal
