// Seeded cases against the reference, and what must not change a sample's result.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

#include "tests/ops/pooling/reference.hpp"
#include "tests/support/backends.hpp"

namespace foveal::test {
namespace {

bool chance(Random& random, Index one_in) { return draw(random, 1, one_in) == 1; }

// Plain noise, or few values so that ties abound, or those with infinities and NaNs among them.
Tensor awkward_tensor(Random& random, DType dtype, const Dims& shape, std::string_view layout) {
  const Index kind = draw(random, 0, 3);
  if (kind < 2) return random_tensor(random, dtype, shape, layout);
  const std::vector<double> plain{-1, -0.0, 0.0, static_cast<double>(draw(random, -2, 2))};
  const std::vector<double> special{NAN, -HUGE_VAL, pick<double>(random, {NAN, HUGE_VAL, -HUGE_VAL})};
  const auto rarity = pick<Index>(random, {1, 3, 100});
  std::vector<double> values(shape.product());
  for (double& value : values)
    value = pick(random, kind == 3 && is_float(dtype) && chance(random, rarity) ? special : plain);
  return tensor_of(dtype, shape, values, layout);
}

Tensor random_input(Random& random, const std::vector<Index>& sizes, Index channels) {
  const DType dtype = chance(random, 2)
                          ? pick(random, all_dtypes())
                          : pick<DType>(random, {DType::u8, DType::f16, DType::bf16, DType::f32});
  const bool channels_last = !chance(random, 3);
  std::string layout;
  Dims shape;
  const auto add = [&](char letter, Index length) {
    layout += letter;
    shape.push_back(length);
  };
  if (chance(random, 2)) add('N', draw(random, 1, 2));
  if (!channels_last && !chance(random, 4)) add('C', draw(random, 1, 3));
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) add("DHW"[3 - sizes.size() + axis], sizes[axis]);
  if (channels_last) add('C', channels);
  return awkward_tensor(random, dtype, shape, layout);
}

PoolCase random_options(Random& random) {
  return {.ceil_mode = chance(random, 2),
          .average = chance(random, 3),
          .count_include_pad = chance(random, 2),
          .propagate_nan = chance(random, 2),
          .flat = chance(random, 2),
          .index_dtype = chance(random, 2) ? DType::i32 : DType::i64};
}

struct Shape {
  std::vector<Index> sizes, kernel;
  Index stride, dilation, pad;
};

PoolCase with_window(PoolCase pool, const Shape& shape) {
  pool.kernel = shape.kernel;
  pool.stride.assign(shape.kernel.size(), shape.stride);
  pool.dilation.assign(shape.kernel.size(), shape.dilation);
  pool.leading.assign(shape.kernel.size(), shape.pad);
  pool.trailing = pool.leading;
  return pool;
}

const std::vector<Shape> large_windows{
    {{7, 7}, {7, 7}, 7, 1, 0},     {{5, 6, 7}, {5, 6, 7}, 1, 1, 0}, {{41, 53}, {41, 53}, 1, 1, 0},
    {{9, 70}, {4, 33}, 20, 1, 2},  {{4500}, {4200}, 200, 1, 50},    {{80, 9}, {35, 3}, 6, 2, 1},
    {{12, 13}, {11, 11}, 1, 1, 5}, {{5, 6, 6}, {5, 5, 5}, 1, 1, 2}, {{1, 12, 13}, {1, 11, 11}, 1, 1, 0},
    {{60}, {40}, 1, 1, 3},         {{9, 9, 5}, {9, 9, 5}, 1, 1, 2}};

testing::AssertionResult has_same_bits(const void* actual, const Tensor& expected) {
  if (std::memcmp(actual, expected.data, expected.bytes()) == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the bits of " << to_string(expected) << " differ";
}

testing::AssertionResult matches(const Tensor& input, const PoolCase& pool, const std::vector<Tensor>& actual,
                                 const std::vector<Tensor>& expected) {
  if (pool.average) {
    double largest = 0;
    for (const double value : values_of(input))
      largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
    const double sum_epsilon = epsilon_of(needs_double(input.dtype) ? DType::f64 : DType::f32);
    return is_close(actual[0], expected[0], epsilon_of(expected[0].dtype), 8 * sum_epsilon * largest);
  }
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (auto result = is_close(actual[i], expected[i]); !result) return result << " in output " << i;
  }
  return has_same_bits(actual[0].data, expected[0]);  // tells -0 from 0
}

class PoolingProperty : public OnEveryBackend {
 protected:
  static void check(Random& random, const Tensor& input, const PoolCase& pool) {
    SCOPED_TRACE(pool.text() + " on " + to_string(input));
    const std::vector<Tensor> expected = reference_pool(input, pool);
    const std::size_t outputs = pool.average || chance(random, 3) ? 1 : 2;
    const int shift = chance(random, 5) ? 1 : 0;
    if (expected.empty()) {
      EXPECT_THAT([&] { run(pool.op(), {input}, pool.arguments(), outputs); }, is_refused("window"));
    } else {
      EXPECT_TRUE(matches(input, pool, run(pool.op(), {input}, pool.arguments(), outputs, shift), expected));
    }
  }

