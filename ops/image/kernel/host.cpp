// The image kernel on the host: shares rows out among the threads.
#include "ops/image/kernel/host_resampler.hpp"
#include "ops/image/kernel/host_rows.hpp"
#include "ops/image/kernel/host_two_taps.hpp"

namespace foveal {
namespace {

// Rows without resampling are cut into segments, so that one long row still occupies every thread.
constexpr int segment_pixels = 32768;

// Each span of rows starts its resampling afresh, so spans are kept from becoming short.
constexpr int resampled_rows = 16;

template <class Real>
struct HostImages {
  const ImageJob* job;
  const Program<Real>* program;
  bool past_cache;

  bool resamples() const { return job->resamples() && job->has_content(); }
  Index units_of_image() const {
    return resamples() ? divide_up(job->y.length, resampled_rows)
                       : Index{job->y.length} * divide_up(job->x.length, segment_pixels);
  }
  Index size() const { return job->images * units_of_image(); }

  Index bytes() const {
    const Index written = Index{job->y.length} * job->x.length;
    const Index read = resamples() ? Index{job->y.filter.from()} * job->x.filter.from() : written;
    return job->images * (read * program->lanes * size_of(program->from) +
                          written * program->channels * size_of(program->to));
  }

  void operator()(Index begin, Index end) const {
    if (!resamples()) return convert(begin, end);
    if (program->from == DType::u8) return resample<int>(begin, end);
    if constexpr (std::is_same_v<Real, double>) {
      if (needs_double(program->from)) return resample<double>(begin, end);
    }
    resample<float>(begin, end);
  }

  void convert(Index begin, Index end) const {
    const Axis& x = job->x;
    const Axis& y = job->y;
    const Index element_bytes = size_of(program->from);
    const RowFormat format{program->from, x.from_stride * x.direction, job->from_lane_stride};
    // Long rows read forwards are fetched a little ahead; others, a row or a few ahead.
    constexpr Index lead = 4096;
    const Index row_bytes = y.from_stride * y.direction * element_bytes;
    const bool by_rows = y.length > 1 && x.length < segment_pixels && row_bytes != 0;
    const Index ahead =
        by_rows ? row_bytes * divide_up(lead, std::abs(row_bytes)) : (format.pixel_stride < 0 ? -lead : lead);
    HostScratch scratch;
    RowWriter<Real> writer(scratch, *program, *job, format, past_cache, past_cache ? ahead : 0);

    const int segments = divide_up(x.length, segment_pixels);
    for (Index unit = begin; unit < end; ++unit) {
      const Index image = unit / segments / y.length;
      const auto row = static_cast<int>(unit / segments % y.length);
      const auto first = static_cast<int>(unit % segments * segment_pixels);
      const Index start = job->from_offset + image * job->from_image_stride +
                          y.resampled(row) * y.from_stride +
                          x.resampled(x.frames.content().begin) * x.from_stride;
      writer.write(image, row, first, std::min(x.length, first + segment_pixels),
                   static_cast<const std::byte*>(job->from) + start * element_bytes);
    }
  }

  template <class Sum>
  void resample(Index begin, Index end) const {
    constexpr DType dtype = Resampler<Sum>::dtype;
    HostScratch scratch;
    if constexpr (Blend<Sum>::fixed) {
      if (TwoTapResampler::takes(*job, program->template blend<Sum>(), program->lanes))
        return write_rows(TwoTapResampler(scratch, *job, program->lanes), dtype, begin, end);
    }
    write_rows(Resampler<Sum>(scratch, *job, *program), dtype, begin, end);
  }

  template <class Rows>
  void write_rows(Rows resampler, DType dtype, Index begin, Index end) const {
    HostScratch scratch;
    RowWriter<Real> writer(scratch, *program, *job, {dtype, 1, resampler.lane_pitch()}, past_cache, 0);

    const Index units = units_of_image();
    const Frames::Span content = job->y.frames.content();
    for (Index image = begin / units; image * units < end; ++image) {
      const auto row_of = [&](Index unit) {
        return static_cast<int>(std::clamp<Index>((unit - image * units) * resampled_rows, 0, job->y.length));
      };
      const int first = std::clamp(content.begin, row_of(begin), row_of(end));
      const int last = std::clamp(content.end, first, row_of(end));
      int border = row_of(begin);
      const auto write_border_row = [&, stop = row_of(end)] {
        if (border == first) border = last;
        if (border == stop) return false;
        writer.write(image, border++, 0, job->x.length, nullptr);
        return true;
      };
      // Rows of the border go between the others, so that memory has work while those are computed.
      resampler.run(image, first, last, [&](int y, const typename Rows::Pixel* row) {
        writer.write(image, y, 0, job->x.length, row);
        write_border_row();
      });
      while (write_border_row()) {
      }
    }
  }
};

}  // namespace

template <class Real>
bool run_image_on_host(const Context& context, const Program<Real>& program, std::span<const ImageJob> jobs) {
  PooledVector<HostImages<Real>> work;
  work.reserve(jobs.size());
  Index bytes = 0;
  bool resamples = false;
  for (const ImageJob& job : jobs) {
    if (!RowWriter<Real>::takes(program, job) ||
        (job.resamples() && !Resampler<Real>::takes(job, program.lanes)))
      return false;
    work.push_back({&job, &program, false});
    bytes += work.back().bytes();
    resamples = resamples || job.resamples();
  }
  // Results that replace their input are in the cache already.
  for (HostImages<Real>& part : work)
    part.past_cache = exceeds_cache(bytes) && part.job->from != part.job->to;
  const char* why = resamples ? "rows resampled with SIMD" : "nothing is resampled; rows with SIMD";
  for_each_span<HostImages<Real>>(context, {image_label, why}, work);
  return true;
}

template bool run_image_on_host(const Context&, const Program<float>&, std::span<const ImageJob>);
template bool run_image_on_host(const Context&, const Program<double>&, std::span<const ImageJob>);

}  // namespace foveal
