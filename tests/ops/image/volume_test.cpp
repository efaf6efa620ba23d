// resize, crop, center_crop, pad and random_flip along D.
#include <cmath>
#include <numeric>

#include "ops/volume/track.hpp"
#include "tests/ops/image/reference.hpp"

namespace foveal::test {
namespace {

using testing::ElementsAre;

Tensor any_volume(Random& random, DType dtype, Index most) {
  return random_image(random, dtype, random_volume_layout(random),
                      {draw(random, 1, 2), draw(random, 1, 3), draw(random, 1, most), draw(random, 1, most),
                       draw(random, 1, 12)});
}

Tensor column_of_slices(const std::vector<double>& values) {
  return tensor_of(DType::f32, {std::ssize(values), 1, 1}, values, "DHW");
}

// Integers may fall on the other side of a tie, once for each pass that rounds. Floats are up to about 5.
testing::AssertionResult is_resized_like(const Tensor& actual, const Tensor& expected,
                                         bool antialias = false) {
  if (!is_float(expected.dtype)) return is_close(actual, expected, 0, antialias ? 2 : 1);
  return is_close(actual, expected, epsilon_of(expected.dtype), expected.dtype == DType::f64 ? 1e-12 : 4e-6);
}

Sample random_scan(Random& random, const Spacing& spacing) {
  Sample scan{random_image(random, DType::i16, "DHW", {1, 1, 20, 30, 10})};
  const Placement placement = Placement::of(spacing, "mm");
  scan.geometry.track = std::make_shared<VolumeTrack>(
      std::make_shared<VolumeTrack::Origin>(VolumeTrack::Origin{placement, {10, 20, 30}}));
  return scan;
}

class StepLog : public Track {
 public:
  std::vector<std::tuple<char, Index, double, double>> steps;

