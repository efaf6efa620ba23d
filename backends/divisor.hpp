// Division by a number known only at run time, as a multiplication. GPUs have no integer divider.
#pragma once

#include "backends/portable.hpp"

namespace foveal {

/// Exact for dividends in [0, 2^31) and divisors in [1, 2^31).
class Divisor {
 public:
  struct Result {
    int quotient;
    int remainder;
  };

  Divisor() = default;
  explicit Divisor(Index divisor) : divisor_(static_cast<int>(greater<Index>(divisor, 1))) {
    if (divisor_ > 1) shift_ += 32 - __builtin_clz(divisor_ - 1);
    magic_ = static_cast<std::uint32_t>(divide_up(Index{1} << shift_, Index{divisor_}));
  }

  friend bool operator==(const Divisor&, const Divisor&) = default;

  FOVEAL_FUNCTION int value() const { return divisor_; }

  FOVEAL_FUNCTION Result divide(int dividend) const {
    const auto quotient =
        static_cast<int>((std::uint64_t{static_cast<std::uint32_t>(dividend)} * magic_) >> shift_);
    return {quotient, dividend - quotient * divisor_};
  }

 private:
  int divisor_ = 1;
  std::uint32_t magic_ = 1U << 31;
  int shift_ = 31;
};

}  // namespace foveal
