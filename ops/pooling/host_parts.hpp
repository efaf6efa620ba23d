// The host's three kernels, and the parts that they are made of.
#pragma once

#include "backends/host_loops.hpp"
#include "backends/lines.hpp"
#include "ops/pooling/host_vectors.hpp"

namespace foveal::pooling {

/// One sample's work for a kernel.
struct HostWork {
  Plan plan;
  Rule rule;
  Scanner scanner;  // for the rule
  bool past_cache = false;
  bool prefetches = false;

  const void* element(Index offset) const {
    return static_cast<const std::byte*>(plan.input) + offset * size_of(rule.dtype);
  }

  /// A scan of the input, without its taps, sites and results.
  Scan scan() const {
    Scan scan;
    scan.end = element(plan.outer * plan.volume());
    scan.propagate_nan = rule.propagate_nan;
    return scan;
  }

  /// What neighbouring pixels' indices differ by.
  Index index_pitch() const { return rule.flat_indices ? plan.inner : 1; }

  /// What the next rows of windows add to `rows` rows that start at `first` and have these taps, for `sites`
  /// sites that take the `count` pixels from `x` on.
  Ahead ahead(Index first, Index rows, const Taps<Index>& d, const Taps<Index>& h, Index x, Index count,
              Index sites) const;
};

struct HostKernel {
  const char* why;
  double (*cost)(const HostWork&);  // of an output row, roughly in loads of a vector; infinite if it is unfit
  Index (*units)(const HostWork&);
  void (*run)(const HostWork&, Index begin, Index end);
};

extern const HostKernel whole_windows;
extern const HostKernel columns_first;
extern const HostKernel shared_windows;

/// What a site costs besides its taps, and a scan besides its sites.
inline constexpr double site_cost = 4;
inline constexpr double scan_cost = 60;

/// Longer sums drift in f32.
inline constexpr Index most_taps = 4096;

/// A few of these add up to less than padding_code.
inline constexpr Index most_code = padding_code / 4;

/// Whether a scan can take the taps of whole windows, or else of their columns, and has codes for them.
bool fits_a_scan(const HostWork& work, bool whole);

/// The outputs along an axis whose windows padding does not cut.
struct Uncut {
  Index begin, end;
  explicit Uncut(const Axis& axis);

  /// How many windows from the `first` on are alike: uncut ones, or one that is cut.
  Index run(Index first) const { return first >= begin && first < end ? end - first : 1; }
};

/// A row of the output, and where its windows lie.
class RowCursor {
 public:
  /// `row` counts through [outer, d, h] of the output.
  RowCursor(const Plan& plan, Index row)
      : plan_(&plan),
        y_(Window::next_digit(row, plan.h.outputs)),
        z_(Window::next_digit(row, plan.d.outputs)),
        outer_(row) {
    d = plan.d.window(z_);
    h = plan.h.window(y_);
  }

  /// The start of the first input row that it reads: in pixels of its plane, and in elements of the input.
  Index pixel() const { return (d.first * plan_->h.length + h.first) * plan_->w.length; }
  Index offset() const { return outer_ * plan_->volume() + pixel() * plan_->inner; }

  void skip_planes(Index count) { outer_ += count; }

  Index y() const { return y_; }

  /// At most to the end of its slice.
  void advance(Index rows = 1) {
    y_ += rows;
    if (y_ == plan_->h.outputs) {
      y_ = 0;
      if (++z_ == plan_->d.outputs) z_ = 0, ++outer_;
      d = plan_->d.window(z_);
    }
    h = plan_->h.window(y_);
  }

  Taps<Index> d{}, h{};

 private:
  const Plan* plan_;
  Index y_, z_, outer_;
};

/// The taps of a block, in scan order.
class TapList {
 public:
  struct Step {
    Index offset = 0;
    Index code = 0;
  };

  TapList(HostScratch& scratch, Index most, Step d, Step h, Step w)
      : taps_(scratch.take<Tap>(most)), steps_{d, h, w} {}

  /// Those of the work's windows, whose codes are differences of indices.
  TapList(HostScratch& scratch, Index most, const HostWork& work);

  std::span<const Tap> of(Index d, Index h, Index w) {
    if (counts_[0] != d || counts_[1] != h || counts_[2] != w) list(d, h, w);
    return {taps_, static_cast<std::size_t>(d * h * w)};
  }

 private:
  void list(Index d, Index h, Index w);

  Tap* taps_;
  Step steps_[3];
  Index counts_[3]{};
};

/// The sites of neighbouring windows along W. A vector holds neighbouring input values: channels of one
/// pixel, or several pixels, of which those that start no window are dropped at the end.
class RowSites {
 public:
  explicit RowSites(const HostWork& work);

  Index count(Index windows) const {
    return stride_ == 1 ? divide_up(windows * inner_, lanes_) : divide_up(windows, pixels_) * vectors_;
  }

  /// Gives the end of what it wrote.
  Site* place(Site* sites, Index windows, Site first) const;

  /// For Scan::order; `room` holds it.
  const ByteOrder* order(ByteOrder& room) const;

 private:
  Index inner_;
  Index stride_;
  Index lanes_;
  Index lane_bytes_;
  Index pixels_;   // of one vector
  Index vectors_;  // of one pixel
};

/// Takes scans' results to the outputs, front to back.
class Results {
 public:
  /// For elements [first, end) of the output, up to `most` at a time.
  Results(HostScratch& scratch, const HostWork& work, Index most, Index first, Index end);

  /// Where scans put the next `count` values: straight in the output, if that has room for whole vectors.
  std::byte* values(Index count) {
    is_in_place_ = may_be_in_place_ && left_ - count >= work_.scanner.lanes;
    return is_in_place_ ? output_.piece<std::byte>() : values_;
  }

  /// For a maximum's index to be `base` + its start + its code, gives the starts of `windows` windows of a
  /// row, from value `at` on.
  void number(Index at, Index windows, Index first_start);

  void write_values(Index count);
  void write_indices(Index base, Index count);

  std::byte* const codes;

 private:
  template <class Lane, class T>
  void write_narrowed(Index count);
  template <class Code, class Int>
  void write_indices_as(Index base, Index count);

  const HostWork& work_;
  std::byte* values_;
  const bool may_be_in_place_;
  bool is_in_place_ = false;
  Index left_;
  int* starts_;
  LineWriter output_;
  LineWriter indices_;
};

}  // namespace foveal::pooling
