#include "ops/pooling/host_vectors.hpp"

#include <algorithm>

#include "backends/lines.hpp"
#include "backends/simd_numbers.hpp"

namespace foveal::pooling {
namespace {

// Moves bytes towards the front of a vector. Shuffles stay within 16 bytes, so those from beyond take
// another.
class Shuffle {
 public:
  explicit Shuffle(const ByteOrder* order) {
    if (order == nullptr) return;
    const auto from = simd::LoadU(bytes, order->data());
    const auto half = simd::Set(bytes, 16);
    const auto is_near = simd::And(from, half) == simd::And(simd::Iota(bytes, 0), half);
    const auto within = simd::And(from, simd::Set(bytes, 15));
    near_ = simd::IfThenElse(is_near, within, simd::Set(bytes, 0x80));
    far_ = simd::IfThenElse(is_near, simd::Set(bytes, 0x80), within);
  }

  template <class V>
  HWY_INLINE V operator()(V vector) const {
    const auto all = simd::BitCast(bytes, vector);
    return simd::BitCast(simd::DFromV<V>(),
                         simd::Or(simd::TableLookupBytesOr0(all, near_),
                                  simd::TableLookupBytesOr0(simd::ConcatUpperUpper(bytes, all, all), far_)));
  }

 private:
  static constexpr Lanes<std::uint8_t> bytes{};
  Vector<std::uint8_t> near_ = simd::Zero(bytes);
  Vector<std::uint8_t> far_ = simd::Zero(bytes);
};

// The maxima of two vectors of 16-bit floats, and with `HasCodes` their codes. As signed integers, positive
// floats keep their order and negative ones reverse it. Gives up on a NaN, a tie of 0 and -0, or a long code.
template <bool HasCodes, class T>
HWY_INLINE bool find_maxima_by_bits(const T* const (&from)[2], std::span<const Tap> taps, T* values,
                                    std::uint16_t* codes) {
  if (HasCodes && taps.back().code > highest_of<std::uint16_t>) return false;
  const Lanes<std::int16_t> lanes;
  const Lanes<std::uint16_t> bits;
  const auto load = [&](int i, const Tap& tap) {
    return simd::BitCast(lanes, simd::LoadU(bits, &from[i][tap.offset].bits));
  };
  Vector<std::int16_t> most[2] = {load(0, taps[0]), load(1, taps[0])};
  Vector<std::int16_t> least[2] = {most[0], most[1]};
  auto most_bits = simd::Max(simd::BitCast(bits, most[0]), simd::BitCast(bits, most[1]));
  for (const Tap& tap : taps.subspan(1)) {
    const Vector<std::int16_t> next[2] = {load(0, tap), load(1, tap)};
#pragma GCC unroll 2
    for (int i = 0; i < 2; ++i) {
      most[i] = simd::Max(most[i], next[i]);
      least[i] = simd::Min(least[i], next[i]);
    }
    most_bits = simd::Max(most_bits, simd::Max(simd::BitCast(bits, next[0]), simd::BitCast(bits, next[1])));
  }
  const auto zero = simd::Zero(lanes);
  const auto sign = simd::Set(lanes, lowest_of<std::int16_t>);
  const auto infinity = simd::Set(lanes, static_cast<std::int16_t>(narrow<T>(HUGE_VALF).bits));
  auto is_unsettled =
      simd::Max(simd::Max(most[0], most[1]), simd::BitCast(lanes, most_bits) ^ sign) > infinity;
#pragma GCC unroll 2
  for (int i = 0; i < 2; ++i) {
    is_unsettled = simd::Or(is_unsettled, (most[i] | (least[i] ^ sign)) == zero);
    most[i] = simd::IfThenElse(most[i] < zero, least[i], most[i]);
    simd::StoreU(simd::BitCast(bits, most[i]), bits, &values[i * lane_count<std::int16_t>].bits);
  }
  if (!simd::AllFalse(lanes, is_unsettled)) return false;
  if constexpr (HasCodes) {
    Vector<std::int16_t> first[2] = {zero, zero};
    for (const Tap* tap = taps.data() + taps.size(); tap != taps.data();) {
      --tap;
      const auto code = simd::Set(lanes, static_cast<std::int16_t>(tap->code));
#pragma GCC unroll 2
      for (int i = 0; i < 2; ++i) first[i] = simd::IfThenElse(load(i, *tap) == most[i], code, first[i]);
    }
#pragma GCC unroll 2
    for (int i = 0; i < 2; ++i)
      simd::StoreU(simd::BitCast(bits, first[i]), bits, codes + i * lane_count<std::int16_t>);
  }
  return true;
}

template <class T, Reduction Kind>
class Scanning {
 public:
  static constexpr bool sums = Kind == Reduction::mean;
  static constexpr bool has_codes = Kind == Reduction::indexed || Kind == Reduction::merge;
  using Lane =
      std::conditional_t<std::is_integral_v<T> && !sums && (!has_codes || sizeof(T) == 8), T, RealOf<T>>;

