// The image kernel at its plainest: each output element is computed by itself. It takes whatever the faster
// variants do not, such as unusual layouts and extreme shrinking.
#include "backends/gpu_loops.hpp"
#include "ops/image/kernel/values.hpp"
#include "ops/image/kernel/volume_job.hpp"

namespace foveal {
namespace {

constexpr const char* why = "no faster variant takes this layout, dtype, filter or size";

// An image is a volume of one slice.
template <class Real>
struct ByElements {
  ImageJob job;
  Axis depth;
  Program<Real> program;
  bool in_fixed_point;

  Index size() const { return job.images * program.channels * depth.length * job.y.length * job.x.length; }
  Index bytes() const { return size() * 64; }  // as much work as moving that many

  template <class Sum>
  FOVEAL_FUNCTION Sum resample_slice(Index start, int lane, int z, int y, int x) const {
    const auto blend = program.template blend<Sum>();
    const Taps rows = job.y.filter.taps(y);
    const Taps columns = job.x.filter.taps(x);
    const int layer = depth.source_frames.layer(z);
    Sum total = 0;
    job.y.filter.weigh(blend, y, rows, [&](int row, Sum row_weight) {
      Sum sum = 0;
      job.x.filter.weigh(blend, x, columns, [&](int column, Sum weight) {
        Sum value = 0;
        blend.template with_pixel_type<true>([&](auto zero) {
          value = source_pixel<Sum, decltype(zero)>(program, job, start + z * depth.from_stride, lane,
                                                    rows.first + row, columns.first + column, layer);
        });
        sum = column == 0 ? blend.start(weight, value, columns.count) : blend.add(sum, weight, value);
      });
      sum = blend.across(sum);
      total = row == 0 ? blend.start(row_weight, sum, rows.count) : blend.add(total, row_weight, sum);
    });
    return blend.down(total);
  }

  template <class Sum>
  FOVEAL_FUNCTION Real resample(Index start, int lane, int z, int y, int x) const {
    const auto blend = program.template blend<Sum>();
    const Taps slices = depth.filter.taps(z);
    Sum total = 0;
    depth.filter.weigh(blend, z, slices, [&](int slice, Sum weight) {
      const Sum sum = blend.across(resample_slice<Sum>(start, lane, slices.first + slice, y, x));
      total = slice == 0 ? blend.start(weight, sum, slices.count) : blend.add(total, weight, sum);
    });
    return static_cast<Real>(total);
  }

  FOVEAL_FUNCTION Real sample(Index image, int lane, int z, int y, int x) const {
    const Index start = job.from_offset + image * job.from_image_stride + lane * job.from_lane_stride;
    if (in_fixed_point) return static_cast<Real>(resample_slice<int>(start, lane, z, y, x));
    if constexpr (std::is_same_v<Real, double>) {
      if (needs_double(program.from)) return resample<double>(start, lane, z, y, x);
    }
    return resample<float>(start, lane, z, y, x);
  }

  FOVEAL_FUNCTION void operator()(Index item) const {
    const auto next = [&](int length) {
      const auto position = static_cast<int>(item % length);
      item /= length;
      return position;
    };
    const int x = next(job.x.length);
    const int y = next(job.y.length);
    const int z = next(depth.length);
    const int channel = next(program.channels);
    const Index image = item;

    Real result[1];
    const int layer = greater(depth.frames.layer(z), greater(job.y.frames.layer(y), job.x.frames.layer(x)));
    if (layer > 0) {
      result[0] = program.fill(layer, channel);
    } else {
      compute_channel<AnyForm<Real>>(program, channel, result, [&](int lane, Real(&values)[1]) {
        values[0] = sample(image, lane, depth.resampled(z), job.y.resampled(y), job.x.resampled(x));
      });
    }
    const Index at = image * job.to_image_stride + channel * job.to_channel_stride + z * depth.to_stride +
                     y * job.y.to_stride + x * job.x.to_stride;
    with_type_within<Real>(program.to, [&](auto zero) {
      using T = decltype(zero);
      static_cast<T*>(job.to)[at] = narrow<T>(result[0]);
    });
  }
};

}  // namespace

template <class Real>
void run_image_by_elements(Context& context, const Program<Real>& program, std::span<const ImageJob> jobs) {
  PooledVector<ByElements<Real>> work;
  work.reserve(jobs.size());
  for (const ImageJob& job : jobs) work.push_back({job, Axis{}, program, program.from == DType::u8});
  for_each_item<ByElements<Real>>(context, {image_label, why}, work);
}

template <class Real>
void run_volumes_by_elements(Context& context, const Program<Real>& program,
                             std::span<const VolumeJob> jobs) {
  PooledVector<ByElements<Real>> work;
  work.reserve(jobs.size());
  for (const VolumeJob& job : jobs) work.push_back({job.slices, job.z, program, false});
  for_each_item<ByElements<Real>>(context, {volume_label, why}, work);
}

template void run_image_by_elements(Context&, const Program<float>&, std::span<const ImageJob>);
template void run_image_by_elements(Context&, const Program<double>&, std::span<const ImageJob>);
template void run_volumes_by_elements(Context&, const Program<float>&, std::span<const VolumeJob>);
template void run_volumes_by_elements(Context&, const Program<double>&, std::span<const VolumeJob>);

}  // namespace foveal
