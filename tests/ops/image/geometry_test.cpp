// crop, center_crop, pad, letterbox and transpose.
#include <numeric>

#include "tests/ops/image/reference.hpp"

namespace foveal::test {
namespace {

using testing::ElementsAre;

Tensor ones(Index height, Index width) {
  return make_image(DType::u8, "HW", {1, 1, height, width}, [](Pixel) { return 1; });
}

Tensor any_image(Random& random) {
  const ImageSize size{draw(random, 1, 2), pick<Index>(random, {1, 2, 3, 3, 4, 5, 19}), draw(random, 1, 20),
                       draw(random, 1, 70)};
  return random_image(random, pick(random, all_dtypes()), random_layout(random), size);
}

using ImageGeometry = OnEveryBackend;
FOVEAL_ON_EVERY_BACKEND(ImageGeometry);

TEST_P(ImageGeometry, CropMatchesTheReference) {
  Random random(21);
  for (int trial = 0; trial < 100; ++trial) {
    const Tensor input = any_image(random);
    const Index top = draw(random, 0, input.extent('H') - 1);
    const Index left = draw(random, 0, input.extent('W') - 1);
    const Index height = draw(random, 0, input.extent('H') - top);
    const Index width = draw(random, 1, input.extent('W') - left);
    const Arguments arguments{{"start", Value::list({top, left})}, {"size", Value::list({height, width})}};
    ASSERT_TRUE(is_close(run("crop", {input}, arguments, 1, trial % 2)[0],
                         reference_window(input, top, left, height, width)))
        << trial;
  }
  EXPECT_THAT([] { run("crop", {ones(4, 4)}, {{"start", 2}, {"size", 3}}); }, is_refused("does not fit"));
}

TEST_P(ImageGeometry, PadMatchesTheReference) {
  Random random(22);
  for (int trial = 0; trial < 150; ++trial) {
    const Tensor input = any_image(random);
    const std::array pads{draw(random, 0, 3), draw(random, 0, 9), draw(random, 0, 3), draw(random, 0, 9)};
    std::vector<double> fill(input.extent('C'));
    std::iota(fill.begin(), fill.end(), -1.5);
    const Tensor result =
        run("pad", {input}, {{"pad", Value::list_of(pads)}, {"fill", Value::list_of(fill)}}, 1, trial % 2)[0];
    const Index height = pads[0] + input.extent('H') + pads[2];
    const Index width = pads[1] + input.extent('W') + pads[3];
    ASSERT_TRUE(is_close(result, reference_window(input, -pads[0], -pads[1], height, width, fill))) << trial;
  }
}

TEST_P(ImageGeometry, ReadsPaddedRowsInPlaceAndCopiesOtherViews) {
  Random random(24);
  const std::vector<std::pair<const char*, Arguments>> steps{{"resize", {{"size", 19}}},
                                                             {"resize", {{"size", 5}, {"antialias", true}}},
                                                             {"pad", {{"pad", 2}}},
                                                             {"clamp", {{"min", 1}}},
                                                             {"to_tensor", {}}};
  for (int trial = 0; trial < 60; ++trial) {
    const auto layout = pick<std::string_view>(random, {"HWC", "NHWC", "CHW", "NCDHW"});
    const Tensor whole =
        random_image(random, pick<DType>(random, {DType::u8, DType::f32}), layout, {2, 3, 9, 60, 2});
    Tensor view = dense_in(context(), context().memory(), whole);
    const int columns = view.layout.find('W');
    const bool skips_columns = trial % 4 == 0;
    view.shape[columns] = draw(random, 2, 30);
    view.strides[columns] *= skips_columns ? 2 : 1;
    if (trial % 3 == 0) {  // bottom up
      view.data = view.as<std::byte>() + 8 * view.stride('H') * size_of(view.dtype);
      view.strides[columns - 1] *= -1;
    }
    const auto& [op, arguments] = pick(random, steps);
    const Tensor expected = run(op, {view}, arguments)[0];
    const LaunchTrace trace;
    const Tensor result = call(op, {view}, arguments, {.backend = GetParam()})[0];
    EXPECT_EQ(trace.launches().size(), skips_columns ? 2U : 1U);
    ASSERT_TRUE(is_close(dense_in(context(), Memory::host, result), expected)) << trial << ": " << op;
  }
}

TEST_P(ImageGeometry, PadsToAMultipleBelowAndToTheRight) {
  EXPECT_THAT(values_of(run("pad", {ones(1, 3)}, {{"multiple_of", 2}, {"fill", "7"}})[0]),
              ElementsAre(1, 1, 1, 7, 7, 7, 7, 7));
  EXPECT_THAT(values_of(run("pad", {ones(0, 0)}, {{"pad", 1}, {"fill", 7}})[0]), ElementsAre(7, 7, 7, 7));
  EXPECT_THAT([] { run("pad", {ones(1, 1)}, {{"pad", 1}, {"fill", Value::list({1, 2})}}); },
              is_refused("fill has 2 values"));
}

TEST_P(ImageGeometry, CenterCropRoundsHalfToEvenAndPadsSmallImages) {
  for (const auto& [length, offset] : {std::pair{3, 0}, {5, 2}, {7, 2}}) {
    const Tensor ramp = make_image(DType::u8, "HW", {1, 1, 1, length}, [](Pixel at) { return at.x; });
    EXPECT_THAT(values_of(run("center_crop", {ramp}, {{"size", Value::list({1, 2})}})[0]),
                ElementsAre(offset, offset + 1));
  }
  EXPECT_THAT(values_of(run("center_crop", {ones(3, 1)}, {{"size", Value::list({1, 4})}})[0]),
              ElementsAre(0, 1, 0, 0));
}

TEST_P(ImageGeometry, LetterboxPutsTheOddRowLastAndRecordsTheWayBack) {
  const Sample result = run_ragged("letterbox", {{{ones(4, 12)}}}, {{"size", 8}})[0][0];
  EXPECT_TRUE(is_close(result.tensor, reference_window(ones(3, 8), -2, 0, 8, 8, {114})));
  EXPECT_DOUBLE_EQ((3.5 - result.geometry.y.offset) / result.geometry.y.scale, 2);
  EXPECT_DOUBLE_EQ(result.geometry.x.scale, 8.0 / 12);
  EXPECT_EQ(result.geometry.x.source_length, 12);
  EXPECT_FALSE(result.geometry.only_resized);
}

TEST_P(ImageGeometry, LetterboxKeepsAtLeastOneRow) {
  const Tensor result = run("letterbox", {ones(1, 50)}, {{"size", 8}, {"center", false}, {"fill", 0}})[0];
  EXPECT_TRUE(is_close(result, reference_window(ones(1, 8), 0, 0, 8, 8, {0})));
}

TEST_P(ImageGeometry, TransposeMatchesTheReference) {
  Random random(23);
  for (int trial = 0; trial < 150; ++trial) {
    const Tensor input = any_image(random);
    std::string layout(input.layout.letters());
    std::shuffle(layout.begin(), layout.end(), random);
    const Tensor expected = make_image(input.dtype, layout, size_of_image(input), Image(input));
    ASSERT_TRUE(is_close(run("transpose", {input}, {{"layout", layout}})[0], expected))
        << to_string(input) << " to " << layout;
  }
  EXPECT_THAT([] { run("transpose", {ones(1, 1)}, {{"layout", "CHW"}}); }, is_refused("does not reorder"));
}

}  // namespace
}  // namespace foveal::test
