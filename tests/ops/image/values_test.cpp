// to_tensor, normalize, clamp, cast and color.
#include <cmath>

#include "tests/ops/image/reference.hpp"

namespace foveal::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

Tensor any_image(Random& random, Index channels) {
  const ImageSize size{draw(random, 1, 3), channels, draw(random, 1, 24),
                       pick<Index>(random, {1, 4, 7, 32, 45, 131})};
  return random_image(random, pick(random, all_dtypes()), random_layout(random), size);
}

Index any_channels(Random& random) { return pick<Index>(random, {1, 2, 3, 3, 4, 5, 21}); }

// A few roundings in f32, or f64, and then the dtype's own.
double tolerance(DType dtype) { return dtype == DType::f64 ? 0x1p-50 : std::max(epsilon_of(dtype), 0x1p-22); }

using ImageValues = OnEveryBackend;
FOVEAL_ON_EVERY_BACKEND(ImageValues);

TEST_P(ImageValues, ClampMatchesTheReference) {
  Random random(30);
  for (int trial = 0; trial < 120; ++trial) {
    const Tensor input = any_image(random, any_channels(random));
    const double unit = is_float(input.dtype) ? 0.013 : 1.5;
    std::vector<double> low(trial % 2 == 0 ? 1 : input.extent('C'));
    for (double& bound : low) bound = unit * static_cast<double>(draw(random, -100, 30));
    const double high = unit * static_cast<double>(draw(random, 30, 300));
    const Image image(input);
    const Tensor expected =
        make_image(input.dtype, input.layout.letters(), size_of_image(input),
                   [&](Pixel at) { return std::clamp(image(at), low[at.c % std::ssize(low)], high); });
    ASSERT_TRUE(is_close(
        run("clamp", {input}, {{"min", Value::list_of(low)}, {"max", high}}, 1, trial % 3)[0], expected))
        << trial;
  }
}

TEST_P(ImageValues, ClampKeepsNanAndTakesOneBound) {
  const Tensor input = tensor_of(DType::f32, {2, 2}, {NAN, -HUGE_VAL, HUGE_VAL, 3}, "WC");
  for (const Value& zero : {Value(0), Value::list({0, 0})}) {
    EXPECT_TRUE(is_close(run("clamp", {input}, {{"min", zero}})[0],
                         tensor_of(DType::f32, {2, 2}, {NAN, 0, HUGE_VAL, 3})));
    EXPECT_TRUE(is_close(run("clamp", {input}, {{"max", zero}})[0],
                         tensor_of(DType::f32, {2, 2}, {NAN, -HUGE_VAL, 0, 0})));
  }
  EXPECT_THAT([&] { run("clamp", {input}); }, is_refused("min, max or both"));
  EXPECT_THAT([&] { run("clamp", {input}, {{"min", 2}, {"max", 1}}); }, is_refused("above max"));
  EXPECT_THAT([&] { run("clamp", {input}, {{"min", Value::list({1, 2, 3})}}); },
              is_refused("min has 3 values"));
}

TEST_P(ImageValues, ToTensorMatchesTheReference) {
  Random random(31);
  for (int trial = 0; trial < 120; ++trial) {
    const Tensor input = any_image(random, any_channels(random));
    const DType dtype = pick<DType>(random, {DType::f32, DType::f32, DType::f16, DType::bf16, DType::f64});
    std::string layout(input.layout.letters());
    std::erase_if(layout, [](char letter) { return letter == 'N' || letter == 'C'; });
    layout.insert(0, input.layout.has('N') ? "NC" : "C");
    const double range = input.dtype == DType::u8 ? 255 : (input.dtype == DType::u16 ? 65535 : 1);
    const Image image(input);
    const Tensor expected =
        make_image(dtype, layout, size_of_image(input), [&](Pixel at) { return image(at) / range; });
    const Tensor result =
        run("to_tensor", {input}, {{"dtype", std::string(name_of(dtype))}}, 1, trial % 3)[0];
    ASSERT_TRUE(is_close(result, expected, tolerance(dtype), dtype == DType::f16 ? 0x1p-24 : 0))
        << to_string(input);
    ASSERT_EQ(result.layout.letters(), layout);
  }
}

TEST_P(ImageValues, ToTensorTakesTheFullRangeToExactlyOne) {
  const Tensor gray = run("to_tensor", {tensor_of(DType::u16, {1, 3}, {0, 40000, 65535}, "HW")})[0];
  EXPECT_EQ(gray.shape, (Dims{1, 1, 3}));
  EXPECT_THAT(values_of(gray), ElementsAre(0, DoubleNear(0.61036, 1e-5), 1));
  EXPECT_THAT(values_of(run("to_tensor", {tensor_of(DType::u8, {1, 1, 1}, {255}, "HWC")})[0]),
              ElementsAre(1));
  EXPECT_THAT([] { run("to_tensor", {tensor_of(DType::u8, {1, 1, 1}, {0})}); }, is_refused("layout"));
}

TEST_P(ImageValues, ToTensorTakesVolumes) {
  const Tensor volume = tensor_of(DType::f32, {1, 2, 1, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8}, "NDHWC");
  EXPECT_THAT(values_of(run("to_tensor", {volume})[0]), ElementsAre(1, 3, 5, 7, 2, 4, 6, 8));
}

