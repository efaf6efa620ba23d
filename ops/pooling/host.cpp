// Pooling on the host: decides which values the lanes of a vector stand for.
#include <algorithm>
#include <numeric>

#include "backends/host_loops.hpp"
#include "backends/lines.hpp"
#include "ops/pooling/host_vectors.hpp"

namespace foveal::pooling {
namespace {

const void* element(const Plan& plan, const Rule& rule, Index offset) {
  return static_cast<const std::byte*>(plan.input) + offset * size_of(rule.dtype);
}

// A scan of the plan's input whose taps are those of its windows.
Scan scan_of(const Plan& plan, const Rule& rule) {
  Scan scan;
  scan.end = element(plan, rule, plan.outer * plan.volume());
  scan.w.step = plan.w.step() * plan.inner;
  scan.h.step = plan.h.step() * plan.w.length * plan.inner;
  scan.d.step = plan.d.step() * plan.h.length * plan.w.length * plan.inner;
  scan.propagate_nan = rule.propagate_nan;
  return scan;
}

// Passes `count` values of type T to `writer`; `fill(to, first, count)` makes each piece of them.
template <class T, class Fill>
void write_pieces(LineWriter& writer, Index count, const Fill& fill) {
  constexpr Index most = LineWriter::most_bytes / sizeof(T);
  for (Index first = 0; first < count; first += most) {
    const Index piece = std::min(most, count - first);
    fill(writer.piece<T>(), first, piece);
    writer.advance(piece * Index{sizeof(T)});
  }
}

// Each lane scans a window of its own. A vector holds neighbouring input values: channels of one pixel, or
// several pixels, of which those that start no window are dropped at the end. Its unit is a tile of an output
// row.
class WindowALane {
 public:
  static Index tile_pixels(const Plan& plan) {
    return std::clamp<Index>(1024 / plan.inner, 1, plan.w.outputs);
  }
  static Index units(const Plan& plan) {
    return plan.outer * plan.d.outputs * plan.h.outputs * divide_up(plan.w.outputs, tile_pixels(plan));
  }

  static Index pixels_a_vector(const Plan& plan, int lanes) {
    return plan.inner >= lanes || plan.w.outputs == 1
               ? 1
               : (lanes - plan.inner) / (plan.w.stride * plan.inner) + 1;
  }

  WindowALane(const Plan& plan, const Rule& rule, bool past_cache)
      : plan_(plan),
        rule_(rule),
        scanner_(scanner_for(rule.dtype, rule.average, rule.indexed)),
        lane_bytes_(size_of(scanner_.lane_dtype)),
        tile_(tile_pixels(plan)),
        pixels_(pixels_a_vector(plan, scanner_.lanes)),
        vectors_(divide_up<Index>(plan.inner, scanner_.lanes)),
        index_pitch_(rule.flat_indices ? plan.inner : 1),
        first_whole_(divide_up(plan.w.leading, plan.w.stride)),
        scan_(scan_of(plan, rule)),
        sites_(scratch_.take<Site>(tile_ * vectors_)),
        values_(scratch_.take<std::byte>(tile_ * plan.inner * lane_bytes_)),
        codes_(rule.indexed ? scratch_.take<std::byte>(tile_ * plan.inner * lane_bytes_) : values_),
        starts_(scratch_.take<int>(rule.indexed ? tile_ * plan.inner : 0)),
        output_(plan.output, past_cache),
        indices_(plan.indices, past_cache && rule.indexed) {
    const Index room = plan.w.length + plan.w.leading - plan.w.span();
    end_whole_ = room < 0 ? 0 : room / plan.w.stride + 1;
    place_sites();
    if (rule.indexed) number_taps();
  }

  void run(Index begin, Index end) {
    const Index tiles = divide_up(plan_.w.outputs, tile_);
    Index x = begin % tiles * tile_;
    Index row = begin / tiles;
    const Index first = (row * plan_.w.outputs + x) * plan_.inner;
    output_.seek(static_cast<std::byte*>(plan_.output) + first * size_of(rule_.output_dtype()));
    if (rule_.indexed)
      indices_.seek(static_cast<std::byte*>(plan_.indices) + first * (rule_.wide_indices ? 8 : 4));
    Index y = Window::next_digit(row, plan_.h.outputs);
    Index z = Window::next_digit(row, plan_.d.outputs);
    for (Index unit = begin; unit < end; ++unit) {
      pool_tile(row, plan_.d.window(z), plan_.h.window(y), x);
      x += tile_;
      if (x < plan_.w.outputs) continue;
      x = 0;
      if (++y < plan_.h.outputs) continue;
      y = 0;
      if (++z < plan_.d.outputs) continue;
      z = 0;
      ++row;
    }
  }

