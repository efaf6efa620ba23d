#include "ops/image/kernel/host_nearest.hpp"

#include <bit>

namespace foveal {
namespace {

constexpr Index widest_move = 32;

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

NearestResampler::NearestResampler(HostScratch& scratch, const ImageJob& job, DType dtype, int lanes)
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
}

void NearestResampler::pick(const std::byte* from, std::byte* to) const {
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
    for (int line = 0; line < lines_ && row != held; ++line)
      pick(row + line * job_.from_lane_stride * bytes, result_ + line * format_.lane_stride * bytes);
    held = row;
    use(y, result_ - lowest_lane_);
  }
}

}  // namespace foveal