TEST_P(ImageValues, NormalizeMatchesTheReference) {
  Random random(32);
  for (int trial = 0; trial < 150; ++trial) {
    const Tensor input = any_image(random, any_channels(random));
    std::vector<double> mean(trial % 5 == 0 ? 1 : input.extent('C'));
    std::vector<double> deviation(input.extent('C'));
    for (double& value : mean) value = static_cast<double>(draw(random, -64, 64)) / 64;
    for (double& value : deviation) value = static_cast<double>(draw(random, 1, 300)) / 100;
    const Image image(input);
    const DType dtype = fractional(input.dtype);
    const Tensor expected = make_image(dtype, input.layout.letters(), size_of_image(input), [&](Pixel at) {
      return (image(at) - mean[at.c % mean.size()]) / deviation[at.c];
    });
    const Tensor result =
        run("normalize", {input}, {{"mean", Value::list_of(mean)}, {"std", Value::list_of(deviation)}}, 1,
            trial % 3)[0];
    ASSERT_TRUE(is_close(result, expected, tolerance(dtype), dtype == DType::f16 ? 0x1p-24 : 0))
        << to_string(input);
  }
}

TEST_P(ImageValues, NormalizeRunsInPlace) {
  Random random(33);
  const Arguments arguments{{"mean", Value::list({1, 2, 3})}, {"std", 4}};
  for (const char* layout : {"HWC", "CHW"}) {
    const Tensor input = random_image(random, DType::f32, layout, {1, 3, 131, 157});
    const Tensor expected = run("normalize", {input}, arguments)[0];
    const Tensor placed = dense_in(context(), context().memory(), input);
    call("normalize", {placed}, arguments, {.backend = GetParam(), .outputs = {placed}});
    EXPECT_TRUE(is_close(dense_in(context(), Memory::host, placed), expected));
  }
}

TEST_P(ImageValues, NormalizeRefusesParametersThatDoNotFit) {
  const Tensor gray = tensor_of(DType::f32, {1, 1, 1}, {0}, "HWC");
  const Arguments three{{"mean", Value::list({1, 2, 3})}, {"std", 1}};
  EXPECT_THAT([&] { run("normalize", {gray}, {{"mean", 0}, {"std", 0}}); }, is_refused("std holds 0"));
  EXPECT_THAT([&] { run("normalize", {gray}, three); },
              is_refused("mean has 3 values, but the input has 1 channel"));
  EXPECT_THAT([&] { run("normalize", {tensor_of(DType::f32, {3}, {1, 2, 3})}, three); },
              is_refused("needs a layout"));
}

TEST_P(ImageValues, CastRoundsHalfToEvenAndSaturates) {
  const Tensor input = tensor_of(DType::f32, {8}, {0.5, 1.5, 2.5, -1.5, 300, -1e30, INFINITY, NAN});
  EXPECT_THAT(values_of(run("cast", {input}, {{"dtype", "u8"}})[0]), ElementsAre(0, 2, 2, 0, 255, 0, 255, 0));
  EXPECT_THAT(values_of(run("cast", {input}, {{"dtype", "i32"}})[0]),
              ElementsAre(0, 2, 2, -2, 300, -0x1p31, 0x1p31 - 1, 0));
  EXPECT_EQ(run("cast", {input}, {{"dtype", "i64"}})[0].as<Index>()[6], highest_of<Index>);
}

TEST_P(ImageValues, CastsBetweenAllDtypesAtAnyRank) {
  Random random(34);
  for (const DType from : all_dtypes()) {
    for (const DType to : all_dtypes()) {
      const Tensor input =
          random_tensor(random, from, from == to ? Dims{} : Dims{2, 1, 3, 1, 1, draw(random, 1, 90)});
      std::vector<double> values = values_of(input);
      for (double& value : values) value *= 0.5;
      const Tensor result =
          run("cast", {input}, {{"dtype", std::string(name_of(to))}, {"scale", "1/2"}}, 1, 1)[0];
      ASSERT_TRUE(is_close(result, tensor_of(to, input.shape, values)))
          << name_of(from) << " to " << name_of(to);
    }
  }
}

TEST_P(ImageValues, ColorSwapsMixesAndRepeatsChannels) {
  Random random(35);
  for (int trial = 0; trial < 60; ++trial) {
    const Tensor input = any_image(random, 3);
    const Image image(input);
    ImageSize size = size_of_image(input);
    const auto like_input = [&](const auto& value) {
      return make_image(input.dtype, input.layout.letters(), size, value);
    };
    const Tensor swapped = run("color", {input}, {{"to", "bgr"}})[0];
    ASSERT_TRUE(is_close(swapped, like_input([&](Pixel at) { return image({at.n, 2 - at.c, at.y, at.x}); })));

    const Tensor gray = run("color", {swapped}, {{"from", "bgr"}, {"to", "gray"}})[0];
    const Image gray_image(gray);
    ASSERT_TRUE(is_close(run("color", {gray}, {{"from", "gray"}, {"to", "rgb"}})[0],
                         like_input([&](Pixel at) { return gray_image({at.n, 0, at.y, at.x}); })));
    size.c = 1;
    const Tensor expected = like_input([&](Pixel at) {
      return 0.299 * image({at.n, 0, at.y, at.x}) + 0.587 * image({at.n, 1, at.y, at.x}) +
             0.114 * image({at.n, 2, at.y, at.x});
    });
    ASSERT_TRUE(is_close(gray, expected, epsilon_of(input.dtype), is_float(input.dtype) ? 1e-6 : 1))
        << to_string(input);
  }
  EXPECT_THAT([&] { run("color", {any_image(random, 4)}, {{"to", "bgr"}}); }, is_refused("has 4"));
}

}  // namespace
}  // namespace foveal::test