 private:
  void place_sites() {
    const Index inner = plan_.inner;
    Site* site = sites_;
    for (Index x = 0; x < tile_; x += pixels_) {
      for (Index c = 0; c < inner; c += scanner_.lanes)
        *site++ = {x * plan_.w.stride * inner + c, x * inner + c};
    }
    if (pixels_ == 1) return;
    const Index words = lane_bytes_ / 4;
    for (Index i = 0; i < pixels_ * inner * words; ++i) {
      const Index pixel = i / (inner * words);
      scan_.word_order[i] = static_cast<int>(i + pixel * (plan_.w.stride - 1) * inner * words);
    }
  }

  // An index is the sum of its run's first index, its window's start within the run, and its tap's code.
  void number_taps() {
    const Index per_index = plan_.inner / index_pitch_;
    scan_.w.code_step = static_cast<int>(scan_.w.step / per_index);
    scan_.h.code_step = static_cast<int>(scan_.h.step / per_index);
    scan_.d.code_step = static_cast<int>(scan_.d.step / per_index);
    int* start = starts_;
    for (Index x = 0; x < tile_; ++x) {
      for (Index c = 0; c < plan_.inner; ++c) {
        *start++ = static_cast<int>(x * plan_.w.stride * index_pitch_ + (rule_.flat_indices ? c : 0));
      }
    }
  }

  void pool_tile(Index outer, const Taps<Index>& d, const Taps<Index>& h, Index first_x) {
    const Index end_x = std::min(first_x + tile_, plan_.w.outputs);
    const Index row_pixel = (d.first * plan_.h.length + h.first) * plan_.w.length;
    const Index row = outer * plan_.volume() + row_pixel * plan_.inner;
    scan_.d.count = d.count;
    scan_.h.count = h.count;
    // A run is either windows that lie wholly in the row, or one that does not.
    for (Index x = first_x; x < end_x;) {
      const Index run = x >= first_whole_ && x < end_whole_ ? std::min(end_whole_, end_x) - x : 1;
      const Taps<Index> w = plan_.w.window(x);
      const Index start = row + w.first * plan_.inner;
      scan_.start = element(plan_, rule_, start);
      scan_.w.count = w.count;
      scan_.sites = {sites_, static_cast<std::size_t>(
                                 (run == 1 || pixels_ == 1 ? run : divide_up(run, pixels_)) * vectors_)};
      scan_.divisor = rule_.divisor<double>(d, h, w);
      scan_.values = values_ + (x - first_x) * plan_.inner * lane_bytes_;
      scan_.codes = codes_;
      aim_prefetch(row, w.first);
      scanner_.scan(scan_);
      if (rule_.indexed) write_indices(rule_.flat_indices ? start : row_pixel + w.first, run * plan_.inner);
      x += run;
    }
    write_values((end_x - first_x) * plan_.inner);
  }

  // The rows that the next row of windows adds are fetched front to back while this one is scanned.
  void aim_prefetch(Index row, Index x) {
    constexpr Index lead_bytes = 2048;
    const Index rows = plan_.h.outputs > 1 ? plan_.h.stride : 1;
    if (rows > plan_.h.kernel || plan_.w.stride > plan_.w.kernel || rows > 8) return;
    const Index bytes = size_of(rule_.dtype);
    const Index rows_before = plan_.h.outputs > 1 ? (scan_.h.count - 1) * plan_.h.step() + 1 : 0;
    scan_.ahead = reinterpret_cast<std::intptr_t>(plan_.input) +
                  (row + (rows_before * plan_.w.length + x * rows) * plan_.inner) * bytes + lead_bytes;
    scan_.ahead_bytes = std::min<Index>(plan_.inner, scanner_.lanes) * pixels_ *
                        std::min(plan_.w.stride, scan_.w.count) * rows * bytes;
  }

  void write_values(Index count) {
    if (scanner_.lane_dtype == rule_.output_dtype()) return output_.append(values_, count * lane_bytes_);
    if (rule_.average && lane_bytes_ == 8) return write_narrowed<double, float>(count);
    with_type(rule_.dtype, [&]<class T>(T) {
      if constexpr (sizeof(T) < sizeof(RealOf<T>)) write_narrowed<RealOf<T>, T>(count);
    });
  }

  template <class Lane, class T>
  void write_narrowed(Index count) {
    const auto* values = reinterpret_cast<const Lane*>(values_);
    write_pieces<T>(output_, count, [&](T* to, Index first, Index piece) {
      if constexpr (std::is_integral_v<T>) {  // a maximum is whole and in range already
        std::transform(values + first, values + first + piece, to,
                       [](Lane value) { return static_cast<T>(value); });
      } else {
        narrow_line(values + first, to, piece);
      }
    });
  }

