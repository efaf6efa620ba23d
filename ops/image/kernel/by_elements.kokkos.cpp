// The image kernel at its plainest: each output element is computed by itself. It takes whatever the faster
// variants do not, such as unusual layouts and extreme shrinking.
#include "backends/gpu_loops.hpp"
#include "ops/image/kernel/values.hpp"

namespace foveal {
namespace {

template <class Real>
struct ByElements {
  ImageJob job;
  Program<Real> program;

  Index size() const { return job.images * program.channels * job.y.length * job.x.length; }
  Index bytes() const { return size() * 64; }  // as much work as moving that many

  template <class Sum>
  FOVEAL_FUNCTION Real resample(Index image, int lane, int y, int x) const {
    const auto blend = program.template blend<Sum>();
    const Index start = job.from_offset + image * job.from_image_stride + lane * job.from_lane_stride;
    const Taps rows = job.y.filter.taps(y);
    const Taps columns = job.x.filter.taps(x);
    Sum total = 0;
    job.y.filter.weigh(blend, y, rows, [&](int row, Sum row_weight) {
      Sum sum = 0;
      job.x.filter.weigh(blend, x, columns, [&](int column, Sum weight) {
        Sum value = 0;
        blend.with_pixel_type([&](auto zero) {
          value = source_pixel<Sum, decltype(zero)>(program, job, start, lane, rows.first + row,
                                                    columns.first + column);
        });
        sum = column == 0 ? blend.start(weight, value, columns.count) : blend.add(sum, weight, value);
      });
      sum = blend.across(sum);
      total = row == 0 ? blend.start(row_weight, sum, rows.count) : blend.add(total, row_weight, sum);
    });
    return static_cast<Real>(blend.down(total));
  }

  FOVEAL_FUNCTION Real sample(Index image, int lane, int y, int x) const {
    if (program.from == DType::u8) return resample<int>(image, lane, y, x);
    if constexpr (std::is_same_v<Real, double>) {
      if (needs_double(program.from)) return resample<double>(image, lane, y, x);
    }
    return resample<float>(image, lane, y, x);
  }

  FOVEAL_FUNCTION void operator()(Index item) const {
    const auto x = static_cast<int>(item % job.x.length);
    item /= job.x.length;
    const auto y = static_cast<int>(item % job.y.length);
    item /= job.y.length;
    const auto channel = static_cast<int>(item % program.channels);
    const Index image = item / program.channels;

    Real result[1];
    if (const int layer = greater(job.y.frames.layer(y), job.x.frames.layer(x)); layer > 0) {
      result[0] = program.fill(layer, channel);
    } else {
      compute_channel<AnyForm<Real>>(program, channel, result, [&](int lane, Real(&values)[1]) {
        values[0] = sample(image, lane, job.y.resampled(y), job.x.resampled(x));
      });
    }
    const Index at = image * job.to_image_stride + channel * job.to_channel_stride + y * job.y.to_stride +
                     x * job.x.to_stride;
    with_type_within<Real>(program.to, [&](auto zero) {
      using T = decltype(zero);
      static_cast<T*>(job.to)[at] = narrow<T>(result[0]);
    });
  }
};

}  // namespace

template <class Real>
void run_image_by_elements(Context& context, const Program<Real>& program, std::span<const ImageJob> jobs) {
  std::vector<ByElements<Real>> work;
  work.reserve(jobs.size());
  for (const ImageJob& job : jobs) work.push_back({job, program});
  for_each_item<ByElements<Real>>(context,
                                  {image_label, "no faster variant takes this layout, dtype or size"}, work);
}

template void run_image_by_elements(Context&, const Program<float>&, std::span<const ImageJob>);
template void run_image_by_elements(Context&, const Program<double>&, std::span<const ImageJob>);

}  // namespace foveal
