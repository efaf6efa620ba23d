#include "ops/pooling/host_vectors.hpp"

#include <algorithm>

#include "backends/lines.hpp"
#include "backends/simd_numbers.hpp"

namespace foveal::pooling {
namespace {

template <class T, bool Average, bool Indexed>
class Scanning {
 public:
  using Lane = std::conditional_t<std::is_same_v<T, Index> && !Average, Index, RealOf<T>>;

  static void run(const Scan& scan) {
    const Scanning self(scan);
    const auto count = static_cast<Index>(scan.sites.size());
    const Index last_tap = (scan.d.count - 1) * scan.d.step + (scan.h.count - 1) * scan.h.step +
                           (scan.w.count - 1) * scan.w.step;
    const Index last_safe = static_cast<const T*>(scan.end) - self.start_ - last_tap - lane_count<Lane>;
    for (Index first = 0; first < count; first += group) {
      for (Index z = 0; z < scan.d.count; ++z) {
        prefetch(
            bits_as<const void*>(scan.ahead + first * scan.ahead_bytes + z * scan.d.step * Index{sizeof(T)}),
            group * scan.ahead_bytes);
      }
      const Site* sites[group];
#pragma GCC unroll 4
      for (int i = 0; i < group; ++i) sites[i] = &scan.sites[std::min(first + i, count - 1)];
      if (sites[group - 1]->from <= last_safe && self.scan_quickly(sites)) continue;
      for (Index i = first; i < std::min(first + group, count); ++i) self.scan_carefully(scan.sites[i]);
    }
  }

 private:
  using Values = Vector<Lane>;
  using Code = hwy::MakeSigned<Lane>;
  using Codes = Vector<Code>;
  static constexpr int group = 4;  // sites in step, which share the loops' overhead
  static constexpr bool has_nans = !Average && !std::is_integral_v<T>;
  static constexpr Lanes<Lane> lanes{};
  static constexpr Lanes<Code> code_lanes{};

  explicit Scanning(const Scan& scan) : scan_(scan), start_(static_cast<const T*>(scan.start)) {}

  // Calls `body(tap, code)` in scan order.
  template <class Body>
  HWY_INLINE void for_each_tap(const Body& body) const {
    const ScanAxis d = scan_.d;
    const ScanAxis h = scan_.h;
    const ScanAxis w = scan_.w;
    const Codes code_step = simd::Set(code_lanes, w.code_step);
    for (Index z = 0; z < d.count; ++z) {
      for (Index y = 0; y < h.count; ++y) {
        Codes code = simd::Set(code_lanes, static_cast<Code>(z * d.code_step + y * h.code_step));
        Index tap = z * d.step + y * h.step;
        const Index end = tap + w.count * w.step;
        do {
          body(tap, code);
          code = simd::Add(code, code_step);
          tap += w.step;
        } while (tap != end);
      }
    }
  }

  static Values start_value(bool propagate_nan) {
    return simd::Set(lanes, Average ? Lane{0} : weakest<Lane>(propagate_nan));
  }

  // Gives up if it may have met a NaN, which keeps the rules for NaNs out of the loop.
  HWY_INLINE bool scan_quickly(const Site* const (&sites)[group]) const {
    const T* from[group];
    Values results[group];
    Codes codes[group];
#pragma GCC unroll 4
    for (int i = 0; i < group; ++i) {
      from[i] = start_ + sites[i]->from;
      results[i] = start_value(true);
      codes[i] = simd::Zero(code_lanes);
    }
    Values witness = simd::Zero(lanes);
    for_each_tap([&](Index tap, Codes code) {
      Values values[group];
#pragma GCC unroll 4
      for (int i = 0; i < group; ++i) {
        values[i] = load_widened<Lane>(from[i] + tap);
        if constexpr (Indexed) {
          codes[i] =
              simd::IfThenElse(simd::RebindMask(code_lanes, simd::Gt(values[i], results[i])), code, codes[i]);
        }
        results[i] = Average ? simd::Add(results[i], values[i]) : greater_or_first(results[i], values[i]);
      }
      if constexpr (has_nans) {
        witness =
            simd::Add(witness, simd::Add(simd::Add(values[0], values[1]), simd::Add(values[2], values[3])));
      }
    });
    if constexpr (has_nans) {
      if (!simd::AllTrue(lanes, simd::Eq(witness, witness))) return false;
    }
#pragma GCC unroll 4
    for (int i = 0; i < group; ++i) store(*sites[i], results[i], codes[i]);
    return true;
  }

  HWY_NOINLINE void scan_carefully(const Site& site) const {
    Values result = start_value(scan_.propagate_nan || !has_nans);
    Codes codes = simd::Zero(code_lanes);
    for_each_tap([&](Index tap, Codes code) {
      const T* from = start_ + site.from + tap;
      T last[lane_count<Lane>]{};
      if (const Index left = static_cast<const T*>(scan_.end) - from; left < lane_count<Lane>) {
        std::copy_n(from, left, last);
        from = last;
      }
      const Values value = load_widened<Lane>(from);
      if constexpr (Average) {
        result = simd::Add(result, value);
      } else {  // as `wins`
        const Values suspect = scan_.propagate_nan ? value : result;
        const auto is_better = simd::Or(simd::Gt(value, result), simd::Not(simd::Eq(suspect, suspect)));
        result = simd::IfThenElse(is_better, value, result);
        codes = simd::IfThenElse(simd::RebindMask(code_lanes, is_better), code, codes);
      }
    });
    store(site, result, codes);
  }

  HWY_INLINE void store(const Site& site, Values result, Codes codes) const {
    if constexpr (Average) result = simd::Div(result, simd::Set(lanes, static_cast<Lane>(scan_.divisor)));
    simd::StoreU(simd::BitCast(lanes, in_order(simd::BitCast(code_lanes, result))), lanes,
                 static_cast<Lane*>(scan_.values) + site.to);
    if constexpr (Indexed)
      simd::StoreU(in_order(codes), code_lanes, static_cast<Code*>(scan_.codes) + site.to);
  }

  HWY_INLINE Codes in_order(Codes vector) const {
    const Lanes<std::int32_t> words;
    return simd::BitCast(code_lanes, simd::TableLookupLanes(simd::BitCast(words, vector),
                                                            simd::SetTableIndices(words, scan_.word_order)));
  }

  const Scan& scan_;
  const T* start_;
};

template <class T, bool Average, bool Indexed>
Scanner scanner() {
  using Lane = typename Scanning<T, Average, Indexed>::Lane;
  const DType real = sizeof(Lane) == 4 ? DType::f32 : DType::f64;
  return {Scanning<T, Average, Indexed>::run, std::is_integral_v<Lane> ? DType::i64 : real, lane_count<Lane>};
}

}  // namespace

Scanner scanner_for(DType dtype, bool average, bool indexed) {
  return with_type(dtype, [&]<class T>(T) {
    if (average) return scanner<T, true, false>();
    return indexed ? scanner<T, false, true>() : scanner<T, false, false>();
  });
}

}  // namespace foveal::pooling
