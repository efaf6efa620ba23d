// The image kernel on the host: shares rows out among the threads.
#include "ops/image/kernel/host_nearest.hpp"
#include "ops/image/kernel/host_resampler.hpp"
#include "ops/image/kernel/host_rows.hpp"
#include "ops/image/kernel/host_two_taps.hpp"

namespace foveal {
namespace {

// Rows without resampling are cut into segments, so that one long row still occupies every thread.
constexpr int segment_values = 4096;

// Each span of rows weighs its columns afresh, which takes as long as about ten rows. So spans are as long as
// still leaves each thread a few.
int rows_of_span(const Context& context, std::span<const ImageJob> jobs) {
  Index rows = 0;
  for (const ImageJob& job : jobs) rows += job.images * job.y.length;
  return static_cast<int>(std::clamp<Index>(divide_up<Index>(rows, 4 * context.concurrency()), 16, 256));
}

template <class Real>
struct HostImages {
  const ImageJob* job;
  const Program<Real>* program;
  int resampled_rows;
  bool past_cache = false;
  bool resamples = job->resamples() && job->has_content();
  int sheets = RowWriter<Real>::sheets_of(*program, *job, job->from_lane_stride);
  int segment_pixels = sheets > 1 ? segment_values : round_up(divide_up(segment_values, program->lanes), 64);
  int segments = divide_up(job->x.length, segment_pixels);

  Index units_of_image() const {
    return resamples ? divide_up(job->y.length, resampled_rows) : Index{job->y.length} * sheets * segments;
  }
  Index size() const { return job->images * units_of_image(); }

  Index bytes() const { return resamples ? weighed(resampling_cost, resampling_cost) : moved_bytes(); }
  Index moved_bytes() const { return weighed(size_of(program->from), size_of(program->to)); }

  Index weighed(Index each_read, Index each_written) const {
    const Index written = Index{job->y.length} * job->x.length;
    const Filter& down = job->y.filter;
    const Index read =
        resamples ? std::min<Index>(down.from(), Index{down.to()} * down.most_taps()) * job->x.filter.from()
                  : written;
    return job->images * (read * program->lanes * each_read + written * program->channels * each_written);
  }

  void operator()(Index begin, Index end) const {
    if (!resamples) return convert(begin, end);
    if (NearestResampler::takes(*job)) {
      HostScratch scratch;
      return write_rows(NearestResampler(scratch, *job, program->from, program->lanes, past_cache), begin,
                        end);
    }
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
    const Index row_bytes = y.from_stride * y.direction * element_bytes;
    // Lines are taken in the output's order, where the rows of a view may be whole images.
    const bool rows_inside = y.length > 1 && (sheets == 1 || y.to_stride < job->to_channel_stride);
    // Long rows are fetched a little ahead; others, a row or a few ahead.
    constexpr Index lead = 4096;
    const bool by_rows =
        rows_inside && row_bytes != 0 && std::abs(x.length * x.from_stride) * element_bytes < 16 * lead;
    const Index ahead =
        by_rows ? row_bytes * divide_up(lead, std::abs(row_bytes)) : (format.pixel_stride < 0 ? -lead : lead);
    HostScratch scratch;
    RowWriter<Real> writer(scratch, *program, *job, format, past_cache, past_cache ? ahead : 0);

    const Index inner = rows_inside ? y.length : sheets;
    const Index outer = rows_inside ? sheets : y.length;
    const auto span = [](Index first, Index count, Index most) {
      return Frames::Span{static_cast<int>(first), static_cast<int>(std::min(first + count, most))};
    };
    for (Index unit = begin, taken = 0; unit < end; unit += taken) {
      // As many whole lines as follow each other, or else a part of one.
      const Index line = unit / segments;
      const Index segment = unit % segments;
      const Index lines = segment > 0 ? 0 : std::min(inner - line % inner, (end - unit) / segments);
      taken = lines > 0 ? lines * segments : std::min(segments - segment, end - unit);
      const Frames::Span several = span(line % inner, std::max<Index>(lines, 1), inner);
      const Frames::Span one = span(line / inner % outer, 1, outer);
      const Frames::Span rows = rows_inside ? several : one;
      const Index image = line / inner / outer;
      const Index start = job->from_offset + image * job->from_image_stride +
                          y.resampled(rows.begin) * y.from_stride +
                          x.resampled(x.frames.content().begin) * x.from_stride;
      writer.write(image, rows_inside ? one : several, rows,
                   span(segment * segment_pixels, taken * segment_pixels, x.length),
                   static_cast<const std::byte*>(job->from) + start * element_bytes, row_bytes);
    }
  }

  template <class Sum>
  void resample(Index begin, Index end) const {
    HostScratch scratch;
    if constexpr (Blend<Sum>::fixed) {
      if (TwoTapResampler::takes(*job, program->template blend<Sum>(), program->lanes))
        return write_rows(TwoTapResampler(scratch, *job, program->lanes), begin, end);
    }
    write_rows(Resampler<Sum>(scratch, *job, *program), begin, end);
  }

  template <class Rows>
  void write_rows(Rows resampler, Index begin, Index end) const {
    HostScratch scratch;
    RowWriter<Real> writer(scratch, *program, *job, resampler.format(), past_cache, 0);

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
        writer.write_row(image, border++, nullptr);
        return true;
      };
      // Rows of the border go between the others, so that memory has work while those are computed.
      resampler.run(image, first, last, [&](int y, const typename Rows::Pixel* row) {
        writer.write_row(image, y, row);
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
  const int span_rows = rows_of_span(context, jobs);
  for (const ImageJob& job : jobs) {
    if (!RowWriter<Real>::takes(program, job) ||
        (job.resamples() && !Resampler<Real>::takes(job, program.lanes)))
      return false;
    work.push_back({&job, &program, span_rows});
    bytes += work.back().moved_bytes();
    resamples = resamples || job.resamples();
  }
  // Results that replace their input are in the cache already.
  const bool is_large = exceeds_cache(bytes);
  for (HostImages<Real>& part : work) part.past_cache = is_large && part.job->from != part.job->to;
  const char* why = resamples ? "rows resampled with SIMD" : "nothing is resampled; rows with SIMD";
  for_each_span<HostImages<Real>>(context, {image_label, why}, work);
  return true;
}

template bool run_image_on_host(const Context&, const Program<float>&, std::span<const ImageJob>);
template bool run_image_on_host(const Context&, const Program<double>&, std::span<const ImageJob>);

}  // namespace foveal
