#include <cmath>
#include <future>
#include <nlohmann/json.hpp>

#include "backends/gemm.hpp"
#include "ops/detection/class_count.hpp"
#include "ops/detection/run_lengths.hpp"
#include "tests/ops/io/steps.hpp"
#include "tests/support/detections.hpp"

namespace foveal::test {
namespace {

// Small integers, whose products and sums are exact in any order.
Tensor random_integers(Random& random, DType dtype, const Dims& shape) {
  std::vector<double> values(shape.product());
  for (double& value : values) value = static_cast<double>(draw(random, -9, 9));
  return tensor_of(dtype, shape, values);
}

Tensor reference_masks(const Tensor& detections, const Tensor& predictions, const Tensor& prototypes,
                       bool by_channels) {
  const Dims shape{prototypes.shape[0], detections.shape[1] - 1, prototypes.shape[2], prototypes.shape[3]};
  const std::vector<double> weights = values_of(predictions);
  const std::vector<double> bases = values_of(prototypes);
  std::vector<double> masks(shape.product());
  for (Index i = 0; i < shape.product(); ++i) {
    const Dims at = unravel(i, shape);
    const auto kept = detections_of(detections, at[0]);
    for (Index m = 0; m < prototypes.shape[1] && at[1] < std::ssize(kept); ++m) {
      const auto entry = static_cast<Index>(kept[at[1]].box);
      const Index channel = predictions.shape[by_channels ? 1 : 2] - prototypes.shape[1] + m;
      const Dims weight = by_channels ? Dims{at[0], channel, entry} : Dims{at[0], entry, channel};
      masks[i] += weights[ravel(weight, predictions.shape)] *
                  bases[ravel({at[0], m, at[2], at[3]}, prototypes.shape)];
    }
  }
  return tensor_of(DType::f32, shape, masks);
}

class InstanceMasks : public OnEveryBackend {
 protected:
  void SetUp() override {
    if (has_gemm()) return;
    std::size_t outputs = 0;
    EXPECT_THAT([&] { make_op("instance_masks", {}, 3, outputs); }, is_refused("no Kokkos Kernels"));
    GTEST_SKIP() << "this build has no Kokkos Kernels";
  }

