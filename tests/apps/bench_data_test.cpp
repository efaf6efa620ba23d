#include "apps/foveal/bench_data.hpp"

#include <cmath>

#include "tests/support/backends.hpp"

namespace foveal::test {
namespace {

using command::first_mismatch;

bool agree(DType dtype, double actual, double expected) {
  return first_mismatch(tensor_of(dtype, {2}, {0, actual}), tensor_of(dtype, {2}, {0, expected})).empty();
}

TEST(BenchData, TellsRoundingFromWrongResults) {
  for (const DType dtype : all_dtypes()) {
    SCOPED_TRACE(name_of(dtype));
    EXPECT_TRUE(agree(dtype, 1 + epsilon_of(dtype), 1));
    EXPECT_FALSE(
        agree(dtype, is_float(dtype) ? 1 + (size_of(dtype) == 2 ? 2 : 40) * epsilon_of(dtype) : 2, 1));
  }
  EXPECT_TRUE(agree(DType::f32, NAN, -NAN));
  EXPECT_FALSE(agree(DType::f32, NAN, 1));
  EXPECT_FALSE(agree(DType::f32, 1, INFINITY));
}

TEST(BenchData, IsSeededAndStandardNormal) {
  const auto draws = [](std::uint64_t seed) {
    return values_of(command::random_like({{Tensor::describe(DType::f16, {100'001})}}, seed)[0].tensor);
  };
  const std::vector<double> values = draws(1);
  EXPECT_TRUE(values == draws(1));
  EXPECT_FALSE(values == draws(2));
  double sum = 0;
  double squares = 0;
  for (const double value : values) {
    sum += value;
    squares += value * value;
  }
  EXPECT_NEAR(sum / 1e5, 0, 0.02);
  EXPECT_NEAR(squares / 1e5, 1, 0.03);
}

TEST(BenchData, VariesOnlyHeightAndWidthAndByAQuarterAtMost) {
  const Batch batch =
      command::split_samples(Tensor::describe(DType::u8, {50, 100, 40, 8}, Layout("NHWC")), true);
  ASSERT_EQ(batch.size(), 50U);
  EXPECT_NE(batch[0].tensor.shape, batch[1].tensor.shape);
  for (const Sample& sample : batch) {
    EXPECT_NEAR(sample.tensor.extent('H'), 100, 25);
    EXPECT_NEAR(sample.tensor.extent('W'), 40, 10);
    EXPECT_EQ(sample.tensor.extent('C'), 8);
  }
}

}  // namespace
}  // namespace foveal::test
