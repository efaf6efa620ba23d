// NV12 on the host. A vector holds the even or the odd pixels of a run, which share their tints.
#include "backends/host_loops.hpp"
#include "backends/simd.hpp"
#include "ops/image/nv12/frames.hpp"

namespace foveal::nv12 {
namespace {

using Sums = Vector<std::int32_t>;
constexpr Index run_pixels = 2 * lane_count<std::int32_t>;

// Gives how many pixels from the first it has done. The width is even, and the last run may overlap another.
template <int Channels>
Index convert_runs(const Matrix matrix, const Frames::Row row, Index width) {
  const Lanes<std::int32_t> sums;
  const simd::Rebind<std::uint16_t, decltype(sums)> pairs;
  const simd::CappedTag<Byte, run_pixels> bytes;
  const auto all = [&](int value) { return simd::Set(sums, value); };
  const auto split = [&](auto run) {
    const Sums both = simd::PromoteTo(sums, simd::BitCast(pairs, run));
    return std::pair(simd::And(both, all(255)), simd::ShiftRight<8>(both));
  };
  if (width < run_pixels) return 0;
  for (Index next = 0; next < width; next += run_pixels) {
    const Index x = std::min(next, width - run_pixels);
    const auto luma =
        split(simd::SaturatedSub(simd::LoadU(bytes, row.luma + x), simd::Set(bytes, matrix.black)));
    const Sums even = luma.first * all(matrix.luma);
    const Sums odd = luma.second * all(matrix.luma);
    const auto chroma = split(simd::LoadU(bytes, row.chroma + x));
    const auto channel = [&](int number) {
      const Sums tint = chroma.first * all(matrix.from_u[number]) +
                        chroma.second * all(matrix.from_v[number]) + all(matrix.tint(number, 0, 0));
      // The upper halves of the sums are the levels.
      static_assert(Matrix::bits == 16);
      const Lanes<std::int16_t> levels;
      return simd::DemoteTo(bytes, simd::OddEven(simd::BitCast(levels, odd + tint),
                                                 simd::BitCast(levels, simd::ShiftRight<16>(even + tint))));
    };
    if constexpr (Channels == 1) {
      simd::StoreU(channel(0), bytes, row.to + x);
    } else {
      simd::StoreInterleaved3(channel(0), channel(1), channel(2), bytes, row.to + 3 * x);
    }
  }
  return width;
}

struct Rows {
  const Frames* frames;

  Index size() const { return frames->images * frames->height; }
  // The arithmetic takes four times as long as moving the bytes.
  Index bytes() const { return 4 * size() * frames->width * (2 + frames->channels); }

  void operator()(Index begin, Index end) const {
    const auto convert = frames->channels == 1 ? convert_runs<1> : convert_runs<3>;
    for (Index number = begin; number < end; ++number) {
      const Frames::Row row = frames->row(number);
      const Index done = frames->column_stride == 1 ? convert(frames->matrix, row, frames->width) : 0;
      frames->convert_slowly(row, done, frames->width);
    }
  }
};

}  // namespace

void convert_on_host(const Context& context, std::span<const Frames> samples) {
  PooledVector<Rows> jobs;
  jobs.reserve(samples.size());
  for (const Frames& frames : samples) jobs.push_back({&frames});
  for_each_span<Rows>(context, {"foveal::nv12", "rows stand alone"}, jobs);
}

}  // namespace foveal::nv12
