#include "ops/detection/yolo_box.hpp"

#include <cmath>
#include <cstring>

#include "ops/io/npy.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/files.hpp"

namespace foveal::test {
namespace {

using testing::Each;
using testing::ElementsAre;

struct Model {
  std::vector<std::vector<double>> anchors{{16, 8}};
  std::vector<Index> ratios{32};
  Index classes = 1;
  double threshold = 0.01;
  bool clip = true;
  double scale = 1;
  bool iou_aware = false;
  double iou_factor = 0.5;

  Arguments arguments() const {
    Value::List lists;
    for (const auto& list : anchors) lists.push_back(Value::list_of(list));
    return {{"anchors", lists},       {"downsample_ratio", Value::list_of(ratios)},
            {"class_num", classes},   {"conf_thresh", threshold},
            {"clip_bbox", clip},      {"scale_x_y", scale},
            {"iou_aware", iou_aware}, {"iou_aware_factor", iou_factor}};
  }

  Index channels(std::size_t head) const {
    return std::ssize(anchors[head]) / 2 * (classes + (iou_aware ? 6 : 5));
  }
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

struct Decoded {
  std::vector<double> boxes;
  std::vector<double> scores;
};

// Appends the entries of one head of one image, whose height and width are `size`.
void reference_head(const Model& model, std::size_t head, const double* logits, Index rows, Index columns,
                    std::array<double, 2> size, Decoded& decoded) {
  const Index anchors = std::ssize(model.anchors[head]) / 2;
  const Index cells = rows * columns;
  for (Index entry = 0; entry < anchors * cells; ++entry) {
    const Index anchor = entry / cells;
    const Index cell = entry % cells;
    const auto logit = [&](Index channel) {
      return logits[((model.iou_aware ? anchors : 0) + anchor * (5 + model.classes) + channel) * cells +
                    cell];
    };
    double confidence = logistic(logit(4));
    if (model.iou_aware) {
      confidence =
          std::pow(confidence, 1 - model.iou_factor) * std::pow(logistic(logits[entry]), model.iou_factor);
    }
    const bool kept = confidence >= model.threshold;
    for (int corner = 0; corner < 4; ++corner) {
      const int axis = corner % 2;
      const double length = size[1 - axis];
      const auto grid = static_cast<double>(axis == 0 ? columns : rows);
      const auto position = static_cast<double>(axis == 0 ? cell % columns : cell / columns);
      const double centre =
          (position + logistic(logit(axis)) * model.scale - (model.scale - 1) / 2) * length / grid;
      const double extent = std::exp(logit(2 + axis)) * model.anchors[head][2 * anchor + axis] * length /
                            (static_cast<double>(model.ratios[head]) * grid);
      double value = centre + (corner < 2 ? -extent : extent) / 2;
      if (model.clip) value = corner < 2 ? std::max(value, 0.0) : std::min(value, length - 1);
      decoded.boxes.push_back(kept ? value : 0);
    }
    for (Index i = 0; i < model.classes; ++i)
      decoded.scores.push_back(kept ? confidence * logistic(logit(5 + i)) : 0);
  }
}

std::vector<Tensor> reference_yolo(const Model& model, const std::vector<Tensor>& inputs) {
  std::vector<std::vector<double>> values;
  values.reserve(inputs.size());
  for (const Tensor& input : inputs) values.push_back(values_of(input));
  const int rank = inputs[0].rank();
  const Index images = rank == 4 ? inputs[0].shape[0] : 1;
  Decoded decoded;
  for (Index image = 0; image < images; ++image) {
    for (std::size_t head = 0; head < model.ratios.size(); ++head) {
      const Index rows = inputs[head].shape[rank - 2];
      const Index columns = inputs[head].shape[rank - 1];
      std::array size{static_cast<double>(rows * model.ratios[head]),
                      static_cast<double>(columns * model.ratios[head])};
      if (inputs.size() > model.ratios.size()) {
        const Index first = inputs.back().rank() == 2 ? 2 * image : 0;
        size = {values.back()[first], values.back()[first + 1]};
      }
      reference_head(model, head, values[head].data() + image * model.channels(head) * rows * columns, rows,
                     columns, size, decoded);
    }
  }
  const Index entries = std::ssize(decoded.boxes) / 4 / images;
  const auto shape = [&](Index width) {
    return rank == 4 ? Dims{images, entries, width} : Dims{entries, width};
  };
  const DType dtype = inputs[0].dtype;
  return {tensor_of(dtype == DType::f64 ? dtype : DType::f32, shape(4), decoded.boxes),
          tensor_of(dtype, shape(model.classes), decoded.scores)};
}

void expect_reference(const std::vector<Tensor>& results, const Model& model,
                      const std::vector<Tensor>& inputs) {
  const std::vector<Tensor> expected = reference_yolo(model, inputs);
  // A corner is a difference, so its error goes with the image's size, here at most 1024.
  const double box_epsilon = epsilon_of(expected[0].dtype);
  EXPECT_TRUE(is_close(results[0], expected[0], 6 * box_epsilon, 4 * 1024 * box_epsilon));
  if (results.size() == 1) return;
  // 16-bit scores may round the other way, also where f16 is subnormal.
  const DType dtype = expected[1].dtype;
  EXPECT_TRUE(is_close(results[1], expected[1], (size_of(dtype) == 2 ? 1 : 8) * epsilon_of(dtype),
                       dtype == DType::f16 ? 0x1p-24 : 0));
}

Model random_model(Random& random, Index heads, Index classes) {
  Model model{.anchors = {},
              .ratios = {},
              .classes = classes,
              .threshold = pick<double>(random, {0, 0.01, 0.4, 0.97}),
              .clip = draw(random, 0, 1) == 1,
              .scale = pick<double>(random, {1, 1.05, 2}),
              .iou_aware = draw(random, 0, 2) == 0,
              .iou_factor = pick<double>(random, {0, 0.4, 0.5, 1})};
  for (Index head = 0; head < heads; ++head) {
    model.ratios.push_back(pick<Index>(random, {8, 16, 30}));
    for (double& length : model.anchors.emplace_back(2 * draw(random, 1, 3))) {
      length = static_cast<double>(draw(random, 4, 200)) / 2;
    }
  }
  return model;
}

Tensor random_sizes(Random& random, DType dtype, const Dims& shape) {
  std::vector<double> values(shape.product());
  for (double& value : values) value = static_cast<double>(draw(random, 1, 1024));
  return tensor_of(dtype, shape, values);
}

Tensor zeros(const Dims& shape, std::string_view layout = "", DType dtype = DType::f32) {
  return tensor_of(dtype, shape, std::vector<double>(shape.product()), layout);
}

constexpr std::array float_dtypes{DType::f16, DType::bf16, DType::f32, DType::f64};

using Yolo = OnEveryBackend;
FOVEAL_ON_EVERY_BACKEND(Yolo);

TEST_P(Yolo, DecodesAGridThatIsNotSquare) {
  const auto results =
      run("yolo_box", {zeros({1, 6, 1, 2})}, Model{.threshold = 0.5, .clip = false}.arguments());
  EXPECT_THAT(values_of(results[0]), ElementsAre(8, 12, 24, 20, 40, 12, 56, 20));
  EXPECT_THAT(values_of(results[1]), ElementsAre(0.25, 0.25));
}

TEST_P(Yolo, ClearsWhatAnEarlierCallLeft) {
  CallOptions options{.backend = GetParam()};
  for (const double objectness : {5, -5}) {
    const Tensor head = tensor_of(DType::f32, {1, 6, 1, 1}, {0, 0, 0, 0, objectness, 0});
    options.outputs = call("yolo_box", {head}, Model{.threshold = 0.5}.arguments(), options);
    for (const Tensor& output : options.outputs) {
      EXPECT_THAT(values_of(dense_in(context(), Memory::host, output)),
                  Each(testing::Conditional(objectness > 0, testing::Gt(0), testing::Eq(0))));
    }
  }
}

TEST_P(Yolo, MatchesTheReference) {
  Random random(1);
  const std::vector<Index> class_counts{1, 3, 4, 6, 7, 20, 21, 44, 80, 91, 163, 324, 365};
  for (int trial = 0; trial < 104 && !HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    const Model model = random_model(random, draw(random, 1, 3), class_counts[trial % 13]);
    const Index images = draw(random, 1, 2);
    const Index side = model.classes < 30 ? 19 : model.classes < 100 ? 9 : 5;
    std::vector<Tensor> inputs;
    for (std::size_t head = 0; head < model.ratios.size(); ++head) {
      const Dims shape{images, model.channels(head), draw(random, 1, side), draw(random, 1, side)};
      inputs.push_back(random_tensor(random, float_dtypes[trial % 4], shape, trial % 2 == 0 ? "NCHW" : ""));
    }
    if (trial % 3 != 0) {
      inputs.push_back(
          random_sizes(random, all_dtypes()[draw(random, 0, 5)], trial % 5 == 0 ? Dims{2} : Dims{images, 2}));
    }
    const std::size_t outputs = trial % 11 == 10 ? 1 : 2;
    expect_reference(run("yolo_box", inputs, model.arguments(), outputs, trial >= 78 ? 1 : 0), model, inputs);
  }
}

TEST_P(Yolo, DecodesARaggedBatchOfSeveralHeadsInOneLaunch) {
  Random random(2);
  for (const Index classes : {1, 20}) {
    const Model model = random_model(random, 2, classes);
    Batches inputs(3);
    for (const Index rows : {13, 0, 1, 32}) {
      inputs[0].push_back({random_tensor(random, DType::f32, {model.channels(0), rows, 33}, "CHW")});
      inputs[1].push_back({random_tensor(random, DType::f32, {model.channels(1), 7, rows / 2}, "CHW")});
      inputs[2].push_back({random_sizes(random, DType::i32, {2})});
    }
    const Batches results = run_ragged("yolo_box", inputs, model.arguments());
    for (std::size_t i = 0; i < inputs[0].size(); ++i) {
      expect_reference({results[0][i].tensor, results[1][i].tensor}, model,
                       {inputs[0][i].tensor, inputs[1][i].tensor, inputs[2][i].tensor});
    }
  }
}

TEST_P(Yolo, GivesEmptyOutputsForEmptyHeads) {
  const auto results =
      run("yolo_box", {zeros({0, 6, 2, 3}), zeros({0, 2}, "", DType::i32)}, Model{}.arguments());
  EXPECT_EQ(results[0].shape, (Dims{0, 6, 4}));
  EXPECT_EQ(results[1].shape, (Dims{0, 6, 1}));
  EXPECT_EQ(run("yolo_box", {zeros({2, 6, 0, 3})}, Model{}.arguments())[0].shape, (Dims{2, 0, 4}));
}

TEST_P(Yolo, MakesNoNanOfExtremeLogits) {
  Random random(3);
  for (int trial = 0; trial < 32; ++trial) {
    Model model = random_model(random, 1, pick<Index>(random, {1, 8}));
    model.anchors[0][0] = 0;
    const Dims shape{1, model.channels(0), 6, 7};
    std::vector<double> logits(shape.product());
    for (double& logit : logits) {
      logit =
          pick<double>(random, {0, 88.5, 104, 709.5, 6e4, 3e38, INFINITY}) * pick<double>(random, {-1, 1});
    }
    const auto results =
        run("yolo_box", {tensor_of(float_dtypes[trial % 4], shape, logits)}, model.arguments());
    ASSERT_THAT(values_of(results[0]), Each(testing::Not(testing::IsNan())));
    ASSERT_THAT(values_of(results[1]), Each(testing::AllOf(testing::Ge(0), testing::Le(1))));
  }
}

TEST_P(Yolo, ShowsNanOnlyInEntriesThatAreKept) {
  const Tensor head = tensor_of(DType::f32, {6, 1, 2}, {NAN, NAN, 0, 0, 0, 0, 0, 0, -9, 0, NAN, NAN});
  const auto results = run("yolo_box", {head}, Model{}.arguments());
  EXPECT_TRUE(is_close(results[0], tensor_of(DType::f32, {2, 4}, {0, 0, 0, 0, NAN, 12, NAN, 20})));
  EXPECT_TRUE(is_close(results[1], tensor_of(DType::f32, {2, 1}, {0, NAN})));
}

TEST_P(Yolo, DecodesARealDetectorsHeads) {
  FOVEAL_NEEDS_TEST_DATA();
  const Model model{.anchors = {{115, 73, 119, 199, 242, 238}, {12, 18, 37, 49, 52, 132}},
                    .ratios = {32, 16},
                    .classes = 80};
  for (const auto& [photo, height, width] :
       {std::tuple{"000000017627", 480., 640.}, {"000000303818", 640., 480.}}) {
    const auto saved = [folder = test_data() / "reference" / photo](const char* name) {
      return read_npy_file(folder / name, Context::of(Backend::serial));
    };
    const auto results =
        run("yolo_box",
            {saved("head_s32.npy"), saved("head_s16.npy"), tensor_of(DType::i32, {2}, {height, width})},
            model.arguments());
    EXPECT_TRUE(
        is_close(results[0], tensor_of(DType::f32, {1, 1500, 4}, values_of(saved("boxes.npy"))), 0, 5e-4));
    EXPECT_TRUE(
        is_close(results[1], tensor_of(DType::f32, {1, 1500, 80}, values_of(saved("scores.npy"))), 2e-6));
  }
}

TEST(YoloOnTheHost, StreamsOutputsThatExceedTheCache) {
  Random random(5);
  const Model model{.classes = 21, .threshold = 0.99};
  const Tensor image = random_tensor(random, DType::f32, {1, model.channels(0), 37, 41});
  Tensor repeated = image;
  repeated.shape[0] = std::min(runtime_info().host_cache_bytes, Index{256} << 20) / 2 / image.bytes() + 1;
  repeated.strides[0] = 0;
  const auto alone = call("yolo_box", {image}, model.arguments());
  const auto together = call("yolo_box", {repeated}, model.arguments());
  for (std::size_t port = 0; port < 2; ++port) {
    const Index bytes = alone[port].bytes();
    for (Index i = 0; i < repeated.shape[0]; ++i) {
      ASSERT_EQ(std::memcmp(together[port].as<std::byte>() + i * bytes, alone[port].data, bytes), 0) << i;
    }
  }
}

// What a kernel that fuses the decoding with a later step relies on.
TEST(YoloEntries, HaveTheSameBitsOneAtATimeAsFromTheOp) {
  Random random(4);
  for (int trial = 0; trial < 12; ++trial) {
    const Model model = random_model(random, 1, 9);
    const Batches inputs{{{random_tensor(random, DType::f32, {1, model.channels(0), 9, 11})}}};
    std::size_t outputs = 2;
    const auto op =
        std::dynamic_pointer_cast<const YoloBox>(make_op("yolo_box", model.arguments(), 1, outputs));
    Context& context = Context::of(Backend::serial);
    const Batches results = run_guarded(*op, context, inputs, outputs);
    const YoloHead<float> head = op->heads<float>(context, {inputs, 0})[0];
    Decoded decoded;
    for (int number = 0; number < head.entries(); ++number) {
      const YoloEntry<float> entry(head, 0, number);
      const Pack<float, 4> box = entry.box(entry.confidence(), entry.box_logits());
      decoded.boxes.insert(decoded.boxes.end(), {box[0], box[1], box[2], box[3]});
      for (int i = 0; i < head.classes; ++i) {
        decoded.scores.push_back(
            head.rule.score(entry.confidence(), entry.logit(YoloChannel::first_class + i)));
      }
    }
    ASSERT_EQ(values_of(results[0][0].tensor), decoded.boxes);
    ASSERT_EQ(values_of(results[1][0].tensor), decoded.scores);
  }
}

TEST(YoloFrames, AreTheSourcesWithImgSizeAndTheNetworksWithout) {
  const auto frame_of = [](const Batches& inputs) {
    return call_batched("yolo_box", Context::of(Backend::serial), inputs, Model{}.arguments())[0][0].geometry;
  };
  Sample head{.tensor = zeros({1, 6, 1, 1}), .geometry = {.y = {0.5, 0, 64}, .x = {0.25, 0, 128}}};
  const Sample size{tensor_of(DType::i32, {2}, {64, 128})};
  EXPECT_EQ(frame_of({{head}}).x.scale, 0.25);
  EXPECT_EQ(frame_of({{head}, {size}}).x.scale, 1);
  head.geometry.only_resized = false;
  EXPECT_FALSE(frame_of({{head}}).only_resized);
  EXPECT_THAT([&] { frame_of({{head}, {size}}); }, is_refused("leave img_size out"));
}

TEST(YoloRefuses, WhatDoesNotFit) {
  const auto expect_refused = [](const std::vector<Tensor>& inputs, const Model& model, const char* words) {
    EXPECT_THAT([&] { call("yolo_box", inputs, model.arguments()); }, is_refused(words));
  };
  const Tensor head = zeros({2, 6, 1, 1});
  const Model two{.anchors = {{1, 1}, {2, 2}}, .ratios = {32, 16}};
  expect_refused({zeros({1, 6, 6, 6}, "NHWC")}, {}, "NCHW or CHW");
  expect_refused({zeros({6, 1})}, {}, "[N, A*(5+C), H, W]");
  expect_refused({zeros({1, 6, 1, 1}, "", DType::u8)}, {}, "cast it");
  expect_refused({head}, {.classes = 2}, "7 channels, not 6");
  expect_refused({head}, {.iou_aware = true}, "1*(6+1)");
  expect_refused({head}, {.anchors = {{1, 2, 3}}}, "pairs");
  expect_refused({head}, {.anchors = {}, .ratios = {}}, "one a head");
  expect_refused({head}, {.anchors = two.anchors}, "one a head");
  expect_refused({head}, two, "2 to 3 inputs");
  expect_refused({head, zeros({1, 6, 1, 1})}, two, "one N");
  expect_refused({head, zeros({2, 6, 1, 1}, "", DType::f16)}, two, "one dtype");
  expect_refused({head, head}, {}, "if that is a head");
  expect_refused({head, zeros({2, 2})}, {}, "must be integers");
  expect_refused({head, zeros({3, 2}, "", DType::i32)}, {}, "2x2 or 2");
  expect_refused({Tensor::describe(DType::f16, {1, 6, 1 << 16, 1 << 15})}, {}, "at most 2^30");
}

}  // namespace
}  // namespace foveal::test
