// The host's inner loop: scans a block of taps for every lane of some SIMD vectors.
#pragma once

#include "ops/pooling/plan.hpp"

namespace foveal::pooling {

/// One vector's worth of windows.
struct Site {
  Index from;  // where its lanes lie side by side in the input, from the scan's start
  Index to;    // where its results go
};

/// The taps of a scan along one axis.
struct ScanAxis {
  Index count = 1;
  Index step = 0;     // in elements
  int code_step = 0;  // a tap's code is the sum of these over the axes
};

/// Sums run in scan order. All lanes of a vector are stored, so results need that much room after the last
/// site.
struct Scan {
  const void* start = nullptr;
  const void* end = nullptr;  // of the input; lanes beyond it are not read
  ScanAxis d, h, w;
  std::span<const Site> sites;
  std::int32_t word_order[8] = {0, 1, 2, 3,
                                4, 5, 6, 7};  // where in a vector each four bytes of its results come from
  double divisor = 1;
  bool propagate_nan = true;
  void* values = nullptr;   // of the scanner's lane dtype
  void* codes = nullptr;    // of the maxima, as signed integers of the same size
  std::intptr_t ahead = 0;  // the address to prefetch from, in each slice; it may lie beyond the input
  Index ahead_bytes = 0;    // for each site
};

struct Scanner {
  void (*scan)(const Scan&);
  DType lane_dtype;  // f32, f64 or i64
  int lanes;
};

/// Codes are stored only for `indexed` maxima.
Scanner scanner_for(DType dtype, bool average, bool indexed);

}  // namespace foveal::pooling
