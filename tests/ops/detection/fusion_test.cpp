// A decoder and nms as one op.
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/counted_rows.hpp"
#include "ops/io/npy.hpp"
#include "tests/core/toy_ops.hpp"
#include "tests/ops/detection/nms_reference.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/files.hpp"

namespace foveal::test {
namespace {

class DecodeAndNms : public OnEveryBackend {
 protected:
  static Tensor fused(const char* decoder, const std::vector<Tensor>& inputs, const Arguments& arguments,
                      const NmsSettings& settings, int shift = 0) {
    std::size_t outputs = 0;
    const auto first = make_op(decoder, arguments, inputs.size(), outputs);
    const auto second = make_op("nms", settings.arguments(), 2, outputs = 0);
    Batches batches;
    batches.reserve(inputs.size());
    for (const Tensor& input : inputs) batches.push_back({{input}});
    for (const FusionRule& rule : Registry::fusion_rules()) {
      if (const auto merged = rule(*first, *second).merged)
        return run_guarded(*merged, context(), batches, 1, shift)[0][0].tensor;
    }
    throw std::logic_error("no rule merges them");
  }

  static void expect_unchanged(const char* decoder, const std::vector<Tensor>& inputs,
                               const Arguments& arguments, Random& random) {
    const NmsSettings settings = random_nms_settings(random);
    EXPECT_TRUE(is_close(fused(decoder, inputs, arguments, settings, static_cast<int>(draw(random, 0, 2))),
                         run("nms", run(decoder, inputs, arguments), settings.arguments())[0]));
  }

