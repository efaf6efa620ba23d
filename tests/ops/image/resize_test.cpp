#include <cmath>

#include "ops/io/npy.hpp"
#include "tests/ops/image/reference.hpp"
#include "tests/support/files.hpp"

namespace foveal::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

Arguments resizing(Index height, Index width, const std::string& interpolation, bool antialias = false) {
  return {{"size", Value::list({height, width})}, {"interpolation", interpolation}, {"antialias", antialias}};
}

// Integers may fall on the other side of a tie. Floats are sums of values up to about 5, computed in f32 or
// f64.
testing::AssertionResult is_resized_like(const Tensor& actual, const Tensor& expected) {
  if (!is_float(expected.dtype)) return is_close(actual, expected, 0, 1);
  return is_close(actual, expected, epsilon_of(expected.dtype), expected.dtype == DType::f64 ? 1e-12 : 4e-6);
}

using Resize = OnEveryBackend;
FOVEAL_ON_EVERY_BACKEND(Resize);

TEST_P(Resize, NearestSamplesPixelCentres) {
  const Tensor ramp = tensor_of(DType::u8, {1, 7}, {0, 1, 2, 3, 4, 5, 6}, "HW");
  EXPECT_THAT(values_of(run("resize", {ramp}, resizing(1, 3, "nearest"))[0]), ElementsAre(1, 3, 5));
}

TEST_P(Resize, AntialiasingSeesWhatPlainLinearSkips) {
  const Tensor spikes = tensor_of(DType::f32, {1, 8}, {0, 0, 0, 240, 0, 0, 0, 240}, "HW");
  EXPECT_THAT(values_of(run("resize", {spikes}, resizing(1, 2, "linear"))[0]), ElementsAre(0, 0));
  EXPECT_THAT(values_of(run("resize", {spikes}, resizing(1, 2, "linear", true))[0]),
              ElementsAre(DoubleNear(42.857, 1e-3), DoubleNear(68.571, 1e-3)));
}

TEST_P(Resize, MatchesTheReferenceForEveryFilterDtypeAndLayout) {
  Random random(11);
  for (int trial = 0; trial < 240; ++trial) {
    const DType dtype = trial % 2 == 0 ? DType::u8 : pick(random, all_dtypes());
    const Index most = trial % 12 == 0 ? 150 : 40;
    const ImageSize size{draw(random, 1, 2), draw(random, 1, 5), draw(random, 1, most),
                         draw(random, 1, most)};
    const Tensor input = random_image(random, dtype, random_layout(random), size);
    const auto interpolation = pick<std::string>(random, {"nearest", "linear", "linear", "cubic", "area"});
    const bool antialias = draw(random, 0, 1) == 1;
    const Index height = draw(random, 1, 70);
    const Index width = draw(random, 1, 70);
    const Tensor result =
        run("resize", {input}, resizing(height, width, interpolation, antialias), 1, trial % 3)[0];
    const Tensor expected = reference_resize(input, height, width, interpolation, antialias);
    ASSERT_TRUE(interpolation == "nearest" ? is_close(result, expected) : is_resized_like(result, expected))
        << "trial " << trial << ": " << to_string(input) << ", " << interpolation << ", antialias "
        << antialias;
  }
}

TEST_P(Resize, MatchesTheReferenceForPixelsOfManyFloats) {
  Random random(12);
  for (int trial = 0; trial < 40; ++trial) {
    const DType dtype = pick<DType>(random, {DType::f32, DType::f16, DType::f64});
    const ImageSize size{2, draw(random, 3, 20), draw(random, 1, 30), draw(random, 1, 30)};
    const Tensor input = random_image(random, dtype, "NHWC", size);
    const auto interpolation = pick<std::string>(random, {"nearest", "linear", "cubic", "area"});
    const Index height = draw(random, 1, 30);
    const Index width = draw(random, 1, 30);
    ASSERT_TRUE(is_resized_like(run("resize", {input}, resizing(height, width, interpolation))[0],
                                reference_resize(input, height, width, interpolation, false)))
        << to_string(input) << ", " << interpolation;
  }
}

TEST_P(Resize, ShrinksAndGrowsByExtremeFactors) {
  Random random(12);
  for (const DType dtype : {DType::u8, DType::f32}) {
    const Tensor wide = random_image(random, dtype, "HWC", {1, 3, 3, 40000});
    const Tensor tall = random_image(random, dtype, "CHW", {1, 2, 3000, 5});
    EXPECT_TRUE(is_resized_like(run("resize", {wide}, resizing(2, 3, "linear", true))[0],
                                reference_resize(wide, 2, 3, "linear", true)));
    EXPECT_TRUE(is_resized_like(run("resize", {tall}, resizing(9, 900, "area"))[0],
                                reference_resize(tall, 9, 900, "area", false)));
  }
}

