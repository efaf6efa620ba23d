// Resampling of bytes on the host, for filters of at most two taps.
//
// Byte shuffles gather each result's taps straight from two source rows, so nothing lies between the passes.
#pragma once

#include "ops/image/kernel/host_rows.hpp"

namespace foveal {

/// It is used as Resampler is (host_resampler.hpp), and gives the same bytes.
class TwoTapResampler {
 public:
  using Pixel = std::uint8_t;

  static bool takes(const ImageJob& job, Blend<int> blend, int lanes);

  TwoTapResampler(HostScratch& scratch, const ImageJob& job, int lanes);

  RowFormat format() const { return {DType::u8, 1, pitch_}; }
  void run(Index image, int begin, int end, FunctionRef<int, const Pixel*> use) const;

 private:
  struct Rows {
    const Pixel* taps[2];
    std::int16_t weights[2];
  };

  Rows rows_of(Index image, int y) const;
  void place_windows(const Index* taps);

  template <int Windows>
  void blend(const Rows& rows, const Rows& next, int first_lane) const;

  const ImageJob& job_;
  int lanes_;
  int group_lanes_;  // read together
  Index pitch_;
  std::int16_t* weights_;  // two for each column

  // Every four columns take their taps from so many windows of 16 source bytes: 1, 2 or 4.
  int windows_ = 1;
  Index* starts_ = nullptr;  // [vector][window][16 bytes of the vector]
  Pixel* picks_ = nullptr;   // [vector][window][byte]
  Pixel* result_;
};

}  // namespace foveal