  static DType any_float(Random& random) {
    return pick<DType>(random, {DType::f32, DType::f32, DType::f16, DType::bf16, DType::f64});
  }
};
FOVEAL_ON_EVERY_BACKEND(DecodeAndNms);

TEST_P(DecodeAndNms, YoloBoxGivesTheSameBitsFused) {
  Random random(1);
  for (int round = 0; round < 40; ++round) {
    SCOPED_TRACE(round);
    const Index images = draw(random, 1, 3);
    const Index classes = pick<Index>(random, {1, 4, 11});
    const bool iou_aware = round % 4 == 0;
    const Index channels = 2 * (classes + (iou_aware ? 6 : 5));
    const DType dtype = any_float(random);
    const Index rows = draw(random, 1, 4);
    const Index columns = draw(random, 1, 5);
    std::vector inputs{random_tensor(random, dtype, {images, channels, rows, columns}),
                       random_tensor(random, dtype, {images, channels, 2 * rows, 2 * columns})};
    if (round % 2 == 1) inputs.push_back(tensor_of(DType::i32, {images, 2}, std::vector(2 * images, 375.0)));
    expect_unchanged("yolo_box", inputs,
                     {{"anchors", Value::List{Value::list({60, 40, 30, 70}), Value::list({20, 25, 35, 15})}},
                      {"downsample_ratio", Value::list({32, 16})},
                      {"class_num", classes},
                      {"conf_thresh", pick<double>(random, {0.01, 0.6})},
                      {"iou_aware", iou_aware}},
                     random);
  }
}

// As in a trained model, few cells are confident and few classes are likely.
TEST_P(DecodeAndNms, SparseAndExtremeLogitsGiveTheSameBitsFused) {
  Random random(3);
  const std::vector<double> rare{NAN, HUGE_VAL, -HUGE_VAL, -200, -6.9, -1.1, 0, 0.5, 3, 3, 20, 20};
  for (int round = 0; round < 40; ++round) {
    SCOPED_TRACE(round);
    const Index classes = pick<Index>(random, {2, 8, 19});
    const bool iou_aware = round % 2 == 0;
    const Dims shape{1, classes + (iou_aware ? 6 : 5), draw(random, 3, 13), draw(random, 3, 13)};
    std::vector<double> logits(shape.product());
    for (double& logit : logits) logit = draw(random, 0, 3) == 0 ? pick(random, rare) : -9;
    expect_unchanged("yolo_box", {tensor_of(any_float(random), shape, logits)},
                     {{"anchors", Value::list({20, 25})},
                      {"downsample_ratio", 16},
                      {"class_num", classes},
                      {"conf_thresh", pick<double>(random, {0, 0.001, 0.5})},
                      {"iou_aware", iou_aware},
                      {"iou_aware_factor", pick<double>(random, {0, 0.3, 0.5, 1})}},
                     random);
  }
}

TEST_P(DecodeAndNms, YoloDecodeGivesTheSameBitsFused) {
  Random random(2);
  for (int round = 0; round < 80; ++round) {
    SCOPED_TRACE(round);
    const std::string format = std::array{"v5", "v8", "yolox", "end2end"}[round % 4];
    const Index classes = pick<Index>(random, {1, 9, 35});
    const Index masks = draw(random, 0, 1) * 3;
    const Index channels = masks + (format == "end2end" ? 6 : classes + (format == "v8" ? 4 : 5));
    const Dims shape = format == "v8" ? Dims{2, channels, 84} : Dims{2, 84, channels};
    expect_unchanged("yolo_decode", {random_tensor(random, any_float(random), shape)},
                     {{"format", format}, {"class_num", classes}, {"mask_count", masks}}, random);
  }
}

TEST_P(DecodeAndNms, SavedHeadsGiveTheReferencesBoxesScoresAndDetections) {
  FOVEAL_NEEDS_TEST_DATA();
  const auto reference = nlohmann::json::parse(content_of(test_data() / "reference/detections.json"));
  const auto ids =
      nlohmann::json::parse(content_of(test_data() / "detector/model.json"))["coco_category_ids"];
  const Arguments arguments{{"anchors", Value::List{Value::list({115, 73, 119, 199, 242, 238}),
                                                    Value::list({12, 18, 37, 49, 52, 132})}},
                            {"downsample_ratio", Value::list({32, 16})},
                            {"class_num", 80}};
  for (const auto& [photo, height, width] : {std::tuple{17627, 480.0, 640.0}, {303818, 640.0, 480.0}}) {
    const auto folder = test_data() / "reference" / fmt::format("{:012}", photo);
    const auto read = [&](const char* file) {
      return read_npy_file(folder / file, Context::of(Backend::serial));
    };
    const std::vector inputs{read("head_s32.npy"), read("head_s16.npy"),
                             tensor_of(DType::i32, {1, 2}, {height, width})};
    const auto dense = run("yolo_box", inputs, arguments);
    EXPECT_TRUE(
        is_close(dense[0], tensor_of(DType::f32, {1, 1500, 4}, values_of(read("boxes.npy"))), 0, 2e-4));
    EXPECT_TRUE(
        is_close(dense[1], tensor_of(DType::f32, {1, 1500, 80}, values_of(read("scores.npy"))), 0, 1e-6));

    const std::vector<double> rows = values_of(
        packed_rows(fused("yolo_box", inputs, arguments, {.score_threshold = 0.05, .max_detections = 100})));
    const double* row = rows.data();
    for (const auto& expected : reference) {
      if (expected["image_id"] != photo) continue;
      ASSERT_LT(row, rows.data() + rows.size());
      EXPECT_EQ(ids[static_cast<std::size_t>(row[6])], expected["category_id"]);
      EXPECT_NEAR(row[5], expected["score"].get<double>(), 1e-5);
      EXPECT_THAT((std::vector{row[1], row[2], row[3] - row[1], row[4] - row[2]}),
                  testing::Pointwise(testing::DoubleNear(1e-3), expected["bbox"].get<std::vector<double>>()));
      row += 8;
    }
    EXPECT_EQ(row, rows.data() + rows.size());
  }
}

TEST(DecodeAndNmsPlan, FusesUnlessEveryScoreIsNeeded) {
  const auto groups = [](const std::string& nms) {
    return Plan(toy_pipeline("  - {op: yolo_decode, format: v8}\n  - " + nms + "\n")).groups().size();
  };
  EXPECT_EQ(groups("{op: nms}"), 1U);
  EXPECT_EQ(groups("{op: nms, score_threshold: -1}"), 2U);
}

}  // namespace
}  // namespace foveal::test
