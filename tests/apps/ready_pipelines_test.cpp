// The pipelines in apps/pipelines.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/ops/io/image_bytes.hpp"
#include "tests/ops/onnx/model_file.hpp"
#include "tests/support/command.hpp"
#include "tests/support/tensors.hpp"

namespace foveal::test {
namespace {

using Json = nlohmann::json;

// The model gives the same output for any image: zeros, but for its first entry.
std::string constant_model(const std::vector<Index>& shape, const std::vector<Index>& entry) {
  const bool by_channels = shape[1] == 84;
  std::vector<Index> values(shape[1] * shape[2]);
  for (std::size_t i = 0; i < entry.size(); ++i) values[i * (by_channels ? shape[2] : 1)] = entry[i];
  return model_file({{"images", {"1", "3", "32", "32"}}},
                    {{"Constant", {}, "values", {{"value_ints", values}}},
                     {"Constant", {}, "shape", {{"value_ints", shape}}},
                     {"Reshape", {"values", "shape"}, "integers"},
                     {"Cast", {"integers"}, "output", {}, {{"to", 1}}}},
                    {{"output", {"1", std::to_string(shape[1]), std::to_string(shape[2])}}});
}

TEST(ReadyPipelines, PutEachFamilysBoxInTheSourceImage) {
  struct Case {
    std::string name;
    std::vector<Index> shape;
    std::vector<Index> entry;  // of class 1
    std::vector<double> bbox;
  };
  // The 32x64 photo is halved, and lies under 8 rows of padding, or for YOLOX under none.
  const std::vector<Case> cases{{"yolo11", {1, 84, 5}, {10, 12, 4, 6, 0, 1}, {16, 2, 8, 12}},
                                {"yolov5", {1, 5, 85}, {10, 12, 4, 6, 1, 0, 1}, {16, 2, 8, 12}},
                                {"yolov10", {1, 5, 6}, {8, 2, 12, 15, 1, 1}, {16, 0, 8, 14}},
                                {"yolox", {1, 21, 85}, {1, 1, 0, 0, 1, 0, 1}, {8, 8, 16, 16}}};
  const TemporaryFolder folder;
  Random random(1);
  folder.write("photos/a.png", png_bytes(random_tensor(random, DType::u8, {32, 64, 3}, "HWC"), 8, 2));
  for (const auto& [name, shape, entry, bbox] : cases) {
    folder.write("m.onnx", constant_model(shape, entry));
    const Outcome outcome = run_foveal(folder, {"run", FOVEAL_SOURCE_DIR "/apps/pipelines/" + name + ".yaml",
                                                "model=m.onnx", "size=32", "output=" + name});
    if (outcome.err.contains("built without ONNX Runtime")) GTEST_SKIP() << outcome.err;
    ASSERT_EQ(outcome.exit, 0) << outcome.err;
    const Json expected{
        {"image_id", "a"}, {"category_id", 2}, {"category_name", "bicycle"}, {"bbox", bbox}, {"score", 1}};
    EXPECT_EQ(Json::parse(content_of(folder / name / "detections.json")), Json::array({expected})) << name;
    EXPECT_TRUE(std::filesystem::exists(folder / name / "drawn/a.png"));
  }
}

TEST(ReadyPipelines, DropNoDetectionOfAClassThatTheyCannotName) {
  const TemporaryFolder folder;
  Random random(1);
  folder.write("photos/a.png", png_bytes(random_tensor(random, DType::u8, {32, 64, 3}, "HWC"), 8, 2));
  folder.write("m.onnx", constant_model({1, 5, 6}, {8, 2, 12, 15, 1, 200}));
  const Outcome outcome = run_foveal(
      folder, {"run", FOVEAL_SOURCE_DIR "/apps/pipelines/yolov10.yaml", "model=m.onnx", "size=32"});
  if (outcome.err.contains("built without ONNX Runtime")) GTEST_SKIP() << outcome.err;
  EXPECT_EQ(outcome.exit, 1);
  EXPECT_THAT(outcome.err, testing::HasSubstr("class 200"));
}

TEST(ReadyPipelines, DetectInEachTileOfAnImageOfAnySize) {
  const TemporaryFolder folder;
  Random random(1);
  folder.write("slides/a.png", png_bytes(random_tensor(random, DType::u8, {20, 56, 3}, "HWC"), 8, 2));
  folder.write("m.onnx", constant_model({1, 84, 5}, {10, 12, 4, 6, 0, 1}));
  const std::string pipeline = FOVEAL_SOURCE_DIR "/apps/pipelines/tiled_detection.yaml";
  const Outcome outcome = run_foveal(folder, {"run", pipeline, "model=m.onnx", "size=32", "overlap=8"});
  if (outcome.err.contains("built without ONNX Runtime")) GTEST_SKIP() << outcome.err;
  ASSERT_EQ(outcome.exit, 0) << outcome.err;
  const Json found = Json::parse(content_of(folder / "detections.jsonl"))["detections"];
  ASSERT_EQ(found.size(), 2U);
  EXPECT_EQ(found[0]["box"], Json::parse("[8, 9, 12, 15]"));
  EXPECT_EQ(found[1]["box"], Json::parse("[32, 9, 36, 15]"));
}

}  // namespace
}  // namespace foveal::test
