// The host's inner loop: scans a list of taps for every lane of some SIMD vectors.
#pragma once

#include <array>

#include "ops/pooling/plan.hpp"

namespace foveal::pooling {

/// One vector's worth of windows.
struct Site {
  Index from;  // where its lanes lie side by side in the input, from the scan's start
  Index to;    // where its results go
};

struct Tap {
  Index offset;  // from the site, in elements
  Index code;    // tells which tap won; codes rise in scan order
};

/// Codes of values are less than this, and those of padding are not.
inline constexpr int padding_code = 1 << 30;

/// For each byte of a vector, the byte that it is taken from, which is no earlier one.
using ByteOrder = std::array<std::uint8_t, 32>;

/// Memory that a scan fetches for later ones, a little with each site. It may lie beyond the input.
struct Ahead {
  std::intptr_t address = 0;
  Index bytes_a_site = 0;
  Index slices = 0;
  Index slice_bytes = 0;
};

/// Sums run in the order of the taps. All lanes of a vector are stored, site after site, so results need that
/// much room after the last.
struct Scan {
  const void* start = nullptr;
  const void* end = nullptr;  // of the input; lanes beyond it are not read
  std::span<const Tap> taps;
  std::span<const Site> sites;       // none lies beyond the last
  const ByteOrder* order = nullptr;  // of the results, if it is not that of the lanes
  bool propagate_nan = true;
  double divisor = 1;
  const void* divisors = nullptr;     // in place of that, one for each result
  const void* given_codes = nullptr;  // for a merge: one for each value, to which its tap's is added
  Index first_code = 0;               // is added to the winners'
  void* values = nullptr;             // of the scanner's lane dtype
  void* codes = nullptr;              // of the maxima, as signed integers of the same size
  Ahead ahead;
};

enum class Reduction : std::uint8_t {
  mean,
  maximum,
  numbers,  // the maximum of values of a lane dtype, none of which is NaN
  indexed,  // the maximum and its code
  merge     // the same from values that have codes already, and are of a lane dtype
};

struct Scanner {
  /// Tells whether a maximum may be -0 or have met a NaN: only then does the order of taps show in values.
  bool (*scan)(const Scan&);
  DType lane_dtype;  // f32, f64 or i64; plain maxima of integers keep their own
  int lanes;
};

Scanner scanner_for(DType dtype, Reduction reduction);

}  // namespace foveal::pooling
