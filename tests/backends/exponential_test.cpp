#include "backends/exponential.hpp"

#include <gtest/gtest.h>

#include <limits>
#include <random>

namespace foveal::test {
namespace {

template <class Real>
class Exponential : public testing::Test {};
using Reals = testing::Types<float, double>;
TYPED_TEST_SUITE(Exponential, Reals);

template <class Real>
long double units_apart(Real actual, long double exact) {
  return std::abs(actual - exact) /
         std::ldexp(1.0L, std::ilogb(exact) + 1 - std::numeric_limits<Real>::digits);
}

TYPED_TEST(Exponential, IsWithinAFewUnitsInTheLastPlace) {
  std::mt19937_64 random(1);
  std::uniform_real_distribution<TypeParam> uniform(-1, 1);
  for (int trial = 0; trial < 50000; ++trial) {
    const TypeParam x = uniform(random) * (trial % 2 == 0 ? 8 : most_exponent<TypeParam> - 1);
    const long double exact = std::exp(static_cast<long double>(x));
    ASSERT_LE(units_apart(exponential(x), exact), 3) << x;
    ASSERT_LE(units_apart(sigmoid(x), exact / (1 + exact)), 4) << x;
  }
}

TYPED_TEST(Exponential, HasTheRightLimits) {
  using Limits = std::numeric_limits<TypeParam>;
  for (const TypeParam huge : {TypeParam{1000}, Limits::max(), Limits::infinity()}) {
    EXPECT_EQ(exponential(huge), Limits::infinity());
    EXPECT_EQ(exponential(-huge), 0);
    EXPECT_EQ(sigmoid(huge), 1);
    EXPECT_EQ(sigmoid(-huge), 0);
  }
  EXPECT_TRUE(std::isfinite(exponential(most_exponent<TypeParam>)));
  EXPECT_EQ(sigmoid<TypeParam>(0, 3), 1.5);
  EXPECT_TRUE(std::isnan(sigmoid(Limits::quiet_NaN())));
}

}  // namespace
}  // namespace foveal::test
