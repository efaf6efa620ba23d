// The volume kernel on the host. A task takes a strip of rows through the slices: it resamples that strip of
// each source slice once, as an image, and blends the last few of them.
#include "ops/image/kernel/host_nearest.hpp"
#include "ops/image/kernel/host_resampler.hpp"
#include "ops/image/kernel/host_rows.hpp"
#include "ops/image/kernel/volume_job.hpp"

namespace foveal {
namespace {

// The resampled strips that one slice blends should stay in the second-level cache, but each strip starts its
// resampling afresh.
int strip_rows_of(const VolumeJob& job, Index pixel_bytes) {
  const Index row_bytes = pixel_bytes * job.slices.x.length * job.z.filter.most_taps();
  const auto most = static_cast<int>(std::clamp<Index>((Index{256} << 10) / row_bytes, 16, 128));
  return divide_up(job.slices.y.length, divide_up(job.slices.y.length, most));
}

// The slices of one volume, as images.
ImageJob slices_of(const VolumeJob& job, Index volume, int to_bytes) {
  ImageJob slices = job.slices.part(volume, 1, to_bytes);
  slices.from_image_stride = job.z.from_stride;
  slices.to_image_stride = job.z.to_stride;
  return slices;
}

template <class Real, class Sum>
class StripWriter {
 public:
  StripWriter(HostScratch& scratch, const VolumeJob& job, const Program<Real>& program, int strip_rows,
              bool past_cache)
      : job_(job),
        blend_(program.template blend<Sum>()),
        to_bytes_(size_of(program.to)),
        resampler_(scratch, slices_, program),
        writer_(scratch, program, slices_, resampler_.format(), past_cache, 0),
        row_length_(resampler_.row_length()),
        strip_length_(strip_rows * row_length_),
        ring_size_(job.z.filter.most_taps()),
        ring_(scratch.take<Sum>(ring_size_ * strip_length_)),
        weights_(scratch.take<Sum>(ring_size_)),
        tap_strips_(scratch.take<const Sum*>(ring_size_)),
        result_(scratch.take<Sum>(row_length_)) {}

  void write(Index volume, Frames::Span strip, Frames::Span slices) {
    const Axis& z = job_.z;
    slices_ = slices_of(job_, volume, to_bytes_);
    int unseen = 0;  // the first source slice that has not been in the ring
    for (int i = 0; i < slices.length(); ++i) {
      const int slice = z.direction > 0 ? slices.begin + i : slices.end - 1 - i;
      slices_.y.frames = in_slice(job_.slices.y.frames, z.frames.layer(slice));
      const Frames::Span rows = part_within(slices_.y.frames.content(), strip.begin, strip.length());
      Taps taps{};
      if (rows.length() > 0) {
        taps = z.filter.taps(z.resampled(slice));
        z.filter.weigh(blend_, z.resampled(slice), taps,
                       [&](int tap, Sum weight) { weights_[tap] = weight; });
        for (unseen = std::max(unseen, taps.first); unseen < taps.first + taps.count; ++unseen)
          resample(unseen, rows);
        for (int tap = 0; tap < taps.count; ++tap) tap_strips_[tap] = strip_of(taps.first + tap);
      }
      for (int y = strip.begin; y < strip.end; ++y)
        writer_.write_row(slice, y, rows.holds(y) ? blend(taps, y - rows.begin) : nullptr);
    }
  }

 private:
  Sum* strip_of(int source_slice) const { return ring_ + source_slice % ring_size_ * strip_length_; }

  void resample(int source_slice, Frames::Span rows) {
    slices_.y.source_frames = in_slice(job_.slices.y.source_frames, job_.z.source_frames.layer(source_slice));
    Sum* strip = strip_of(source_slice);
    resampler_.run(source_slice, rows.begin, rows.end, [&](int y, const Sum* row) {
      Sum* to = strip + (y - rows.begin) * row_length_;
      if (blend_.rounds_between) {
        resampler_.round_rows(row, to, 1);
      } else {
        std::copy_n(row, row_length_, to);
      }
    });
  }

  const Sum* blend(Taps taps, int row) const {
    const Sum* first = tap_strips_[0] + row * row_length_;
    Sum* __restrict sums = result_;
    const Index length = row_length_;
    const Sum first_weight = weights_[0];
    for (int tap = 1; tap < taps.count; ++tap) {
      const Sum* values = tap_strips_[tap] + row * row_length_;
      const Sum weight = weights_[tap];
      if (tap == 1) {
        for (Index i = 0; i < length; ++i)
          sums[i] = Blend<Sum>::add(Blend<Sum>::start(first_weight, first[i], 2), weight, values[i]);
      } else {
        for (Index i = 0; i < length; ++i) sums[i] = Blend<Sum>::add(sums[i], weight, values[i]);
      }
    }
    return taps.count == 1 ? first : sums;
  }

