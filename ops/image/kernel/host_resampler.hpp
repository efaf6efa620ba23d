// Resampling on the host.
//
// The pass across works on a band of source rows turned on its side, so that a vector holds one element of
// each row. Both passes are then sums of whole vectors, at any channel count, layout, scale and flip. Floats
// are not turned where a pixel fills a vector by itself; one of three or four takes both passes at once if
// they have at most two taps.
#pragma once

#include "ops/image/kernel/host_rows.hpp"

namespace foveal {

/// A value that resampling reads or writes takes about as long as copying so many bytes.
inline constexpr Index resampling_cost = 8;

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

  /// A row that `run` gives holds the content's columns in the output's order, within so many elements.
  Index row_length() const { return lanes_ * pitch_; }
  RowFormat format() const {
    return keeps_pixels_ ? RowFormat{dtype, lanes_, 1} : RowFormat{dtype, 1, pitch_};
  }

  /// Calls `use(y, row)` for output rows [begin, end), which lie within the content, in either order.
  void run(Index image, int begin, int end, FunctionRef<int, const Pixel*> use);

  /// Blend::across for whole rows of floating-point sums that it rounds. `to` may be `from`.
  void round_rows(const Between* from, Between* to, int rows) const;

 private:
  // Elements of a source row, counted from lane 0 of its position 0.
  struct Range {
    Index begin;
    Index end;
  };

  // The taps of some positions along an axis.
  struct Weighing {
    Weighing(HostScratch& scratch, const Filter& filter, Index positions);
    void set(const Filter& filter, Blend<Sum> blend, Index entry, int position);

    bool is_narrow;
    int most_taps;  // in whole steps of the sums
    Index pitch;
    Taps* taps;
    Between* weights;  // [entry][pitch], as put_weight stores them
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
  void blend_pixels(const Pixel* const* rows, int begin, int end, Between* to) const;
  void blend_both_ways(const Pixel* const* rows, Index ahead, int entry) const;
  void do_band(Index image, const int* rows, int count, Between* to);
  void run_both_ways(Index image, FunctionRef<int, const Pixel*> use);
  void plan_rows(Frames::Span rows);
  int row_at(int entry) const {
    return job_.y.direction > 0 ? planned_.begin + entry : planned_.end - 1 - entry;
  }
  void blend_down(int entry, int slot);

  const ImageJob& job_;
  Blend<Sum> blend_;
  int lanes_;
  const Pixel* source_fills_;
  int group_lanes_;  // read together
  bool goes_both_ways_;
  bool keeps_pixels_;
  int width_;
  Index pitch_;
  Weighing across_;
  Weighing down_;  // of the planned rows, from the top of the source
  int chunk_columns_;
  int ring_rows_;
  Frames::Span positions_;  // that any column blends
  Range row_range_;
  Pixel* staging_ = nullptr;
  Between* turned_;
  Between* ring_;         // [ring_rows_][lane][pitch_]
  Frames::Span planned_;  // the output rows of the last run
  int* needed_;           // the source rows that they blend, from the top
  int needed_count_ = 0;
  int* slots_;  // for each, how many of those lie above its first tap
  const Between** tap_rows_;
  Pixel* result_;
};

}  // namespace foveal
