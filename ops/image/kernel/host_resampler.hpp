// Resampling on the host.
//
// The pass across works on a band of source rows turned on its side, so that a vector holds one element of
// each row. Both passes are then sums of whole vectors, at any channel count, layout, scale and flip.
#pragma once

#include "ops/image/kernel/host_rows.hpp"

namespace foveal {

template <class Sum>
class Resampler {
 public:
  using Pixel = std::conditional_t<Blend<Sum>::fixed, std::uint8_t, Sum>;
  using Between = typename Blend<Sum>::Between;

  /// The source must hold rows of one plane, or of whole pixels.
  static bool takes(const ImageJob& job, int lanes) {
    return std::abs(job.x.from_stride) == 1 || job.reads_pixels(lanes);
  }

  /// The dtype of a Pixel.
  static constexpr DType dtype =
      Blend<Sum>::fixed ? DType::u8 : (sizeof(Sum) == sizeof(float) ? DType::f32 : DType::f64);

  /// The job's content must not be empty. Its offset and its rows' source frames may change between runs.
  template <class Real>
  Resampler(HostScratch& scratch, const ImageJob& job, const Program<Real>& program)
      : Resampler(scratch, job, program.template blend<Sum>(), program.lanes,
                  as_pixels(scratch, program.source_fills, job.x.source_frames.pads * program.lanes)) {}

  /// A row that `run` gives holds the content's columns in the output's order, lane after lane, this far
  /// apart.
  Index lane_pitch() const { return pitch_; }
  RowFormat format() const { return {dtype, 1, pitch_}; }

  /// Calls `use(y, row)` for output rows [begin, end), which lie within the content, in either order.
  void run(Index image, int begin, int end, FunctionRef<int, const Pixel*> use);

 private:
  // Elements of a source row, counted from lane 0 of its position 0.
  struct Range {
    Index begin;
    Index end;
  };

  Resampler(HostScratch& scratch, const ImageJob& job, Blend<Sum> blend, int lanes,
            const Pixel* source_fills);

  template <class Real>
  static const Pixel* as_pixels(HostScratch& scratch, const Real* values, int count) {
    auto* pixels = scratch.take<Pixel>(count);
    for (int i = 0; i < count; ++i) pixels[i] = static_cast<Pixel>(values[i]);
    return pixels;
  }

  Range elements_of(Index first, Index end) const;
  Frames::Span positions_of(int first_column, int end_column) const;
  const Pixel* source_row(Index image, int first_lane, int y, int ahead, Pixel* staging) const;
  void turn(const Pixel* const* rows, Range range, Between* turned) const;
  void blend_across(const Between* turned, int begin, int end, Between* to) const;
  void do_band(Index image, const int* rows, int count, Between* to);
  void blend_down(int position, Taps taps, int slot);

  const ImageJob& job_;
  Blend<Sum> blend_;
  int lanes_;
  const Pixel* source_fills_;
  int group_lanes_;  // read together
  int width_;
  Index pitch_;
  int taps_across_;
  int chunk_columns_;
  int ring_rows_;
  Frames::Span positions_;  // that any column blends
  Range row_range_;
  Taps* column_taps_;
  Between* column_weights_;  // for each column, as put_weight stores them
  Pixel* staging_ = nullptr;
  Between* turned_;
  Between* ring_;  // [ring_rows_][lane][pitch_]
  Between* row_weights_;
  const Between** tap_rows_;
  Pixel* result_;
};

}  // namespace foveal