  static std::size_t variants_in(const LaunchTrace& trace) {
    std::set<std::string> variants;
    for (const Launch& launch : trace.launches()) variants.insert(launch.kernel.why);
    return variants.size();
  }
};
FOVEAL_ON_EVERY_BACKEND(PoolingProperty);

TEST_P(PoolingProperty, SmallWindowsMatchTheReference) {
  Random random(1);
  const LaunchTrace trace;
  for (int trial = 0; trial < 700 && !HasFailure(); ++trial) {
    const int axes = trial % 3 + 1;
    const auto channels = pick<Index>(random, {1, 2, 3, 4, 5, 8, 8, 11, 16});
    PoolCase pool = random_options(random);
    std::vector<Index> sizes;
    for (int axis = 0; axis < axes; ++axis) {
      sizes.push_back(draw(random, 1, axis == axes - 1 ? 60 / axes / axes + 3 : 11 - 2 * axes));
      const Index kernel = draw(random, 1, 6 - axes);
      pool.kernel.push_back(kernel);
      pool.stride.push_back(draw(random, 1, 3));
      pool.dilation.push_back(chance(random, 4) ? draw(random, 2, 3) : 1);
      pool.leading.push_back(draw(random, 0, kernel - 1));
      pool.trailing.push_back(draw(random, 0, chance(random, 20) ? kernel : kernel - 1));
    }
    check(random, random_input(random, sizes, channels), pool);
  }
  EXPECT_GE(variants_in(trace), context().is_gpu() ? 2U : 1U);
}

TEST_P(PoolingProperty, LargeWindowsMatchTheReference) {
  Random random(2);
  const LaunchTrace trace;
  for (std::size_t trial = 0; trial < 16 * large_windows.size() && !HasFailure(); ++trial) {
    const Shape& shape = large_windows[trial % large_windows.size()];
    const Tensor input = random_input(random, shape.sizes, pick<Index>(random, {1, 2, 3, 3, 8, 9}));
    check(random, input, with_window(random_options(random), shape));
  }
  // Three host kernels or five on a GPU, and the two that go with pooling in passes.
  EXPECT_EQ(variants_in(trace), context().is_gpu() ? 7U : 5U);
}

TEST_P(PoolingProperty, OverlappingWindowsOnManyPlanesMatchTheReference) {
  Random random(8);
  for (int trial = 0; trial < 40 && !HasFailure(); ++trial) {
    const Index kernel = draw(random, 3, 7);
    const Shape shape{
        {}, {kernel, draw(random, 4, 6)}, pick<Index>(random, {1, 1, 2, 5}), 1, draw(random, 0, 2)};
    const bool is_small = trial % 2 == 0;
    const Dims dims{is_small ? 45 : 2, draw(random, 7, is_small ? 12 : 70),
                    draw(random, 7, is_small ? 12 : 150), pick<Index>(random, {1, 1, 3})};
    const DType dtype = pick<DType>(random, {DType::u8, DType::f16, DType::f32});
    const Tensor input = awkward_tensor(random, dtype, dims, "NHWC");
    const PoolCase pool = with_window(random_options(random), shape);
    EXPECT_TRUE(
        matches(input, pool, run(pool.op(), {input}, pool.arguments(), 1), reference_pool(input, pool)))
        << pool.text() << " on " << to_string(input);
  }
}

TEST_P(PoolingProperty, RowsLongerThanATileMatchTheReference) {
  Random random(3);
  for (int trial = 0; trial < 16; ++trial) {
    const Index channels = trial % 2 == 0 ? 3 : 1100;
    const Shape shape{{3, trial % 2 == 0 ? 2100 : 4}, {2, 3}, 2, 1, 1};
    check(random, random_input(random, shape.sizes, channels), with_window(random_options(random), shape));
  }
}

// The host takes several small planes at once, and large ones in bands of rows.
TEST_P(PoolingProperty, ManyPlanesAndManyRowsMatchTheReference) {
  Random random(7);
  const std::vector<Dims> shapes{{45, 1, 7, 9}, {9, 3, 10, 12}, {2, 1, 90, 70}, {1, 9, 15, 50}};
  for (std::size_t trial = 0; trial < 80 && !HasFailure(); ++trial) {
    const Index kernel = draw(random, 2, 4);
    const Shape shape{{}, {2, kernel, kernel}, draw(random, 1, 3), 1, 1};
    const DType dtype =
        trial % 3 == 0 ? pick(random, all_dtypes()) : pick<DType>(random, {DType::f16, DType::f32});
    check(random, awkward_tensor(random, dtype, shapes[trial % shapes.size()], "CDHW"),
          with_window(random_options(random), shape));
  }
}

// 16-bit floats may be compared by their bits.
TEST_P(PoolingProperty, OneOddValueAmongManyChannelsMatchesTheReference) {
  Random random(8);
  const std::vector<double> odd{NAN, -NAN, -0.0, 0.0, HUGE_VAL, -HUGE_VAL};
  for (std::size_t trial = 0; trial < 96 && !HasFailure(); ++trial) {
    const Dims shape{4, 6, 32};
    std::vector<double> values(shape.product());
    const Index most = draw(random, -1, 1);
    for (double& value : values) value = static_cast<double>(draw(random, -3, most));
    values[draw(random, 0, shape.product() - 1)] = odd[trial % odd.size()];
    check(random, tensor_of(pick<DType>(random, {DType::f16, DType::bf16}), shape, values, "HWC"),
          with_window({.propagate_nan = chance(random, 2)}, {{}, {3, 3}, 2, 1, 1}));
  }
}

TEST_P(PoolingProperty, ARaggedBatchTakesOneLaunchAndChangesNoBit) {
  Random random(4);
  for (const Index channels : {1, 3, 5, 8}) {
    for (const bool average : {false, true}) {
      const PoolCase pool = with_window({.average = average}, {{}, {3, 3}, 2, 1, 1});
      const bool channels_last = channels != 3;
      Batch batch;
      for (const Index height : {90, 0, 1, 37}) {
        const Index width = draw(random, 1, 200);
        batch.push_back({channels_last
                             ? random_tensor(random, DType::f32, {height, width, channels}, "HWC")
                             : random_tensor(random, DType::f32, {channels, height, width}, "CHW")});
      }
      const Batches results = run_ragged(pool.op(), {batch}, pool.arguments(), average ? 1 : 2);
      for (const std::size_t i : {0, 2, 3}) {
        const std::vector<Tensor> alone =
            run(pool.op(), {batch[i].tensor}, pool.arguments(), results.size(), 1);
        for (std::size_t port = 0; port < alone.size(); ++port)
          EXPECT_TRUE(has_same_bits(results[port][i].tensor.data, alone[port]));
      }
    }
  }
}

TEST_P(PoolingProperty, AMeanDoesNotDependOnTheRestOfN) {
  Random random(5);
  for (const Shape& shape : large_windows) {
    for (const Index channels : {1, 8}) {
      const Arguments arguments = with_window({.average = true}, shape).arguments();
      Dims dims{4};
      for (const Index size : shape.sizes) dims.push_back(size);
      dims.push_back(channels);
      const Tensor all =
          random_tensor(random, DType::f32, dims, "N" + std::string("DHWC").substr(3 - shape.sizes.size()));
      dims[0] = 1;
      const Tensor second =
          Tensor::borrow(all.as<float>() + all.strides[0], Memory::host, DType::f32, dims, all.layout);
      const Tensor together = run("avg_pool", {all}, arguments)[0];
      EXPECT_TRUE(has_same_bits(together.as<float>() + together.strides[0],
                                run("avg_pool", {second}, arguments, 1, 1)[0]));
    }
  }
}

TEST(PoolingThreads, DoNotChangeAnyBit) {
  if (!std::ranges::contains(built_backends(), Backend::openmp)) GTEST_SKIP() << "this build has no OpenMP";
  Random random(6);
  const Tensor input = random_tensor(random, DType::f32, {3, 41, 2501}, "CHW");
  for (const Value& kernel : {Value(3), Value("global")}) {
    const auto pool_on = [&](Backend backend) {
      return call("avg_pool", {input}, {{"kernel", kernel}}, {.backend = backend})[0];
    };
    EXPECT_TRUE(has_same_bits(pool_on(Backend::openmp).data, pool_on(Backend::serial)));
  }
}

}  // namespace
}  // namespace foveal::test