  Random random{7};
};

FOVEAL_ON_EVERY_BACKEND(InstanceMasks);

TEST_P(InstanceMasks, MatchTheReferenceInRaggedBatches) {
  for (int trial = 0; trial < 30; ++trial) {
    const bool by_channels = trial % 2 == 0;
    const std::vector dtypes{DType::f16, DType::bf16, DType::f32, DType::f64};
    const DType prediction_dtype = pick(random, dtypes);
    const DType prototype_dtype = pick(random, dtypes);
    const Index count = draw(random, 1, 35);
    Batches inputs(3);
    for (int i = 0; i < 2; ++i) {
      const Index images = draw(random, 1, 2);
      const Index entries = draw(random, 1, 50);
      const Index channels = count + draw(random, 0, 7);
      const Index capacity = draw(random, 0, 30);
      std::vector<std::vector<Detection>> lists(images);
      for (auto& list : lists) {
        list.resize(draw(random, 0, capacity));
        for (Detection& detection : list) detection.box = static_cast<float>(draw(random, 0, entries - 1));
      }
      inputs[0].push_back({detection_tensor(lists, capacity)});
      inputs[1].push_back(
          {random_integers(random, prediction_dtype,
                           by_channels ? Dims{images, channels, entries} : Dims{images, entries, channels})});
      inputs[2].push_back({random_integers(random, prototype_dtype,
                                           {images, count, draw(random, 1, 9), draw(random, 1, 12)})});
    }
    std::size_t outputs = 0;
    const auto op = make_op("instance_masks", {{"format", by_channels ? "v8" : "v5"}}, 3, outputs);
    const Batch masks = run_guarded(*op, context(), inputs, 1, trial % 3)[0];
    for (int i = 0; i < 2; ++i) {
      ASSERT_TRUE(is_close(masks[i].tensor, reference_masks(inputs[0][i].tensor, inputs[1][i].tensor,
                                                            inputs[2][i].tensor, by_channels)))
          << "trial " << trial;
    }
  }
}

TEST_P(InstanceMasks, RunOnAThreadOfTheCallers) {
  context();  // Kokkos starts on this thread
  const std::vector inputs{detection_tensor({{detected(0, 0, 1, 1, 1, 0, 8)}}, 2),
                           random_integers(random, DType::f32, {1, 7, 9}),
                           random_integers(random, DType::f32, {1, 2, 3, 3})};
  const Tensor masks =
      std::async(std::launch::async, [&] { return call("instance_masks", inputs)[0]; }).get();
  EXPECT_TRUE(is_close(masks, reference_masks(inputs[0], inputs[1], inputs[2], true)));
}

TEST_P(InstanceMasks, RefuseInputsThatDoNotBelongTogether) {
  const auto infer = [](Index capacity, const Dims& predictions, const Dims& prototypes, Index classes = 80) {
    std::size_t outputs = 0;
    Batches inputs{{{describe_counted(1, capacity, detection_width)}},
                   {{Tensor::describe(DType::f32, predictions)}},
                   {{Tensor::describe(DType::f32, prototypes)}}};
    note_class_count(inputs[0][0].geometry, classes);
    return infer_outputs(*make_op("instance_masks", {}, 3, outputs), inputs, 1)[0][0].tensor.shape;
  };
  EXPECT_EQ(infer(300, {1, 116, 8400}, {1, 32, 160, 160}), (Dims{1, 300, 160, 160}));
  EXPECT_THAT([&] { infer(300, {1, 25200, 117}, {1, 32, 160, 160}); }, is_refused("without `format`"));
  EXPECT_THAT([&] { infer(300, {1, 32, 160, 160}, {1, 116, 8400}); }, is_refused("3 axes"));
  EXPECT_THAT([&] { infer(300, {1, 16, 8400}, {1, 32, 160, 160}); }, is_refused("a channel for each"));
  EXPECT_THAT([&] { infer(300, {1, 116, 8400}, {1, 32, 160, 160}, 112); }, is_refused("`mask_count: 32`"));
  EXPECT_THAT([&] { infer(30000, {1, 116, 8400}, {1, 32, 160, 160}); }, is_refused("lower max_detections"));
}

// The strings are those that pycocotools makes.
TEST(RunLengths, AreSpeltAsCocoDoes) {
  EXPECT_EQ(coco_counts(std::vector<Index>{0, 4}), R"(04)");
  EXPECT_EQ(coco_counts(std::vector<Index>{15, 16, 1000, 44, 984, 27, 5, 97909}), R"(?`0Xo0l0@_O]QOjbo2)");
}

// A source pixel's place among the cells; nothing outside the model's view.
std::optional<double> cell_position(const AxisMap& map, Index cells, Index pixel) {
  const auto in_cells = [&](double at) {
    return map.from_source(at) / static_cast<double>(map.model_length) * static_cast<double>(cells);
  };
  const double centre = in_cells(static_cast<double>(pixel) + 0.5);
  if (centre < 0 || centre > static_cast<double>(cells)) return std::nullopt;
  std::vector<double> with_content;
  for (Index cell = 0; cell < cells; ++cell) {
    const auto [low, high] = std::minmax({in_cells(0), in_cells(static_cast<double>(map.source_length))});
    if (static_cast<double>(cell + 1) > low && static_cast<double>(cell) < high)
      with_content.push_back(static_cast<double>(cell));
  }
  return std::clamp(centre - 0.5, with_content.front(), with_content.back());
}

TEST(RunLengths, MatchAMaskMadeAPixelAtATimeThroughAnyGeometry) {
  Random random(9);
  Index inside = 0;
  for (int trial = 0; trial < 300; ++trial) {
    // Powers of two keep the arithmetic exact.
    const auto random_map = [&] {
      const auto scale = pick<double>(random, {0.25, 0.5, 1, 2, 8, -0.5, -2});
      return AxisMap{scale, static_cast<double>(draw(random, -8, 8) + (scale < 0 ? 32 : 0)),
                     draw(random, 1, 40), 32};
    };
    const Index height = pick<Index>(random, {1, 4, 8});
    const Index width = pick<Index>(random, {2, 8});
    const Sample masks{
        random_integers(random, DType::f32, {1, 2, height, width}), nullptr, {random_map(), random_map()}};
    const auto edge = [&](Index low, Index high) {
      return static_cast<float>(draw(random, 4 * low, 4 * high)) / 4;
    };
    const Detection box = detected(edge(-9, 9), edge(-9, 9), edge(5, 50), edge(5, 50));

    std::vector<Index> expected{0};
    for (Index x = 0; x < masks.geometry.x.source_length; ++x) {
      for (Index y = 0; y < masks.geometry.y.source_length; ++y) {
        const auto row = cell_position(masks.geometry.y, height, y);
        const auto column = cell_position(masks.geometry.x, width, x);
        const auto weight = [](double position, Index cell) {
          return std::max(0.0, 1 - std::abs(position - static_cast<double>(cell)));
        };
        double logit = 0;
        for (Index i = 0; i < height * width && row && column; ++i)
          logit += weight(*row, i / width) * weight(*column, i % width) *
                   masks.tensor.as<float>()[height * width + i];
        const auto within = [](Index pixel, float low, float high) {
          return static_cast<float>(pixel) >= low && static_cast<float>(pixel) < high;
        };
        const bool is_set = logit > 0 && within(x, box.x1, box.x2) && within(y, box.y1, box.y2);
        if (is_set == (expected.size() % 2 == 1)) expected.push_back(0);
        ++expected.back();
        inside += is_set ? 1 : 0;
      }
    }
    ASSERT_EQ(run_lengths(masks, 1, box), expected) << "trial " << trial;
  }
  EXPECT_GT(inside, 10000);
}

TEST(RunLengths, ReachCocoAndJsonlButNoOtherFormat) {
  const TemporaryFolder folder;
  const auto source = std::make_shared<const Source>(Source{"a.jpg", "a.jpg"});
  const Geometry halved{.y = {0.5, 0, 4, 2}, .x = {0.5, 0, 4, 2}};
  const auto write = [&](const char* format, const Dims& shape, const Geometry& geometry) {
    const Batches inputs{
        {{detection_tensor({{detected(0, 0, 0, 0), detected(0, 0, 1, 2)}}, 2), source, halved}},
        {{tensor_of(DType::f32, shape, {1, 1, 1, 1, 1, 1, -1, -1}), source, geometry}}};
    const auto writer = make_writer("write_detections", folder / format, {{"format", format}});

    writer->check({inputs, 0});
    const CommonFile file = writer->common_file().value_or(CommonFile());
    return nlohmann::json::parse(file.head + writer->write({inputs, 0}) + file.tail);
  };
  const Dims shape{1, 2, 2, 2};
  const nlohmann::json top_left{{"size", {4, 4}},
                                {"counts", coco_counts(std::vector<Index>{0, 2, 2, 2, 10})}};
  EXPECT_EQ(write("coco", shape, halved)[0]["segmentation"]["counts"], coco_counts(std::vector<Index>{16}));
  EXPECT_EQ(write("coco", shape, halved)[1]["segmentation"], top_left);
  EXPECT_EQ(write("jsonl", shape, halved)["detections"][1]["segmentation"], top_left);
  EXPECT_THAT([&] { write("csv", shape, halved); }, is_refused("only coco and jsonl"));
  EXPECT_THAT([&] { write("coco", {1, 4, 2, 1}, halved); }, is_refused("the same detections"));
  EXPECT_THAT([&] { write("coco", shape, {}); }, is_refused("no model step"));
}

}  // namespace
}  // namespace foveal::test
