// What a GPU thread keeps while it scans N small windows in step.
//
// `take` gets one tap of each window and that tap's code, a number below 2^16. Taps outside the data arrive
// as repeats of the nearest tap inside, which no maximum can tell from the original.
#pragma once

#include "backends/pack.hpp"
#include "backends/pairs.hpp"
#include "ops/pooling/plan.hpp"

namespace foveal::pooling {

template <class T, int N>
class Sums {
 public:
  using Output = FractionalOf<T>;

  FOVEAL_FUNCTION explicit Sums(const Rule& /*rule*/) {}

  FOVEAL_FUNCTION void add(int i, T value) { sums_[i] += widen<RealOf<T>>(value); }
  FOVEAL_FUNCTION Output mean(int i, RealOf<T> divisor) const { return narrow<Output>(sums_[i] / divisor); }

 private:
  RealOf<T> sums_[N]{};
};

template <class T, int N, bool IsPaired = !std::is_arithmetic_v<T>>
class Maxima {
 public:
  FOVEAL_FUNCTION explicit Maxima(const Rule& rule) : propagate_nan_(rule.propagate_nan) {
    FOVEAL_UNROLL
    for (Number& best : best_) best = Number{weakest<T>(propagate_nan_)};
  }

  FOVEAL_FUNCTION void take(const Pack<T, N>& values, unsigned code) {
    FOVEAL_UNROLL
    for (int i = 0; i < N; ++i) {
      const bool is_better = wins<Number>(values[i], best_[i], propagate_nan_);
      best_[i] = is_better ? Number{values[i]} : best_[i];
      codes_[i] = is_better ? code : codes_[i];
    }
  }

  FOVEAL_FUNCTION T maximum(int i) const { return static_cast<T>(best_[i]); }
  FOVEAL_FUNCTION unsigned code(int i) const { return codes_[i]; }

 private:
  using Number = decltype(+T{});  // as wide as a register

  bool propagate_nan_;
  Number best_[N];
  unsigned codes_[N]{};
};

/// 16-bit floats and their codes stay two to a register.
template <class T, int N>
class Maxima<T, N, true> {
 public:
  FOVEAL_FUNCTION explicit Maxima(const Rule& rule) : propagate_nan_(rule.propagate_nan) {
    const Word start = narrow<T>(weakest<float>(propagate_nan_)).bits * both_halves;
    FOVEAL_UNROLL
    for (Word& best : best_) best = start;
  }

  FOVEAL_FUNCTION void take(const Pack<T, N>& values, unsigned code) {
    const auto pairs = bits_as<Pack<Word, N / 2>>(values);
    FOVEAL_UNROLL
    for (int i = 0; i < N / 2; ++i) {
      const Word is_better =
          Pairs<T>::is_greater(pairs[i], best_[i]) | Pairs<T>::is_nan(propagate_nan_ ? pairs[i] : best_[i]);
      best_[i] = Pairs<T>::select(is_better, pairs[i], best_[i]);
      codes_[i] = Pairs<T>::select(is_better, code * both_halves, codes_[i]);
    }
  }

  FOVEAL_FUNCTION T maximum(int i) const { return {half(best_, i)}; }
  FOVEAL_FUNCTION unsigned code(int i) const { return half(codes_, i); }

 private:
  using Word = std::uint32_t;
  static constexpr Word both_halves = 0x10001U;

  FOVEAL_FUNCTION static std::uint16_t half(const Word (&words)[N / 2], int i) {
    return static_cast<std::uint16_t>(words[i / 2] >> (i % 2 * 16));
  }

  bool propagate_nan_;
  Word best_[N / 2];
  Word codes_[N / 2]{};
};

}  // namespace foveal::pooling
