// The SIMD lanes share one pixel's window. It is cut into blocks, whose results merge as doubles or as
// Candidates. It takes any pooling. The unit is an output pixel.
#include <algorithm>
#include <numeric>

#include "ops/pooling/host_parts.hpp"

namespace foveal::pooling {
namespace {

Scanner scanner_of(const Rule& rule) {
  return scanner_for(rule.dtype, rule.average ? Reduction::mean : Reduction::indexed);
}

// Adjacent taps are read as the channels of one wide tap, until that fills whole vectors.
Index pixels_abreast(const Plan& plan, const Scanner& scanner) {
  const Index lanes = Index{scanner.lanes} * (plan.w.reach() >= 1024 ? 4 : 1);
  return plan.w.dilation == 1 && plan.inner < lanes ? lanes / std::gcd(lanes, plan.inner) : 1;
}

// Part is one of Total and Candidate.
template <class Part>
class LanesAWindow {
 public:
  explicit LanesAWindow(const HostWork& work)
      : work_(work),
        plan_(work.plan.merged()),
        rule_(work.rule),
        scanner_(scanner_of(rule_)),
        scan_(work.scan()),
        abreast_(pixels_abreast(plan_, scanner_)),
        w_step_(plan_.w.step() * plan_.inner * abreast_),
        h_step_(plan_.h.step() * plan_.w.length * plan_.inner),
        taps_(scratch_, block_taps, {}, {h_step_, block_taps}, {w_step_, 1}) {
    const Plan& plan = plan_;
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
  }

  void run(Index begin, Index end) {
    for (Index pixel = begin; pixel < end; pixel += together_) {
      const Window window(plan_, pixel);
      pixels_ = std::min(together_, end - pixel);
      std::fill_n(parts_, pixels_ * plan_.inner, Part{});
      const Index wide_taps = window.w.count / abreast_;
      const Index rest = window.w.count - wide_taps * abreast_;
      for (Index z = 0; z < window.d.count; ++z) {
        const Index start = window.first + z * plan_.d.step() * plan_.h.length * plan_.w.length * plan_.inner;
        for (Index x = 0; x < wide_taps; x += block_taps) {
          merge_column(start + x * w_step_, window.h.count, std::min<Index>(block_taps, wide_taps - x),
                       abreast_);
        }
        if (rest > 0) merge_column(start + wide_taps * w_step_, window.h.count, 1, rest);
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
    for (Index y = 0; y < rows; y += block_rows) {
      const Index first = start + y * h_step_;
      scan_.start = work_.element(first);
      scan_.taps = taps_.of(1, std::min(block_rows, rows - y), taps);
      const Index bytes = size_of(rule_.dtype);
      scan_.ahead = {reinterpret_cast<std::intptr_t>(scan_.start) + together_ * plan_.volume() * bytes,
                     taps * scanner_.lanes * bytes, together_ > 1 && taps > 1 ? 1 : 0};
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
            const Index tap = code / block_taps * h_step_ + code % block_taps * w_step_;
            part.merge(Candidate::of(value, first + k * plan_.volume() + tap + i, rule_.propagate_nan));
          }
        }
        parts_[k * inner + c] = part;
      }
    }
  }

  const HostWork& work_;
  const Plan plan_;
  const Rule rule_;
  const Scanner scanner_;
  Scan scan_;
  const Index abreast_;  // pixels of a wide tap
  const Index w_step_;
  const Index h_step_;
  Index width_;         // a wide tap's values, rounded up to whole vectors
  Index together_ = 1;  // the most output pixels of a scan
  Index pixels_ = 1;
  HostScratch scratch_;
  TapList taps_;
  Site* sites_;
  Part* parts_;
};

double cost(const HostWork& work) {
  const Plan plan = work.plan.merged();
  const Scanner scanner = scanner_of(work.rule);
  const Index abreast = pixels_abreast(plan, scanner);
  const auto taps = static_cast<double>(plan.d.reach() * plan.h.reach() * divide_up(plan.w.reach(), abreast));
  const Index sites = divide_up<Index>(abreast * plan.inner, scanner.lanes);
  const bool is_alone = plan.windows() > 1;
  const double merges = static_cast<double>(abreast * plan.inner) * (work.rule.average ? 2 : 12);
  return static_cast<double>(plan.w.outputs) *
         (taps * static_cast<double>(is_alone ? round_up<Index>(sites, 4) : sites) *
              (work.rule.average ? 1 : 1.5) +
          static_cast<double>(plan.d.reach()) * (merges + (is_alone ? 3 * scan_cost : 0)));
}

Index units(const HostWork& work) { return work.plan.outer * work.plan.windows(); }

void run(const HostWork& work, Index begin, Index end) {
  if (work.rule.average) return LanesAWindow<Total>(work).run(begin, end);
  LanesAWindow<Candidate>(work).run(begin, end);
}

}  // namespace

const HostKernel shared_windows{"windows are large, so SIMD lanes share each", cost, units, run};

}  // namespace foveal::pooling
