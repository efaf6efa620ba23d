#include <cmath>

#include "tests/support/backends.hpp"

namespace foveal::test {
namespace {

using testing::ElementsAre;

using YoloDecode = OnEveryBackend;
FOVEAL_ON_EVERY_BACKEND(YoloDecode);

TEST_P(YoloDecode, V5MultipliesByObjectness) {
  const auto results = run("yolo_decode", {tensor_of(DType::f32, {1, 1, 7}, {10, 20, 4, 8, 0.5, 0.25, 1})},
                           {{"format", "v5"}});
  EXPECT_THAT(values_of(results[0]), ElementsAre(8, 16, 12, 24));
  EXPECT_THAT(values_of(results[1]), ElementsAre(0.125, 0.5));
}

TEST_P(YoloDecode, V8HasItsEntriesLastAndMaskCoefficientsAfterItsClasses) {
  const Tensor input = tensor_of(DType::f16, {7, 2}, {10, 50, 20, 60, 4, 2, 8, 6, 0.25, 0.5, 0.75, 1, -3, 3});
  const auto results = run("yolo_decode", {input}, {{"format", "v8"}, {"mask_count", 1}}, 3);
  EXPECT_TRUE(is_close(results[0], tensor_of(DType::f32, {2, 4}, {8, 16, 12, 24, 49, 57, 51, 63})));
  EXPECT_TRUE(is_close(results[1], tensor_of(DType::f16, {2, 2}, {0.25, 0.75, 0.5, 1})));
  EXPECT_TRUE(is_close(results[2], tensor_of(DType::f16, {2, 1}, {-3, 3})));
}

TEST_P(YoloDecode, V8MatchesANaiveDecodingOfManyEntries) {
  Random random(2);
  constexpr Index entries = 601;
  for (const DType dtype : {DType::f16, DType::f32, DType::f64}) {
    for (const Index classes : {1, 3, 19}) {
      const Tensor input = random_tensor(random, dtype, {2, 4 + classes, entries});
      const std::vector<double> values = values_of(input);
      std::vector<double> boxes;
      std::vector<double> scores;
      for (Index row = 0; row < 2 * entries; ++row) {
        const auto at = [&](Index channel) {
          return values[(row / entries * (4 + classes) + channel) * entries + row % entries];
        };
        boxes.insert(boxes.end(),
                     {at(0) - at(2) / 2, at(1) - at(3) / 2, at(0) + at(2) / 2, at(1) + at(3) / 2});
        for (Index label = 0; label < classes; ++label) scores.push_back(at(4 + label));
      }
      const auto results = run("yolo_decode", {input}, {{"format", "v8"}}, 0, 1);
      EXPECT_TRUE(is_close(results[0], tensor_of(DType::f32, {2, entries, 4}, boxes), 1e-6, 1e-6));
      EXPECT_TRUE(is_close(results[1], tensor_of(dtype, {2, entries, classes}, scores)));
    }
  }
}

TEST_P(YoloDecode, End2endScoresOneClass) {
  const Tensor input =
      tensor_of(DType::f32, {1, 3, 6}, {1, 2, 3, 4, 0.5, 2, 5, 6, 7, 8, 0.25, 0, 0, 0, 0, 0, 1, -1});
  const auto results = run("yolo_decode", {input}, {{"format", "end2end"}, {"class_num", 3}});
  EXPECT_THAT(values_of(results[0]), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 0, 0, 0, 0));
  EXPECT_THAT(values_of(results[1]), ElementsAre(0, 0, 0.5, 0.25, 0, 0, 0, 0, 0));
}

TEST_P(YoloDecode, YoloxMatchesANaiveDecodingOnRandomGrids) {
  Random random(1);
  for (int round = 0; round < 12; ++round) {
    const Index height = 32 * draw(random, 1, 3);
    const Index width = round % 2 == 0 ? height : 32 * draw(random, 1, 3);
    const Index classes = pick<Index>(random, {1, 5, 19});
    const Index entries = height * width / 1024 * 21;
    const auto dtype = pick<DType>(random, {DType::f32, DType::f16, DType::f64});
    const Tensor input = random_tensor(random, dtype, {2, entries, 5 + classes});
    const std::vector<double> values = values_of(input);
    const double* entry = values.data();
    std::vector<double> boxes;
    std::vector<double> scores;
    for (const Index stride : {8, 16, 32, 8, 16, 32}) {
      for (Index cell = 0; cell < height / stride * (width / stride); ++cell, entry += 5 + classes) {
        const Index row = cell / (width / stride);
        const double x = entry[0] + static_cast<double>(cell % (width / stride));
        const double y = entry[1] + static_cast<double>(row);
        for (const double corner : {x - std::exp(entry[2]) / 2, y - std::exp(entry[3]) / 2,
                                    x + std::exp(entry[2]) / 2, y + std::exp(entry[3]) / 2})
          boxes.push_back(corner * static_cast<double>(stride));
        for (Index label = 0; label < classes; ++label)
          scores.push_back(entry[4] * std::clamp(entry[5 + label], 0.0, 1.0));
      }
    }
    Arguments arguments{{"format", "yolox"}};
    if (round % 2 == 1) arguments.push_back({"size", Value::list({height, width})});
    const auto results = run("yolo_decode", {input}, arguments, 0, round % 3);
    EXPECT_TRUE(is_close(results[0], tensor_of(DType::f32, {2, entries, 4}, boxes), 1e-6, 1e-4)) << round;
    EXPECT_TRUE(is_close(results[1], tensor_of(dtype, {2, entries, classes}, scores))) << round;
  }
}

TEST_P(YoloDecode, EmptyInputGivesEmptyOutputs) {
  const auto results = run("yolo_decode", {tensor_of(DType::f32, {2, 84, 0}, {})}, {{"format", "v8"}});
  EXPECT_EQ(results[1].shape, (Dims{2, 0, 80}));
}

TEST(YoloDecodeShapes, NameTheLikelyMistake) {
  const auto infer = [](const Dims& shape, const Arguments& arguments) {
    return [=] {
      std::size_t outputs = 0;
      const Batches inputs{{{Tensor::describe(DType::f32, shape)}}};
      infer_outputs(*make_op("yolo_decode", arguments, 1, outputs), inputs, 2);
    };
  };
  EXPECT_THAT(infer({1, 84, 8400}, {{"format", "v5"}}), is_refused("looks like format v8"));
  EXPECT_THAT(infer({1, 25200, 85}, {{"format", "v8"}}), is_refused("looks like format v5"));
  EXPECT_THAT(infer({1, 116, 8400}, {{"format", "v8"}, {"class_num", 80}}), is_refused("mask_count"));
  EXPECT_THAT(infer({1, 255, 20, 20}, {{"format", "v5"}}), is_refused("yolo_box"));
  EXPECT_THAT(infer({1, 300, 7}, {{"format", "end2end"}}), is_refused("[N, B, 6]"));
  EXPECT_THAT(infer({1, 6300, 85}, {{"format", "yolox"}}), is_refused("check size"));
}

}  // namespace
}  // namespace foveal::test
