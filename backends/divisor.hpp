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
    while ((Index{1} << shift_) < divisor_) ++shift_;
    magic_ = static_cast<std::uint32_t>((((Index{1} << shift_) - divisor_) << 32) / divisor_ + 1);
  }

  friend bool operator==(const Divisor&, const Divisor&) = default;

  FOVEAL_FUNCTION int value() const { return divisor_; }

  FOVEAL_FUNCTION Result divide(int dividend) const {
    const auto n = static_cast<std::uint32_t>(dividend);
    const auto high = static_cast<std::uint32_t>((std::uint64_t{n} * magic_) >> 32);
    const auto quotient = static_cast<int>((high + n) >> shift_);
    return {quotient, dividend - quotient * divisor_};
  }

 private:
  int divisor_ = 1;
  std::uint32_t magic_ = 1;
  int shift_ = 0;
};

}  // namespace foveal
