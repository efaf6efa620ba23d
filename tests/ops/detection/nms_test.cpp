#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "core/counted_rows.hpp"
#include "ops/io/npy.hpp"
#include "tests/ops/detection/nms_reference.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/files.hpp"

namespace foveal::test {
namespace {

using testing::ElementsAre;

class Nms : public OnEveryBackend {
 protected:
  static void expect_as_defined(const Tensor& boxes, const Tensor& scores, const NmsSettings& settings,
                                int shift = 0) {
    const Tensor detections = run("nms", {boxes, scores}, settings.arguments(), 0, shift)[0];
    const Kept expected = naive_nms(boxes, scores, settings);
    EXPECT_TRUE(is_close(packed_rows(detections), expected.rows));
    EXPECT_EQ(images_cut(detections), expected.images_cut);
  }

  // The indices of the boxes that are kept, for one class.
  static std::vector<double> kept(const std::vector<double>& corners, const std::vector<double>& scores,
                                  DType dtype = DType::f32) {
    const Index count = std::ssize(scores);
    const std::vector<double> rows = values_of(
        packed_rows(run("nms", {tensor_of(dtype, {count, 4}, corners), tensor_of(dtype, {count, 1}, scores)},
                        {{"iou_threshold", 0.5}})[0]));
    std::vector<double> indices;
    for (std::size_t at = 7; at < rows.size(); at += 8) indices.push_back(rows[at]);
    return indices;
  }
};
FOVEAL_ON_EVERY_BACKEND(Nms);

TEST_P(Nms, KeepsTheFirstOfEqualBoxes) {
  std::vector<double> corners;
  for (int copy = 0; copy < 40; ++copy) corners.insert(corners.end(), {1, 2, 30, 40});
  EXPECT_THAT(kept(corners, std::vector(40, 0.5)), ElementsAre(0));
}

TEST_P(Nms, BoxesWithoutAreaRemoveNothing) {
  EXPECT_THAT(kept({3, 3, 3, 3, 3, 3, 3, 3}, {0.9, 0.8}), ElementsAre(0, 1));
}

TEST_P(Nms, AreasOfHalfPrecisionBoxesDoNotOverflow) {
  EXPECT_THAT(kept({0, 0, 400, 400, 10, 0, 410, 400}, {0.9, 0.8}, DType::f16), ElementsAre(0));
}

TEST_P(Nms, ARemovedBoxRemovesNothing) {
  EXPECT_THAT(kept({0, 0, 10, 1, 3, 0, 13, 1, 6, 0, 16, 1}, {0.9, 0.8, 0.7}), ElementsAre(0, 2));
}

TEST_P(Nms, NanIsNoCandidateAndRemovesNothing) {
  EXPECT_THAT(kept({0, 0, 9, 9, NAN, 0, 9, 9, 0, 0, 9, 9, 0, 0, 9, 9}, {NAN, INFINITY, 0.8, 0.7}),
              ElementsAre(1, 2));
}

// Whether each box is kept depends on the one before it, across several of a GPU's rounds.
TEST_P(Nms, FollowsALongChainOfOverlaps) {
  constexpr Index count = 2500;
  std::vector<double> corners;
  for (Index i = 0; i < count; ++i) {
    const auto left = static_cast<double>(3 * i);
    corners.insert(corners.end(), {left, 0, left + 10, 1});
  }
  expect_as_defined(tensor_of(DType::f32, {1, count, 4}, corners),
                    tensor_of(DType::f32, {1, count, 1}, std::vector(count, 0.5)), {.max_detections = count});
}

TEST_P(Nms, MatchesTheDefinitionOnRandomCases) {
  Random random(1);
  for (int round = 0; round < 150; ++round) {
    SCOPED_TRACE(round);
    const Index images = draw(random, 0, 3);
    const Index entries = pick<Index>(random, {0, 1, 5, 33, 100, 260});
    const Index classes = pick<Index>(random, {0, 1, 3, 8, 37});
    const auto dtype = pick<DType>(random, {DType::f32, DType::f32, DType::f16, DType::bf16, DType::f64});
    const Tensor boxes = clustered_boxes(random, round % 5 == 0 ? DType::i32 : dtype, images, entries, 12);
    const Tensor scores = sparse_scores(random, dtype, {images, entries, classes}, classes > 8 ? 0.1 : 0.7,
                                        pick<Index>(random, {4, 1'000'000}));
    NmsSettings settings = random_nms_settings(random);
    if (round % 10 == 0 && classes <= 8) settings.score_threshold = -1;
    expect_as_defined(boxes, scores, settings, round % 3);
  }
}

TEST_P(Nms, IsExactWithManyCandidates) {
  Random random(2);
  for (int round = 0; round < 12; ++round) {
    SCOPED_TRACE(round);
    const Index classes = pick<Index>(random, {1, 2, 40});
    const Index entries = classes == 40 ? 400 : 3000;
    const Tensor boxes = clustered_boxes(random, DType::f32, 2, entries, pick<Index>(random, {10, 200}));
    const Tensor scores = sparse_scores(random, DType::f32, {2, entries, classes}, classes == 40 ? 0.3 : 0.9,
                                        pick<Index>(random, {1, 3, 1'000'000}));
    NmsSettings settings = random_nms_settings(random);
    settings.iou_threshold = 0.45;
    settings.score_threshold = 0.001;
    settings.max_detections = pick<Index>(random, {300, 1500, 100'000});
    expect_as_defined(boxes, scores, settings);
  }
}

TEST_P(Nms, TakesARaggedBatchAtOnce) {
  Random random(3);
  Batches inputs(2);
  for (const Index entries : {50, 0, 700, 3}) {
    inputs[0].push_back({clustered_boxes(random, DType::f32, 1 + entries % 2, entries, 10)});
    inputs[1].push_back({sparse_scores(random, DType::f32, {1 + entries % 2, entries, 4}, 0.5, 1000)});
  }
  const NmsSettings settings{.max_per_class = 9};
  const LaunchTrace trace;
  const Batch found = call_batched("nms", context(), inputs, settings.arguments())[0];
  EXPECT_EQ(trace.launches().size(), context().is_gpu() ? 3U : 1U);
  for (std::size_t i = 0; i < found.size(); ++i) {
    EXPECT_TRUE(is_close(packed_rows(dense_in(context(), Memory::host, found[i].tensor)),
                         naive_nms(inputs[0][i].tensor, inputs[1][i].tensor, settings).rows));
  }
}

TEST_P(Nms, PassesOnnxsOwnCases) {
  FOVEAL_NEEDS_TEST_DATA();
  int cases = 0;
  for (const auto& entry : std::filesystem::directory_iterator(test_data() / "onnx_cases")) {
    if (!entry.path().filename().string().starts_with("nonmaxsuppression")) continue;
    SCOPED_TRACE(entry.path().filename());
    ++cases;
    const auto read = [&](const char* file) {
      return read_npy_file(entry.path() / file, Context::of(Backend::serial));
    };
    Tensor boxes = read("input_0.npy");
    const auto node = nlohmann::json::parse(content_of(entry.path() / "attributes.json"));
    if (node["attributes"].value("center_point_box", 0) == 1)
      boxes = run("box_convert", {boxes}, {{"from", "cxcywh"}, {"to", "xyxy"}})[0];
    Tensor scores = read("input_1.npy");
    std::swap(scores.shape[1], scores.shape[2]);
    std::swap(scores.strides[1], scores.strides[2]);
    const NmsSettings settings{.iou_threshold = values_of(read("input_3.npy"))[0],
                               .score_threshold = values_of(read("input_4.npy"))[0],
                               .max_per_class = static_cast<Index>(values_of(read("input_2.npy"))[0])};
    const std::vector<double> rows =
        values_of(packed_rows(run("nms", {boxes, scores}, settings.arguments())[0]));

    // ONNX lists image, class and box, class by class.
    std::multimap<std::pair<double, double>, double> selected;
    for (std::size_t at = 0; at < rows.size(); at += 8)
      selected.insert({{rows[at], rows[at + 6]}, rows[at + 7]});
    std::vector<double> flat;
    for (const auto& [group, box] : selected) flat.insert(flat.end(), {group.first, group.second, box});
    EXPECT_EQ(flat, values_of(read("output_0.npy")));
  }
  EXPECT_EQ(cases, 7);
}

TEST(NmsShapes, RefuseWhatDoesNotFit) {
  const auto infer = [](const Dims& boxes, const Dims& scores, DType dtype = DType::f32) {
    return [=] {
      std::size_t outputs = 0;
      const Batches inputs{{{Tensor::describe(DType::f32, boxes)}}, {{Tensor::describe(dtype, scores)}}};
      infer_outputs(*make_op("nms", {}, 2, outputs), inputs, 1);
    };
  };
  EXPECT_THAT(infer({1, 9, 4}, {1, 80, 9}), is_refused("scores [N, B, C]"));
  EXPECT_THAT(infer({1, 9, 5}, {1, 9, 80}), is_refused("boxes [N, B, 4]"));
  EXPECT_THAT(infer({1, 9, 4}, {1, 9, 80}, DType::u8), is_refused("must be floats"));
  EXPECT_THAT(infer({1, 1 << 20, 4}, {1, 1 << 20, 1 << 11}), is_refused("less than 2^31"));
}

}  // namespace
}  // namespace foveal::test