  void write_indices(Index base, Index count) {
    if (lane_bytes_ == 4) {
      rule_.wide_indices ? write_indices_as<int, Index>(base, count)
                         : write_indices_as<int, int>(base, count);
    } else {
      rule_.wide_indices ? write_indices_as<Index, Index>(base, count)
                         : write_indices_as<Index, int>(base, count);
    }
  }

  template <class Code, class Int>
  void write_indices_as(Index base, Index count) {
    const auto* codes = reinterpret_cast<const Code*>(codes_);
    const int* starts = starts_;
    write_pieces<Int>(indices_, count, [=](Int* __restrict to, Index first, Index piece) {
      for (Index i = 0; i < piece; ++i)
        to[i] = static_cast<Int>(base) + static_cast<Int>(starts[first + i] + codes[first + i]);
    });
  }

  const Plan plan_;
  const Rule rule_;
  const Scanner scanner_;
  const Index lane_bytes_;
  const Index tile_;     // pixels
  const Index pixels_;   // of one vector
  const Index vectors_;  // of one pixel
  const Index index_pitch_;
  const Index first_whole_;  // the windows that padding does not cut along W
  Index end_whole_ = 0;
  Scan scan_;
  HostScratch scratch_;
  Site* sites_;
  std::byte* values_;
  std::byte* codes_;
  int* starts_;
  LineWriter output_;
  LineWriter indices_;
};

// The lanes share one pixel's window. It is cut into blocks, whose results merge as doubles or as Candidates.
// Part is one of Total and Candidate; the unit is an output pixel.
template <class Part>
class LanesAWindow {
 public:
  LanesAWindow(const Plan& plan, const Rule& rule)
      : plan_(plan),
        rule_(rule),
        scanner_(scanner_for(rule.dtype, rule.average, true)),
        scan_(scan_of(plan, rule)) {
    // Adjacent taps are read as the channels of one wide tap, until that fills whole vectors.
    const Index lanes = Index{scanner_.lanes} * (plan.w.reach() >= 1024 ? 4 : 1);
    if (plan.w.dilation == 1 && plan.inner < lanes) abreast_ = lanes / std::gcd(lanes, plan.inner);
    width_ = round_up<Index>(abreast_ * plan.inner, scanner_.lanes);
    // Small planes of one window each are alike, so several share the cost of a scan.
    if (plan.windows() == 1) together_ = std::clamp<Index>(4096 / plan.volume(), 1, 64);
    sites_ = scratch_.take<Site>(together_ * width_ / scanner_.lanes);
    Site* site = sites_;
    for (Index k = 0; k < together_; ++k) {
      for (Index c = 0; c < width_; c += scanner_.lanes) *site++ = {k * plan.volume() + c, k * width_ + c};
    }
    parts_ = scratch_.take<Part>(together_ * plan.inner);
    scan_.values = scratch_.take<Index>(together_ * width_);
    scan_.codes = scratch_.take<Index>(together_ * width_);
    scan_.w.step *= abreast_;
    scan_.w.code_step = 1;
    scan_.h.code_step = block_taps;
  }

  void run(Index begin, Index end) {
    for (Index pixel = begin; pixel < end; pixel += together_) {
      const Window window(plan_, pixel);
      pixels_ = std::min(together_, end - pixel);
      std::fill_n(parts_, pixels_ * plan_.inner, Part{});
      const Index wide_taps = window.w.count / abreast_;
      const Index rest = window.w.count - wide_taps * abreast_;
      for (Index z = 0; z < window.d.count; ++z) {
        const Index start = window.first + z * scan_.d.step;
        for (Index x = 0; x < wide_taps; x += block_taps) {
          merge_column(start + x * scan_.w.step, window.h.count, std::min<Index>(block_taps, wide_taps - x),
                       abreast_);
        }
        if (rest > 0) merge_column(start + wide_taps * scan_.w.step, window.h.count, 1, rest);
      }
      store(pixel * plan_.inner, pixels_ * plan_.inner, window.divisor(rule_));
    }
  }

 private:
  static constexpr int block_taps = 128;

  void store(Index first, Index count, double divisor) const {
    if constexpr (std::is_same_v<Part,
                                 Total>) {  // with the dtype settled outside the loop, which then vectorises
      with_type(rule_.dtype, [&](auto type) {
        for (Index i = 0; i < count; ++i)
          Total::Narrow{plan_.output, first + i, parts_[i].sum / divisor}(type);
      });
    } else {
      for (Index i = 0; i < count; ++i) parts_[i].store(plan_, rule_, first + i, divisor);
    }
  }