TEST_P(Resize, KeepsFlatImagesFlatAndOnlyBlendsTheTapsItUses) {
  const Tensor white = make_image(DType::u8, "HWC", {1, 3, 97, 131}, [](Pixel) { return 255; });
  for (const char* interpolation : {"linear", "cubic", "area"}) {
    EXPECT_THAT(values_of(run("resize", {white}, resizing(7, 200, interpolation, true))[0]),
                testing::Each(255));
  }
  const Tensor holes = tensor_of(DType::f32, {1, 6}, {NAN, 1, INFINITY, NAN, 2, NAN}, "HW");
  EXPECT_THAT(values_of(run("resize", {holes}, resizing(1, 2, "linear"))[0]), ElementsAre(1, 2));
}

TEST_P(Resize, NearestKeepsEveryBitOfLargeIntegers) {
  const Tensor input = tensor_of(DType::i64, {1, 2}, {0, 0}, "HW");
  input.as<Index>()[0] = (Index{1} << 60) + 1;
  input.as<Index>()[1] = -(Index{1} << 51) - 3;
  const Tensor result = run("resize", {input}, resizing(1, 4, "nearest"))[0];
  EXPECT_EQ(result.as<Index>()[1], input.as<Index>()[0]);
  EXPECT_EQ(result.as<Index>()[2], input.as<Index>()[1]);
}

TEST_P(Resize, TakesARaggedBatchInOneLaunch) {
  Random random(13);
  for (const bool antialias : {false, true}) {
    Batch batch;
    for (const Index height : {48, 200, 1, 90, 333})
      batch.push_back({random_image(random, DType::u8, "HWC", {1, 3, height, draw(random, 1, 260)})});
    batch.push_back({random_image(random, DType::u8, "HWC", {1, 3, 48, 80})});  // needs no resampling
    const Batch results = run_ragged("resize", {batch}, resizing(48, 80, "linear", antialias))[0];
    for (std::size_t i = 0; i < batch.size(); ++i) {
      EXPECT_TRUE(
          is_resized_like(results[i].tensor, reference_resize(batch[i].tensor, 48, 80, "linear", antialias)));
    }
  }
}

TEST_P(Resize, DerivesSizesFromOneSide) {
  const auto resized = [](const Dims& shape, const char* side, Index length) {
    return run("resize", {tensor_of(DType::u8, shape, std::vector<double>(shape.product()), "HW")},
               {{side, length}})[0]
        .shape;
  };
  EXPECT_EQ(resized({6, 11}, "shorter_side", 4), (Dims{4, 7}));
  EXPECT_EQ(resized({8, 5}, "longer_side", 4), (Dims{4, 2}));
  EXPECT_EQ(resized({8, 7}, "longer_side", 4), (Dims{4, 4}));
  EXPECT_EQ(resized({1, 50}, "longer_side", 4), (Dims{1, 4}));
  EXPECT_EQ(resized({0, 5}, "size", 4), (Dims{0, 4}));
}

TEST_P(Resize, RefusesWhatItCannotKnow) {
  const Tensor bare = tensor_of(DType::u8, {1, 1}, {0});
  EXPECT_THAT([&] { run("resize", {bare}, {{"size", 4}}); }, is_refused("layout"));
  EXPECT_THAT([&] { run("resize", {bare}, {{"size", 4}, {"shorter_side", 4}}); }, is_refused("exactly one"));
  EXPECT_THAT([&] { run("resize", {bare}, {{"size", Value::list({1, 2, 3, 4})}}); }, is_refused("[H, W]"));
}

TEST_P(Resize, PassesOnnxCases) {
  FOVEAL_NEEDS_TEST_DATA();
  for (const std::string name :
       {"downsample_sizes_cubic", "upsample_sizes_cubic", "upsample_scales_cubic", "upsample_scales_linear",
        "upsample_scales_nearest", "upsample_scales_nearest_axes_3_2",
        "upsample_scales_cubic_A_n0p5_exclude_outside"}) {
    const auto read = [&](const char* file) {
      return read_npy_file(test_data() / "onnx_cases" / ("resize_" + name) / file, context());
    };
    Tensor input = read("input_0.npy");
    input.layout = Layout("NCHW");
    const Tensor expected = read("output_0.npy");
    const auto has = [&](const char* word) { return name.contains(word); };
    const char* interpolation = has("cubic") ? "cubic" : (has("linear") ? "linear" : "nearest");
    const Tensor result = run(
        "resize", {input}, resizing(expected.shape[2], expected.shape[3], interpolation, has("exclude")))[0];
    EXPECT_TRUE(is_close(result, expected, 1e-3)) << name;
  }
}

}  // namespace
}  // namespace foveal::test