  static bool run(const Scan& scan) {
    const Scanning self{scan, Shuffle(scan.order)};  // a copy, which no store can change
    const Index count = std::ssize(scan.sites);
    const Site* sites = scan.sites.data();
    Site few[group];
    if (count < group) {
      for (Index i = 0; i < group; ++i) few[i] = sites[std::min(i, count - 1)];
      sites = few;
    }
    const Index last_group = std::max<Index>(count - group, 0);
    const Index last_safe =
        static_cast<const T*>(scan.end) - self.start() - scan.taps.back().offset - lane_count<Lane>;
    const auto is_safe = [=](const Site& site) { return site.from <= last_safe; };
    const bool are_safe = is_safe(scan.sites.back());
    const Ahead ahead = scan.ahead;
    Codes least_bits = simd::Zero(code_lanes);
    bool was_careful = false;
    for (Index first = 0; first < count; first += group) {
      for (Index z = 0; z < ahead.slices; ++z) {
        prefetch(bits_as<const void*>(ahead.address + first * ahead.bytes_a_site + z * ahead.slice_bytes),
                 group * ahead.bytes_a_site);
      }
      const Site* next = sites + std::min(first, last_group);
      const bool may_hurry = HWY_LIKELY(are_safe) || std::all_of(next, next + group, is_safe);
      if (HWY_LIKELY(may_hurry && self.scan_quickly(next, least_bits))) continue;
      for (Index i = first; i < std::min(first + group, count); ++i)
        was_careful |= Scanning{scan, self.shuffle}.scan_carefully(sites[i]);
    }
    return was_careful || has_negative_zero(least_bits);
  }

  Scan scan;
  Shuffle shuffle;

 private:
  using Values = Vector<Lane>;
  using Code = hwy::MakeSigned<Lane>;
  using Codes = Vector<Code>;
  static constexpr int group = 4;  // sites in step, which share the loops' overhead
  static constexpr bool has_nans = !sums && Kind != Reduction::numbers && !std::is_integral_v<T>;
  static constexpr Lanes<Lane> lanes{};
  static constexpr Lanes<Code> code_lanes{};

  struct Best {
    Values value;
    Codes code;
  };

  const T* start() const { return static_cast<const T*>(scan.start); }

  static bool has_negative_zero(Codes bits) {
    return has_nans && !simd::AllFalse(code_lanes, bits == simd::Set(code_lanes, lowest_of<Code>));
  }

  HWY_INLINE Best read(const T* from, const Tap& tap) const {
    Codes code = simd::Set(code_lanes, static_cast<Code>(tap.code));
    if constexpr (Kind == Reduction::merge)
      code += simd::LoadU(code_lanes, static_cast<const Code*>(scan.given_codes) + (from - start()));
    return {load_widened<Lane>(from), code};
  }

