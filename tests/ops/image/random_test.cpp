#include <cmath>
#include <set>

#include "tests/ops/image/reference.hpp"

namespace foveal::test {
namespace {

Batch named_copies(const Tensor& tensor, int count) {
  Batch batch;
  for (int i = 0; i < count; ++i)
    batch.push_back({tensor, std::make_shared<const Source>(Source{{}, "photo" + std::to_string(i)})});
  return batch;
}

using Augmentation = OnEveryBackend;
FOVEAL_ON_EVERY_BACKEND(Augmentation);

TEST_P(Augmentation, DrawsDependOnlyOnSeedAndName) {
  Random random(41);
  const Batch batch = named_copies(random_image(random, DType::u8, "HWC", {1, 3, 40, 50}), 6);
  const Batch together = run_ragged("random_resized_crop", {batch}, {{"size", 16}, {"seed", 5}})[0];
  const Batch reseeded = run_ragged("random_resized_crop", {batch}, {{"size", 16}, {"seed", 6}})[0];
  for (std::size_t i = 0; i < batch.size(); ++i) {
    const Batches alone{{batch[i]}};
    const Sample serial = call_batched("random_resized_crop", Context::of(Backend::serial), alone,
                                       {{"size", 16}, {"seed", 5}})[0][0];
    EXPECT_TRUE(is_close(together[i].tensor, serial.tensor));
    EXPECT_FALSE(is_close(together[i].tensor, reseeded[i].tensor));
    EXPECT_FALSE(is_close(together[i].tensor, together[(i + 1) % batch.size()].tensor));
  }
}

TEST_P(Augmentation, FlipsEachAxisWithItsOwnDrawAtTheGivenRate) {
  const Batch batch = named_copies(tensor_of(DType::u8, {2, 2}, {0, 1, 2, 3}, "HW"), 1000);
  const Batch results =
      run_ragged("random_flip", {batch}, {{"axes", Value::list({"H", "W"})}, {"probability", 0.25}})[0];
  std::array<int, 4> counts{};
  for (const Sample& sample : results) {
    const int corner = sample.tensor.as<std::uint8_t>()[0];
    ++counts[corner];
    ASSERT_EQ(sample.geometry.x.scale, corner % 2 == 1 ? -1 : 1);
  }
  // Within four standard deviations of 9, 3, 3 and 1 sixteenths.
  EXPECT_NEAR(counts[0], 562, 63);
  EXPECT_NEAR(counts[1], 187, 50);
  EXPECT_NEAR(counts[2], 187, 50);
  EXPECT_NEAR(counts[3], 62, 31);
}

TEST_P(Augmentation, CropsTheRectangleThatItRecords) {
  Random random(42);
  const Tensor image = random_image(random, DType::f32, "CHW", {1, 2, 60, 80});
  const Arguments arguments{{"size", Value::list({12, 20})}, {"scale", Value::list({0.2, 0.5})}};
  const Batch results = run_ragged("random_resized_crop", {named_copies(image, 30)}, arguments)[0];
  for (const auto& [tensor, source, geometry] : results) {
    const Index height = std::llrint(12 / geometry.y.scale);
    const Index width = std::llrint(20 / geometry.x.scale);
    EXPECT_NEAR(static_cast<double>(height * width) / (60 * 80), 0.35, 0.16);
    EXPECT_NEAR(std::log(static_cast<double>(width) / height), 0, std::log(4.0 / 3) + 0.03);
    const Tensor window = reference_window(image, std::llrint(-geometry.y.offset / geometry.y.scale),
                                           std::llrint(-geometry.x.offset / geometry.x.scale), height, width);
    ASSERT_TRUE(is_close(tensor, reference_resize(window, 12, 20, "linear", false), 0, 4e-6));
  }
}

TEST_P(Augmentation, TreatsEachImageAlongNByItself) {
  const Tensor ramps = make_image(DType::u8, "NHW", {32, 1, 1, 2}, [](Pixel at) { return at.x; });
  const Sample result = run_ragged("random_flip", {{{ramps}}})[0][0];
  std::set<double> firsts;
  for (Index n = 0; n < 32; ++n) firsts.insert(Image(result.tensor)({n, 0, 0, 0}));
  EXPECT_THAT(firsts, testing::ElementsAre(0, 1));
  EXPECT_NE(result.geometry.lost, nullptr);
}

}  // namespace
}  // namespace foveal::test