  std::shared_ptr<const Track> after(char letter, Index length, double scale, double offset) const override {
    auto next = std::make_shared<StepLog>(*this);
    if (letter == 'D') next->steps.emplace_back(letter, length, scale, offset);
    return next;
  }
};

using Volumes = OnEveryBackend;
FOVEAL_ON_EVERY_BACKEND(Volumes);

TEST_P(Volumes, ResizeMatchesTheReferenceForEveryFilterDtypeAndLayout) {
  Random random(61);
  for (int trial = 0; trial < 200; ++trial) {
    const Tensor input = any_volume(random, trial % 3 == 0 ? DType::i16 : pick(random, all_dtypes()), 20);
    const auto interpolation =
        pick<std::string>(random, {"nearest", "linear", "linear", "linear", "cubic", "area"});
    const bool antialias = draw(random, 0, 3) == 0;
    const std::array size{draw(random, 1, 14), draw(random, 1, 24), draw(random, 1, 24)};
    const Arguments arguments{
        {"size", Value::list_of(size)}, {"interpolation", interpolation}, {"antialias", antialias}};
    const Tensor result = run("resize", {input}, arguments, 1, trial % 3)[0];
    const Tensor expected = reference_resize(input, size[1], size[2], interpolation, antialias, size[0]);
    ASSERT_TRUE(interpolation == "nearest" ? is_close(result, expected)
                                           : is_resized_like(result, expected, antialias))
        << "trial " << trial << ": " << to_string(input) << ", " << interpolation << ", antialias "
        << antialias;
  }
}

TEST_P(Volumes, ResizesRaggedBatchesAcrossStripsTilesAndSlabs) {
  Random random(62);
  for (const std::array<Index, 3> size :
       {std::array<Index, 3>{3, 150, 33}, {70, 2, 5}, {2, 3, 1500}, {2, 1100, 1}}) {
    for (const DType dtype : {DType::i16, DType::f32, DType::f64}) {
      const Batch batch{{random_image(random, dtype, "DHW", {1, 1, 170, 40, 5})},
                        {random_image(random, dtype, "DHW", {1, 1, 2, 3, 200})},
                        {random_image(random, dtype, "DHW", {1, 1, 3, 900, 2})}};
      const Batch results = run_ragged("resize", {batch}, {{"size", Value::list_of(size)}})[0];
      for (std::size_t i = 0; i < batch.size(); ++i) {
        EXPECT_TRUE(is_resized_like(
            results[i].tensor, reference_resize(batch[i].tensor, size[1], size[2], "linear", false, size[0])))
            << to_string(batch[i].tensor);
      }
    }
  }
}

TEST_P(Volumes, OnlyBlendsTheTapsItUses) {
  const Tensor holes = make_image(DType::f32, "DHW", {1, 1, 6, 6, 6}, [](Pixel at) {
    return at.z % 3 == 1 && at.y % 3 == 1 && at.x % 3 == 1 ? static_cast<double>(at.z + at.y + at.x) : NAN;
  });
  EXPECT_THAT(values_of(run("resize", {holes}, {{"size", Value::list({2, 2, 2})}})[0]),
              ElementsAre(3, 6, 6, 9, 6, 9, 9, 12));
}

TEST_P(Volumes, SizesOfImagesTreatEachSliceAlone) {
  Random random(63);
  for (int trial = 0; trial < 20; ++trial) {
    const Tensor input = any_volume(random, pick<DType>(random, {DType::u8, DType::i16, DType::f32}), 20);
    ASSERT_TRUE(is_resized_like(run("resize", {input}, {{"size", 9}})[0],
                                reference_resize(input, 9, 9, "linear", false)));
    ASSERT_TRUE(
        is_close(run("pad", {input}, {{"pad", 1}})[0],
                 reference_window(input, -1, -1, input.extent('H') + 2, input.extent('W') + 2, {0, 0, 0})));
  }
}

TEST_P(Volumes, CropAndPadMatchTheReference) {
  Random random(64);
  for (int trial = 0; trial < 100; ++trial) {
    const Tensor input = any_volume(random, pick(random, all_dtypes()), 20);
    const ImageSize whole = size_of_image(input);
    const Pixel start{0, 0, draw(random, 0, whole.height - 1), draw(random, 0, whole.width - 1),
                      draw(random, 0, whole.depth - 1)};
    const ImageSize part{0, 0, draw(random, 1, whole.height - start.y),
                         draw(random, 1, whole.width - start.x), draw(random, 0, whole.depth - start.z)};
    const Arguments crop{{"start", Value::list({start.z, start.y, start.x})},
                         {"size", Value::list({part.depth, part.height, part.width})}};
    ASSERT_TRUE(is_close(run("crop", {input}, crop, 1, trial % 2)[0], reference_box(input, start, part)))
        << trial;

    std::array<Index, 6> pads{};
    for (Index& pad : pads) pad = draw(random, 0, 1) * draw(random, 1, 3);
    std::vector<double> fill(whole.c);
    std::iota(fill.begin(), fill.end(), 6.5);
    const ImageSize padded{0, 0, pads[1] + whole.height + pads[4], pads[2] + whole.width + pads[5],
                           pads[0] + whole.depth + pads[3]};
    ASSERT_TRUE(is_close(
        run("pad", {input}, {{"pad", Value::list_of(pads)}, {"fill", Value::list_of(fill)}}, 1, trial % 2)[0],
        reference_box(input, {0, 0, -pads[1], -pads[2], -pads[0]}, padded, fill)))
        << trial;
  }
}

TEST_P(Volumes, CentresPadsToAMultipleAndFlipsAlongD) {
  const auto result = [](const char* op, const std::vector<double>& slices, const Arguments& arguments) {
    return values_of(run(op, {column_of_slices(slices)}, arguments)[0]);
  };
  EXPECT_THAT(result("center_crop", {1, 2, 3, 4, 5}, {{"size", Value::list({2, 1, 1})}}), ElementsAre(3, 4));
  EXPECT_THAT(result("center_crop", {1}, {{"size", Value::list({4, 1, 1})}}), ElementsAre(0, 1, 0, 0));
  EXPECT_THAT(result("crop", {1, 2, 3}, {{"start", 0}, {"size", Value::list({2, 1, 1})}}), ElementsAre(1, 2));
  EXPECT_THAT(result("pad", {1, 2, 3}, {{"multiple_of", Value::list({4, 1, 1})}, {"fill", 7}}),
              ElementsAre(1, 2, 3, 7));
  EXPECT_THAT(result("pad", {}, {{"pad", Value::list({1, 0, 0})}, {"fill", 7}}), ElementsAre(7, 7));
  EXPECT_THAT(result("resize", {}, {{"size", Value::list({2, 2, 2})}}), ElementsAre());
  EXPECT_THAT(result("random_flip", {1, 2, 3}, {{"axes", "D"}, {"probability", 1}}), ElementsAre(3, 2, 1));
}

TEST_P(Volumes, EveryStepRecordsWhatItDoesAlongD) {
  const auto recorded = [](const char* op, const Arguments& arguments) {
    Sample sample{column_of_slices({1, 2, 3, 4})};
    sample.geometry.track = std::make_shared<StepLog>();
    return dynamic_cast<const StepLog&>(*run_ragged(op, {{sample}}, arguments)[0][0].geometry.track).steps;
  };
  const auto step = [](Index length, double scale, double offset) {
    return std::tuple('D', length, scale, offset);
  };
  EXPECT_THAT(recorded("resize", {{"size", Value::list({6, 1, 1})}}), ElementsAre(step(4, 1.5, 0)));
  EXPECT_THAT(recorded("crop", {{"start", Value::list({3, 0, 0})}, {"size", 1}}),
              ElementsAre(step(4, 1, -3)));
  EXPECT_THAT(recorded("pad", {{"pad", Value::list({2, 0, 0, 1, 0, 0})}}), ElementsAre(step(4, 1, 2)));
  EXPECT_THAT(recorded("center_crop", {{"size", Value::list({2, 1, 1})}}),
              ElementsAre(step(4, 1, -1), step(2, 1, 0)));
  EXPECT_THAT(recorded("flip", {{"axes", 0}}), ElementsAre(step(4, -1, 4)));
  EXPECT_THAT(recorded("random_flip", {{"axes", "D"}, {"probability", 1}}), ElementsAre(step(4, -1, 4)));
  EXPECT_THAT(recorded("max_pool", {{"kernel", Value::list({2, 1, 1})}}), ElementsAre(step(4, 0.5, 0)));
  EXPECT_THAT(recorded("resize", {{"size", 3}}), ElementsAre());
}

TEST_P(Volumes, ResizesToASpacing) {
  Random random(65);
  const Sample scan = random_scan(random, {1.25, 0.7, 0.5});
  const auto resized = [&](const Value& spacing) {
    return run_ragged("resize", {{scan}}, {{"spacing", spacing}})[0][0];
  };
  const Sample isotropic = resized(1);
  EXPECT_TRUE(is_resized_like(isotropic.tensor, reference_resize(scan.tensor, 14, 15, "linear", false, 12)));
  EXPECT_DOUBLE_EQ(spacing_of(isotropic.geometry).value()[0], 12.5 / 12);
  EXPECT_EQ(resized(Value::list({2.5, 20, 0.25})).tensor.shape, (Dims{5, 1, 60}));
  EXPECT_THAT([&] { resized(Value::list({2.5, 30, 1})); }, is_refused("no voxels along H"));
  EXPECT_THAT([&] { resized(0.001); }, is_refused("[1.25, 0.7, 0.5] to [0.001, 0.001, 0.001], both in mm"));
  const Sample slices = random_scan(random, {0, 0.7, 0.5});
  EXPECT_THAT([&] { run_ragged("resize", {{slices}}, {{"spacing", 1}}); }, is_refused("no spacing along D"));
  EXPECT_EQ(run_ragged("resize", {{slices}}, {{"spacing", Value::list({1, 1})}})[0][0].tensor.shape,
            (Dims{10, 14, 15}));
  EXPECT_EQ(resized(Value::list({1.4, 1})).tensor.shape, (Dims{10, 10, 15}));
  EXPECT_THAT([&] { resized(1e-12); }, is_refused("more than"));
  EXPECT_THAT([&] { resized(0); }, is_refused("above 0"));
  EXPECT_THAT([&] { run("resize", {scan.tensor}, {{"spacing", 1}}); }, is_refused("is not known"));
}

TEST_P(Volumes, ScansOfOneSizeEachFollowTheirOwnSpacing) {
  Random random(66);
  const Batch scans{random_scan(random, {1, 2, 2}), random_scan(random, {1, 0.5, 0.5})};
  for (const Value& spacing : {Value(1), Value::list({1, 1})}) {
    const Batch results = run_ragged("resize", {scans}, {{"spacing", spacing}})[0];
    EXPECT_TRUE(
        is_resized_like(results[0].tensor, reference_resize(scans[0].tensor, 40, 60, "linear", false)));
    EXPECT_TRUE(
        is_resized_like(results[1].tensor, reference_resize(scans[1].tensor, 10, 15, "linear", false)));
  }
}

TEST_P(Volumes, RefusesDepthWhereThereIsNone) {
  const Tensor image = tensor_of(DType::u8, {1, 1, 1}, {0}, "HWC");
  const Value box = Value::list({1, 1, 1});
  EXPECT_THAT([&] { run("resize", {image}, {{"size", box}}); }, is_refused("layout with D"));
  EXPECT_THAT([&] { run("pad", {image}, {{"pad", box}}); }, is_refused("layout with D"));
  EXPECT_THAT([&] { run("crop", {image}, {{"start", Value::list({0, 0})}, {"size", box}}); },
              is_refused("start is for HW"));
  EXPECT_THAT([&] { run("crop", {column_of_slices({1})}, {{"start", Value::list({1, 0, 0})}, {"size", 1}}); },
              is_refused("a crop of 1x1x1 from (1, 0, 0) does not fit"));
}

}  // namespace
}  // namespace foveal::test