  // Whether `next` displaces `best`, where neither is NaN.
  HWY_INLINE static auto is_better(const Best& next, const Best& best) {
    if constexpr (Kind == Reduction::merge) {
      const auto is_earlier = simd::RebindMask(lanes, next.code < best.code);
      return simd::Or(next.value > best.value, simd::And(next.value == best.value, is_earlier));
    } else {
      return next.value > best.value;
    }
  }

  template <class Mask>
  HWY_INLINE static Best chosen(Mask takes, const Best& next, const Best& best) {
    return {simd::IfThenElse(takes, next.value, best.value),
            simd::IfThenElse(simd::RebindMask(code_lanes, takes), next.code, best.code)};
  }

  HWY_INLINE static Best combined(const Best& best, const Best& next) {
    if constexpr (sums) {
      return {best.value + next.value, best.code};
    } else if constexpr (Kind == Reduction::merge) {
      return chosen(is_better(next, best), next, best);
    } else if constexpr (Kind == Reduction::indexed) {
      return {greater_or_first(best.value, next.value), chosen(is_better(next, best), next, best).code};
    } else {
      return {greater_or_first(best.value, next.value), best.code};
    }
  }

  // May give up, and leave the sites to scan_carefully.
  HWY_INLINE bool scan_quickly(const Site* sites, Codes& least_bits) const {
    const T* from[group];
    Best best[group];
#pragma GCC unroll 4
    for (int i = 0; i < group; ++i) from[i] = start() + sites[i].from;
    if (!compare_bits(from, best) && !reduce(from, best)) return false;
    if constexpr (has_nans) {
#pragma GCC unroll 4
      for (const Best& each : best) least_bits = simd::Min(least_bits, simd::BitCast(code_lanes, each.value));
    }
    store(sites, best);
    return true;
  }

  // Gives up if it may have met a NaN, which keeps the rules for NaNs out of the loop.
  HWY_INLINE bool reduce(const T* const (&from)[group], Best (&best)[group]) const {
    const Tap* tap = scan.taps.data();
#pragma GCC unroll 4
    for (int i = 0; i < group; ++i) best[i] = read(from[i] + tap->offset, *tap);
    const auto sum_of = [](const Best(&all)[group]) {
      return (all[0].value + all[1].value) + (all[2].value + all[3].value);
    };
    Values witness = sum_of(best);
    for (++tap; tap != scan.taps.data() + scan.taps.size(); ++tap) {
      Best next[group];
#pragma GCC unroll 4
      for (int i = 0; i < group; ++i) {
        next[i] = read(from[i] + tap->offset, *tap);
        best[i] = combined(best[i], next[i]);
      }
      witness += sum_of(next);
    }
    return !has_nans || simd::AllTrue(lanes, simd::Eq(witness, witness));
  }

  // The same for maxima of 16-bit floats, whose bits fill a vector with two adjacent sites.
  HWY_INLINE bool compare_bits(const T* const (&from)[group], Best (&best)[group]) const {
    if constexpr (sums || std::is_arithmetic_v<T>) {
      return false;
    } else {
      constexpr int count = lane_count<Lane>;
      if (from[1] != from[0] + count || from[3] != from[2] + count) return false;
      T values[group * count];
      std::uint16_t codes[group * count]{};
      if (!find_maxima_by_bits<has_codes>({from[0], from[2]}, scan.taps, values, codes)) return false;
#pragma GCC unroll 4
      for (int i = 0; i < group; ++i) {
        best[i] = {load_widened<Lane>(values + i * count),
                   simd::PromoteTo(code_lanes, simd::LoadU(HalfBits(), codes + i * count))};
      }
      return true;
    }
  }

