// Resampling on the host for filters of one tap, which only picks pixels and so keeps their dtype.
#pragma once

#include "ops/image/kernel/host_rows.hpp"

namespace foveal {

/// It is used as Resampler is (host_resampler.hpp).
class NearestResampler {
 public:
  using Pixel = std::byte;

  static bool takes(const ImageJob& job) {
    return job.y.filter.most_taps() == 1 && job.x.filter.most_taps() == 1 && job.x.source_frames.pads == 0;
  }

  NearestResampler(HostScratch& scratch, const ImageJob& job, DType dtype, int lanes, bool past_cache);

  RowFormat format() const { return format_; }
  void run(Index image, int begin, int end, FunctionRef<int, const Pixel*> use) const;

 private:
  void place_windows(HostScratch& scratch);
  void shuffle(const std::byte* from, std::byte* to) const;
  void pick(const std::byte* from, std::byte* to) const;

  const ImageJob& job_;
  RowFormat format_;
  int lines_;  // that are picked apart: one of whole pixels, or one for each lane
  int width_;
  Index run_;           // the bytes of a pixel in a line
  Index lowest_lane_;   // in bytes, from lane 0
  Index* offsets_;      // of each column's run, in bytes
  Frames::Span loose_;  // the columns that may be read up to a power of two
  Index prefetched_;    // the bytes of each line
  std::byte* result_;

  // Small pixels that lie close are shuffled instead: each 16 bytes come from so many of the source,
  // times 16.
  int windows_ = 0;
  Index* starts_ = nullptr;        // [16 bytes of a line]
  std::uint8_t* picks_ = nullptr;  // [vector][window][byte]
};

}  // namespace foveal
