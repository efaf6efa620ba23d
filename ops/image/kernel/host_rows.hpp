// The end of the image kernel on the host: takes a row of pixels through the value steps to the output.
#pragma once

#include <optional>

#include "backends/lines.hpp"
#include "backends/pixel_shuffle.hpp"
#include "ops/image/kernel/job.hpp"

namespace foveal {

/// How the pixels of a row lie in memory, in the order of the output. Strides are in elements.
struct RowFormat {
  DType dtype;
  Index pixel_stride;
  Index lane_stride;
};

/// Works in pieces that stay in the first-level cache.
template <class Real>
class RowWriter {
 public:
  static bool takes(const Program<Real>& program, const ImageJob& job);

  /// `ahead`, if not 0, is how many bytes ahead of the pixels in hand to prefetch.
  RowWriter(HostScratch& scratch, const Program<Real>& program, const ImageJob& job, RowFormat format,
            bool past_cache, Index ahead);
  RowWriter(const RowWriter&) = delete;
  RowWriter& operator=(const RowWriter&) = delete;
  ~RowWriter() { std::ranges::destroy(writers_); }

  /// Writes columns [begin, end) of an output row. `content` is lane 0 of the row's first pixel within the
  /// content.
  void write(Index image, int y, int begin, int end, const void* content);

 private:
  void write_planes(Index image, int y, Frames::Span columns, Frames::Span planes, const void* content);
  LineWriter& writer_at(int plane, std::byte* to);
  void fill(LineWriter& writer, int plane, int layer, Index pixels);
  void convert(LineWriter& writer, int plane, const std::byte* from, Index pixels);
  const Real* lane_values(int lane, const std::byte* from, Index pixels, Real* last_target,
                          LineWriter* writer = nullptr);
  const Real* gray_values(const std::byte* from, Index pixels);
  const Real* apply_steps(const ValueStep<Real>* steps, int step_count, int pitch, const void* from,
                          bool from_u8, Index count, Real* last_target, LineWriter* writer = nullptr);

  static constexpr int most_writers = 8;

  const Program<Real>& program_;
  const ImageJob& job_;
  RowFormat format_;
  Index ahead_;
  int planes_;
  int pixel_lanes_;    // in a plane
  bool ends_in_step_;  // whose results are stored as they are
  Index piece_pixels_;
  std::optional<PixelShuffle> shuffle_;
  std::byte* shuffled_;
  Real* line_;
  Real* gray_;
  Real* tables_ = nullptr;      // for whole pixels: [step][shifts, scales][element of a piece]
  std::byte* fills_ = nullptr;  // [pad][plane][element of a piece]
  std::span<LineWriter> writers_;
};

}  // namespace foveal