  // Tells what `run` does.
  HWY_NOINLINE bool scan_carefully(const Site& site) const {
    bool met_nan = false;
    const auto read_within = [&](const Tap& tap) {
      const T* from = start() + site.from + tap.offset;
      T last[lane_count<Lane>]{};
      // A site whose lanes all go unused can lie wholly past the end.
      const Index left = std::max<Index>(static_cast<const T*>(scan.end) - from, 0);
      if (left < lane_count<Lane>) from = std::copy_n(from, left, last) - left;
      const Best next = read(from, tap);
      met_nan |= !simd::AllTrue(lanes, simd::Eq(next.value, next.value));
      return next;
    };
    Best best[1] = {read_within(scan.taps[0])};
    for (const Tap& tap : scan.taps.subspan(1)) {
      const Best next = read_within(tap);
      if constexpr (has_nans) {
        best[0] = chosen(is_better_with_nans(next, best[0]), next, best[0]);
      } else {
        best[0] = combined(best[0], next);
      }
    }
    store(&site, best);
    return met_nan || has_negative_zero(simd::BitCast(code_lanes, best[0].value));
  }

  // As `wins`.
  HWY_INLINE auto is_better_with_nans(const Best& next, const Best& best) const {
    const auto is_nan = [](const Best& of) { return simd::Not(simd::Eq(of.value, of.value)); };
    const auto by_nan = is_nan(scan.propagate_nan ? next : best);
    if constexpr (Kind != Reduction::merge) {
      return simd::Or(is_better(next, best), by_nan);
    } else {
      const auto is_data = [](const Best& of) {
        return simd::RebindMask(lanes, of.code < simd::Set(code_lanes, padding_code));
      };
      const auto is_earlier_nan =
          simd::And(simd::And(is_nan(next), is_nan(best)), simd::RebindMask(lanes, next.code < best.code));
      const auto wins = simd::Or(is_better(next, best), simd::AndNot(is_earlier_nan, by_nan));
      return simd::And(is_data(next), simd::Or(wins, simd::Not(is_data(best))));
    }
  }

  template <int Count>
  HWY_INLINE void store(const Site* sites, Best (&results)[Count]) const {
    if (scan.order != nullptr) {
#pragma GCC unroll 4
      for (Best& result : results) result = {shuffle(result.value), shuffle(result.code)};
    }
#pragma GCC unroll 4
    for (int i = 0; i < Count; ++i) {
      const Index to = sites[i].to;
      if constexpr (sums) {
        if (scan.divisors != nullptr) {
          results[i].value /= simd::LoadU(lanes, static_cast<const Lane*>(scan.divisors) + to);
        } else if (scan.divisor != 1) {
          results[i].value /= simd::Set(lanes, static_cast<Lane>(scan.divisor));
        }
      }
      simd::StoreU(results[i].value, lanes, static_cast<Lane*>(scan.values) + to);
      if constexpr (has_codes) {
        simd::StoreU(results[i].code + simd::Set(code_lanes, static_cast<Code>(scan.first_code)), code_lanes,
                     static_cast<Code*>(scan.codes) + to);
      }
    }
  }
};

template <class T, Reduction Kind>
Scanner scanner(DType dtype) {
  using Lane = typename Scanning<T, Kind>::Lane;
  const DType real = sizeof(Lane) == 4 ? DType::f32 : DType::f64;
  return {Scanning<T, Kind>::run, std::is_same_v<Lane, T> ? dtype : real, lane_count<Lane>};
}

}  // namespace

Scanner scanner_for(DType dtype, Reduction reduction) {
  return with_type(dtype, [&]<class T>(T) {
    if constexpr (std::is_same_v<T, typename Scanning<T, Reduction::indexed>::Lane>) {
      if (reduction == Reduction::merge) return scanner<T, Reduction::merge>(dtype);
    }
    if constexpr (std::is_floating_point_v<T>) {
      if (reduction == Reduction::numbers) return scanner<T, Reduction::numbers>(dtype);
    }
    if (reduction == Reduction::mean) return scanner<T, Reduction::mean>(dtype);
    return reduction == Reduction::indexed ? scanner<T, Reduction::indexed>(dtype)
                                           : scanner<T, Reduction::maximum>(dtype);
  });
}

}  // namespace foveal::pooling