  // Merges `rows` rows of `taps` wide taps, of which the first `abreast` pixels count.
  void merge_column(Index start, Index rows, Index taps, Index abreast) {
    const Index block_rows = block_taps / taps;
    scan_.sites = {sites_, static_cast<std::size_t>(pixels_ * width_ / scanner_.lanes)};
    scan_.w.count = taps;
    for (Index y = 0; y < rows; y += block_rows) {
      const Index first = start + y * scan_.h.step;
      scan_.start = element(plan_, rule_, first);
      scan_.h.count = std::min(block_rows, rows - y);
      const Index bytes = size_of(rule_.dtype);
      scan_.ahead = reinterpret_cast<std::intptr_t>(scan_.start) + together_ * plan_.volume() * bytes;
      scan_.ahead_bytes = together_ > 1 && taps > 1 ? taps * scanner_.lanes * bytes : 0;
      scanner_.scan(scan_);
      switch (scanner_.lane_dtype) {
        case DType::f32: merge_lanes<float, int>(first, abreast); break;
        case DType::f64: merge_lanes<double, Index>(first, abreast); break;
        default: merge_lanes<Index, Index>(first, abreast);
      }
    }
  }

  template <class Lane, class Code>
  void merge_lanes(Index first, Index abreast) {
    const auto* values = static_cast<const Lane*>(scan_.values);
    const Index inner = plan_.inner;
    for (Index k = 0; k < pixels_; ++k) {
      for (Index c = 0; c < inner; ++c) {
        Part part = parts_[k * inner + c];
        for (Index i = c; i < abreast * inner; i += inner) {
          const Lane value = values[k * width_ + i];
          if constexpr (std::is_same_v<Part, Total>) {
            part.merge({static_cast<double>(value)});
          } else {
            const Index code = static_cast<const Code*>(scan_.codes)[k * width_ + i];
            const Index tap = code / block_taps * scan_.h.step + code % block_taps * scan_.w.step;
            part.merge(Candidate::of(value, first + k * plan_.volume() + tap + i, rule_.propagate_nan));
          }
        }
        parts_[k * inner + c] = part;
      }
    }
  }

  const Plan plan_;
  const Rule rule_;
  const Scanner scanner_;
  Scan scan_;
  Index abreast_ = 1;   // pixels of a wide tap
  Index width_;         // its values, rounded up to whole vectors
  Index together_ = 1;  // the most output pixels of a scan
  Index pixels_ = 1;
  HostScratch scratch_;
  Site* sites_;
  Part* parts_;
};

bool shares_windows(const Plan& plan, const Rule& rule) {
  if (plan.reach() > 4096) return true;  // longer sums drift in f32
  const Index rows =
      (plan.d.reach() - 1) * plan.d.step() * plan.h.length + (plan.h.reach() - 1) * plan.h.step() + 1;
  if (rule.indexed && rows * plan.w.length * plan.inner > highest_of<int>) return true;  // codes are 32-bit
  const int lanes = scanner_for(rule.dtype, rule.average, false).lanes;
  const bool wastes_lanes = 2 * plan.inner * WindowALane::pixels_a_vector(plan, lanes) <= lanes;
  return wastes_lanes && plan.w.dilation == 1 && plan.merged().w.reach() >= 2 * lanes;
}

struct Job {
  Plan plan;
  Rule rule;
  bool shared;
  bool past_cache = false;

  Index size() const { return shared ? plan.outer * plan.windows() : WindowALane::units(plan); }

  // Overlapping windows are more work than their traffic shows.
  Index bytes() const { return std::max(traffic(), plan.output_size() * std::min<Index>(plan.reach(), 64)); }
  Index traffic() const {
    return plan.outer * plan.volume() * size_of(rule.dtype) +
           plan.output_size() * (size_of(rule.output_dtype()) + (rule.indexed ? 4 : 0));
  }

  void operator()(Index begin, Index end) const {
    if (!shared) return WindowALane(plan, rule, past_cache).run(begin, end);
    if (rule.average) return LanesAWindow<Total>(plan, rule).run(begin, end);
    LanesAWindow<Candidate>(plan, rule).run(begin, end);
  }
};

}  // namespace

void pool_on_host(const Context& context, const Rule& rule, std::span<const Plan> plans) {
  PooledVector<Job> jobs;
  jobs.reserve(plans.size());
  Index traffic = 0;
  for (const Plan& plan : plans) {
    const bool shared = shares_windows(plan, rule);
    jobs.push_back({shared ? plan.merged() : plan, rule, shared});
    traffic += jobs.back().traffic();
  }
  for (Job& job : jobs) job.past_cache = exceeds_cache(traffic);
  const char* why =
      jobs[0].shared ? "windows are large, so SIMD lanes share each" : "each SIMD lane scans a window";
  for_each_span<Job>(context, {rule.label(), why}, jobs);
}

}  // namespace foveal::pooling
