// channel_mix and standardize.
#include <cmath>

#include "backends/gemm.hpp"
#include "tests/ops/image/reference.hpp"

namespace foveal::test {
namespace {

using Matrix = std::vector<std::vector<double>>;
using testing::Each;
using testing::ElementsAre;

// In two passes, and in long doubles.
Tensor reference_standardize(const Tensor& input, bool per_channel) {
  struct Moments {
    long double count = 0, sum = 0, squares = 0;
    long double mean() const { return sum / count; }
  };
  const Image image(input);
  std::vector<Moments> all(input.extent('N') * input.extent('C'));
  const auto pass = [&](const auto& use) {
    return make_image(fractional(input.dtype), input.layout.letters(), size_of_image(input), [&](Pixel at) {
      return static_cast<double>(use(all[at.n * input.extent('C') + (per_channel ? at.c : 0)], image(at)));
    });
  };
  pass([](Moments& own, double value) { return own.count += 1, own.sum += value; });
  pass([](Moments& own, double value) { return own.squares += (value - own.mean()) * (value - own.mean()); });
  return pass([](const Moments& own, double value) {
    return own.squares == 0 ? 0 : (value - own.mean()) / std::sqrt(own.squares / own.count);
  });
}

using Standardize = OnEveryBackend;
FOVEAL_ON_EVERY_BACKEND(Standardize);

TEST_P(Standardize, MatchesTheReference) {
  Random random(71);
  for (int trial = 0; trial < 100; ++trial) {
    const auto layout = pick<std::string_view>(random, {"HW", "HWC", "CHW", "NHWC", "NCHW", "CDHW", "NDHWC"});
    const Index channels = pick<Index>(random, {1, 2, 3, 3, 7, 100, 300});
    const Index most = channels > 7 ? 7 : 70;
    const Tensor input = random_image(
        random, pick(random, all_dtypes()), layout,
        {draw(random, 1, 2), channels, draw(random, 1, most), draw(random, 1, most), draw(random, 1, 3)});
    const bool per_channel = trial % 3 > 0;
    const Tensor result = run("standardize", {input}, {{"per_channel", per_channel}}, 1, trial % 2)[0];
    ASSERT_TRUE(is_close(result, reference_standardize(input, per_channel),
                         std::max(epsilon_of(result.dtype), 1e-12),
                         result.dtype == DType::f16 ? 0x1p-24 : 1e-12))
        << trial << ": " << to_string(input);
  }
}

TEST_P(Standardize, IsSoundForEqualValuesAndLargeMeans) {
  for (const DType dtype : {DType::u8, DType::f16, DType::f32, DType::f64}) {
    const Tensor flat = make_image(dtype, "HW", {1, 1, 99, 101}, [](Pixel) { return 100.1; });
    EXPECT_THAT(values_of(run("standardize", {flat})[0]), Each(0));
  }
  for (const auto& [dtype, mean] : {std::pair{DType::f32, 1.6e7}, {DType::i32, 2e9}, {DType::f64, 1e15}}) {
    const auto sign = [](Pixel at) { return at.x % 2 == 0 ? -1.0 : 1.0; };
    const Tensor input = make_image(dtype, "HW", {1, 1, 100, 100},
                                    [&, base = mean](Pixel at) { return base + (sign(at) + 1) / 2; });
    EXPECT_TRUE(is_close(run("standardize", {input})[0],
                         make_image(fractional(dtype), "HW", {1, 1, 100, 100}, sign)));
  }
  for (const double odd : {double{NAN}, HUGE_VAL}) {
    const Tensor input = tensor_of(DType::f32, {2, 2}, {1, 1, odd, 3}, "WC");
    EXPECT_TRUE(is_close(run("standardize", {input}, {{"per_channel", true}})[0],
                         tensor_of(DType::f32, {2, 2}, {NAN, -1, NAN, 1})));
  }
}

TEST_P(Standardize, GivesASampleTheSameBitsInAnyBatch) {
  Random random(72);
  const Batch batch{{random_tensor(random, DType::f64, {700, 1000, 3}, "HWC")},
                    {random_tensor(random, DType::f64, {0, 5, 3}, "HWC")},
                    {random_tensor(random, DType::f64, {31, 5, 3}, "HWC")}};
  const Arguments arguments{{"per_channel", true}};
  std::size_t outputs = 1;
  const Batch together =
      run_guarded(*make_op("standardize", arguments, 1, outputs), context(), {batch}, 1)[0];
  for (std::size_t i = 0; i < batch.size(); ++i) {
    const Backend alone = context().is_gpu() ? GetParam() : Backend::serial;
    const Tensor result = call("standardize", {batch[i].tensor}, arguments, {.backend = alone})[0];
    EXPECT_TRUE(is_close(together[i].tensor, dense_in(context(), Memory::host, result)));
  }
  EXPECT_TRUE(is_close(together[0].tensor, reference_standardize(batch[0].tensor, true), 1e-12, 1e-12));
}

TEST_P(Standardize, TakesABareArrayButAsksWhereItsChannelsAre) {
  const Tensor bare = tensor_of(DType::u8, {2}, {3, 7});
  EXPECT_THAT(values_of(run("standardize", {bare})[0]), ElementsAre(-1, 1));
  EXPECT_THAT([&] { run("standardize", {bare}, {{"per_channel", true}}); }, is_refused("needs a layout"));
  EXPECT_THAT(
      [] { run("standardize", {tensor_of(DType::u8, {1, 1, 1}, {0}, "HCW")}, {{"per_channel", true}}); },
      is_refused("C first or last"));
  EXPECT_THAT([] { run("standardize", {tensor_of(DType::u8, {1, 1}, {0}, "WN")}); }, is_refused("N first"));
}

Value to_value(const Matrix& matrix) {
  Value::List rows;
  for (const auto& row : matrix) rows.push_back(Value::list_of(row));
  return rows;
}

class ChannelMix : public OnEveryBackend {
 protected:
  // Each of the roundings of a sum is at most half a unit of the sum of its terms' magnitudes.
  static void expect_mix(Random& random, DType dtype, Index inputs, Index outputs, Index most_width) {
    Matrix matrix(outputs, std::vector<double>(inputs));
    std::vector<double> offset(outputs);
    const auto any = [&] { return static_cast<double>(draw(random, -99, 99)) / 70; };
    for (auto& row : matrix) std::generate(row.begin(), row.end(), any);
    if (draw(random, 0, 2) > 0) std::generate(offset.begin(), offset.end(), any);
    ImageSize size{draw(random, 1, 2), inputs, draw(random, 1, 4), draw(random, 1, most_width)};
    const Tensor input = random_image(random, dtype, random_layout(random), size);
    const Image image(input);
    double largest = 0;
    size.c = outputs;
    const Tensor expected = make_image(fractional(dtype), input.layout.letters(), size, [&](Pixel at) {
      double sum = offset[at.c];
      double magnitude = std::abs(sum);
      for (Index c = 0; c < inputs; ++c) {
        const double term = matrix[at.c][c] * image({at.n, c, at.y, at.x});
        sum += term;
        magnitude += std::abs(term);
      }
      largest = std::max(largest, magnitude);
      return sum;
    });
    const Tensor result =
        run("channel_mix", {input}, {{"matrix", to_value(matrix)}, {"offset", Value::list_of(offset)}}, 1,
            static_cast<int>(draw(random, 0, 1)))[0];
    const double unit = epsilon_of(needs_double(dtype) ? DType::f64 : DType::f32);
    EXPECT_TRUE(is_close(result, expected, epsilon_of(result.dtype),
                         static_cast<double>(inputs + 1) * unit * largest))
        << to_string(input) << " to " << outputs;
  }
};
FOVEAL_ON_EVERY_BACKEND(ChannelMix);

TEST_P(ChannelMix, MatchesTheReferenceForFewChannels) {
  Random random(73);
  for (int trial = 0; trial < 100; ++trial) {
    expect_mix(random, pick(random, all_dtypes()), pick<Index>(random, {1, 3, 3, 4, 6, 70}),
               pick<Index>(random, {1, 3, 3, 4, 9}), trial % 5 == 0 ? 700 : 40);
  }
}

TEST_P(ChannelMix, TakesManyChannelsThroughGemm) {
  Random random(74);
  const Index least = context().is_gpu() ? 12 : 256;
  for (int trial = 0; trial < 12; ++trial) {
    const LaunchTrace trace;
    expect_mix(random, pick<DType>(random, {DType::f32, DType::f32, DType::u16, DType::f16}),
               draw(random, least, least + 6), draw(random, least, least + 6), 9);
    EXPECT_EQ(has_gemm(), std::ranges::any_of(trace.launches(), [](const Launch& launch) {
                return std::string_view(launch.pattern).ends_with("gemm");
              }));
  }
}

TEST_P(ChannelMix, TakesARaggedBatchInOneLaunch) {
  const Batch batch{{tensor_of(DType::u8, {1, 2}, {1, 2}, "WC")},
                    {tensor_of(DType::u8, {0, 2}, {}, "WC")},
                    {tensor_of(DType::u8, {2, 2}, {3, 4, 5, 7}, "WC")}};
  const Batch results =
      run_ragged("channel_mix", {batch}, {{"matrix", Value::list({10, -1})}, {"offset", 0.5}})[0];
  EXPECT_THAT(values_of(results[0].tensor), ElementsAre(8.5));
  EXPECT_EQ(results[1].tensor.shape, (Dims{0, 1}));
  EXPECT_THAT(values_of(results[2].tensor), ElementsAre(26.5, 43.5));
}

TEST_P(ChannelMix, RefusesAMatrixThatDoesNotFit) {
  const Tensor pixel = tensor_of(DType::u8, {1, 2}, {1, 2}, "WC");
  const auto mix = [&](const Matrix& matrix, const Value& offset = 0) {
    return [=] { run("channel_mix", {pixel}, {{"matrix", to_value(matrix)}, {"offset", offset}}); };
  };
  EXPECT_THAT(mix({{1, 2, 3}}), is_refused("has 2 channel"));
  EXPECT_THAT(mix({{1, 2}, {3}}), is_refused("row 2 has 1"));
  EXPECT_THAT(mix({}), is_refused("at least one row"));
  EXPECT_THAT(mix({{1, 2}}, Value::list({1, 2})), is_refused("offset has 2 values"));
  EXPECT_THAT([] { run("channel_mix", {tensor_of(DType::u8, {1}, {0})}, {{"matrix", 1}}); },
              is_refused("layout with C"));
}

}  // namespace
}  // namespace foveal::test