  const VolumeJob& job_;
  Blend<Sum> blend_;
  int to_bytes_;
  ImageJob slices_ = job_.slices;  // of the volume in hand, as images; the next two members refer to it
  Resampler<Sum> resampler_;
  RowWriter<Real> writer_;
  Index row_length_;
  Index strip_length_;
  int ring_size_;
  Sum* ring_;  // [ring_size_][row][element]
  Sum* weights_;
  const Sum** tap_strips_;
  Sum* result_;
};

// In place of StripWriter where every filter has one tap, as for a label map. Values keep their dtype.
template <class Real>
class StripPicker {
 public:
  static bool takes(const VolumeJob& job) {
    return job.z.filter.most_taps() == 1 && NearestResampler::takes(job.slices);
  }

  StripPicker(HostScratch& scratch, const VolumeJob& job, const Program<Real>& program, bool past_cache)
      : job_(job),
        to_bytes_(size_of(program.to)),
        picker_(scratch, slices_, program.from, program.lanes, past_cache),
        writer_(scratch, program, slices_, picker_.format(), past_cache, 0) {}

  void write(Index volume, Frames::Span strip, Frames::Span slices) {
    const Axis& z = job_.z;
    slices_ = slices_of(job_, volume, to_bytes_);
    for (int slice = slices.begin; slice < slices.end; ++slice) {
      slices_.y.frames = in_slice(job_.slices.y.frames, z.frames.layer(slice));
      const Frames::Span rows = part_within(slices_.y.frames.content(), strip.begin, strip.length());
      const auto write_row = [&](int y, const std::byte* row) { writer_.write_row(slice, y, row); };
      for (int y = strip.begin; y < rows.begin; ++y) write_row(y, nullptr);
      if (rows.length() > 0)
        picker_.run(z.filter.nearest(z.resampled(slice)), rows.begin, rows.end, write_row);
      for (int y = rows.end; y < strip.end; ++y) write_row(y, nullptr);
    }
  }

 private:
  const VolumeJob& job_;
  int to_bytes_;
  ImageJob slices_ = job_.slices;  // the next two members refer to it
  NearestResampler picker_;
  RowWriter<Real> writer_;
};

// A unit is one strip of one slice, and the slices of a strip follow each other.
template <class Real>
struct HostVolumes {
  const VolumeJob* job;
  const Program<Real>* program;
  int strip_rows;
  bool past_cache;

  int strips() const { return divide_up(job->slices.y.length, strip_rows); }
  Index size() const { return job->slices.images * strips() * job->z.length; }

  Index bytes() const { return weighed(resampling_cost, resampling_cost); }
  Index moved_bytes() const { return weighed(size_of(program->from), size_of(program->to)); }

  Index weighed(Index each_read, Index each_written) const {
    const ImageJob& slices = job->slices;
    const Index read = Index{job->z.filter.from()} * slices.y.filter.from() * slices.x.filter.from();
    const Index written = Index{job->z.length} * slices.y.length * slices.x.length;
    return slices.images * (read * program->lanes * each_read + written * program->channels * each_written);
  }

  void operator()(Index begin, Index end) const {
    HostScratch scratch;
    if (StripPicker<Real>::takes(*job))
      return write(StripPicker<Real>(scratch, *job, *program, past_cache), begin, end);
    if constexpr (std::is_same_v<Real, double>) {
      if (needs_double(program->from))
        return write(StripWriter<Real, double>(scratch, *job, *program, strip_rows, past_cache), begin, end);
    }
    write(StripWriter<Real, float>(scratch, *job, *program, strip_rows, past_cache), begin, end);
  }

  template <class Writer>
  void write(Writer writer, Index begin, Index end) const {
    const Index depth = job->z.length;
    for (Index strip = begin / depth; strip * depth < end; ++strip) {
      const auto slice_of = [&](Index unit) {
        return static_cast<int>(std::clamp<Index>(unit - strip * depth, 0, depth));
      };
      const int top = static_cast<int>(strip % strips()) * strip_rows;
      writer.write(strip / strips(), {top, std::min(top + strip_rows, job->slices.y.length)},
                   {slice_of(begin), slice_of(end)});
    }
  }
};

}  // namespace

template <class Real>
bool run_volumes_on_host(const Context& context, const Program<Real>& program,
                         std::span<const VolumeJob> jobs) {
  PooledVector<HostVolumes<Real>> work;
  work.reserve(jobs.size());
  Index bytes = 0;
  for (const VolumeJob& job : jobs) {
    if (!job.has_content() || !RowWriter<Real>::takes(program, job.slices) ||
        !Resampler<Real>::takes(job.slices, program.lanes))
      return false;
    work.push_back({&job, &program, strip_rows_of(job, program.lanes * Index{sizeof(Real)}), false});
    bytes += work.back().moved_bytes();
  }
  for (HostVolumes<Real>& part : work) part.past_cache = exceeds_cache(bytes);
  for_each_span<HostVolumes<Real>>(context, {volume_label, "strips of slices resampled with SIMD"}, work);
  return true;
}

template bool run_volumes_on_host(const Context&, const Program<float>&, std::span<const VolumeJob>);
template bool run_volumes_on_host(const Context&, const Program<double>&, std::span<const VolumeJob>);

}  // namespace foveal
