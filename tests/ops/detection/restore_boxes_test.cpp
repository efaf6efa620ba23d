#include "core/counted_rows.hpp"
#include "tests/support/backends.hpp"

namespace foveal::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;

class RestoreBoxes : public OnEveryBackend {
 protected:
  static Sample after(const char* op, const Sample& sample, const Arguments& arguments = {}) {
    const Batches inputs{{sample}};
    return dense_in(context(), Memory::host, call_batched(op, context(), inputs, arguments)[0])[0];
  }

  // A box that a model found in `image`.
  static Sample found_in(const Sample& image, const std::vector<double>& corners) {
    Sample boxes{tensor_of(DType::f32, {1, 4}, corners), nullptr, image.geometry};
    boxes.geometry.enter_model(image.tensor.extent('H'), image.tensor.extent('W'));
    return boxes;
  }

  static Sample letterboxed() {
    return after("letterbox", {tensor_of(DType::u8, {4, 12, 1}, std::vector(48, 0.0), "HWC")}, {{"size", 8}});
  }
};
FOVEAL_ON_EVERY_BACKEND(RestoreBoxes);

TEST_P(RestoreBoxes, UsesEachAxissOwnScaleAndActsOnce) {
  const Sample once = after("restore_boxes", found_in(letterboxed(), {2, 3.5, 8, 5}));
  EXPECT_THAT(values_of(once.tensor), ElementsAre(3, 2, 12, 4));
  EXPECT_TRUE(is_close(after("restore_boxes", once).tensor, once.tensor));
}

TEST_P(RestoreBoxes, ClipsDetectionsAndLeavesTheirUnusedRows) {
  Sample boxes = found_in(letterboxed(), {-1, 0, 4, 8});
  const Batches inputs{{boxes}, {{tensor_of(DType::f32, {1, 3}, {0, 0.5, 0})}}};
  const Sample detections = call_batched("nms", context(), inputs)[0][0];
  const Tensor restored = after("restore_boxes", detections, {{"clip", true}}).tensor;
  EXPECT_THAT(values_of(packed_rows(restored)), ElementsAre(0, 0, 0, 6, 4, 0.5, 1, 0));
  const std::vector<double> all = values_of(restored);
  EXPECT_THAT(std::vector(all.begin() + 16, all.end()), testing::Each(0));
}

// The corners of the pixels that are set.
std::vector<double> marked_box(const Tensor& image) {
  std::vector<double> box{1e9, 1e9, 0, 0};
  const std::vector<double> values = values_of(image);
  for (Index i = 0; i < image.size(); ++i) {
    if (values[i] == 0) continue;
    const Dims at = unravel(i, image.shape);
    const auto [y, x] = std::pair(static_cast<double>(at[0]), static_cast<double>(at[1]));
    box = {std::min(box[0], x), std::min(box[1], y), std::max(box[2], x + 1), std::max(box[3], y + 1)};
  }
  return box;
}

TEST_P(RestoreBoxes, FindsAMarkAgainAfterRandomChains) {
  Random random(1);
  for (int round = 0; round < 40; ++round) {
    const Dims shape{draw(random, 70, 90), draw(random, 70, 90), 1};
    const Dims corner{draw(random, 28, 34), draw(random, 28, 34)};
    std::vector<double> pixels(shape.product());
    for (Index i = 0; i < 48; ++i) pixels[ravel({corner[0] + i / 8, corner[1] + i % 8, 0}, shape)] = 255;
    Sample image{tensor_of(DType::u8, shape, pixels, "HWC")};
    const std::vector<double> mark = marked_box(image.tensor);

    // No step shrinks the image, and each resampling moves an edge by at most half of its own pixel.
    double tolerance = 1e-4;
    for (int step = 0; step < 4; ++step) {
      const Index height = image.tensor.shape[0];
      const Index width = image.tensor.shape[1];
      const auto two = [&](Index low, Index high) {
        return Value::list({draw(random, low, high), draw(random, low, high)});
      };
      const std::vector<std::pair<const char*, Arguments>> steps{
          {"flip", {{"axes", "H"}}},
          {"flip", {{"axes", "W"}}},
          {"pad", {{"pad", two(0, 9)}}},
          {"crop", {{"start", two(0, 5)}, {"size", Value::list({height - 5, width - 5})}}},
          {"center_crop",
           {{"size", Value::list({height + draw(random, -5, 5), width + draw(random, -5, 5)})}}},
          {"resize",
           {{"size", Value::list({height + draw(random, 0, 40), width + draw(random, 0, 40)})},
            {"interpolation", "nearest"}}},
          {"letterbox",
           {{"size", Value::list({height + draw(random, 0, 40), width + draw(random, 0, 40)})},
            {"interpolation", "nearest"},
            {"fill", 0}}}};
      const Index choice = draw(random, 0, 6);
      image = after(steps[choice].first, image, steps[choice].second);
      tolerance += choice >= 5 ? 0.5 : 0;
    }
    const Sample restored = after("restore_boxes", found_in(image, marked_box(image.tensor)));
    EXPECT_THAT(values_of(restored.tensor), Pointwise(DoubleNear(tolerance), mark)) << round;
  }
}

TEST_P(RestoreBoxes, RefusesBoxesThatItCannotPlace) {
  const Sample boxes = found_in(letterboxed(), {2, 3, 4, 5});
  EXPECT_THAT([&] { after("restore_boxes", after("xyxy2xywh", boxes)); }, is_refused("another format"));

  Sample head{tensor_of(DType::f32, {6, 2, 2}, std::vector(24, 0.0), "CHW"), nullptr, boxes.geometry};
  const auto decoded = [](const Sample& input, Index ratio) {
    return after("yolo_box", input,
                 {{"anchors", Value::list({4, 4})}, {"class_num", 1}, {"downsample_ratio", ratio}});
  };
  EXPECT_THAT([&] { decoded(head, 32); }, is_refused("downsample_ratio"));
  head = after("flip", head, {{"axes", "W"}});
  EXPECT_THAT([&] { after("restore_boxes", decoded(head, 4)); }, is_refused("cannot be placed"));
}

TEST_P(RestoreBoxes, RefusesHeadsOfDifferentFramesAndChangedSizes) {
  const auto head_of = [](const Sample& image) {
    return Sample{tensor_of(DType::f32, {6, 2, 2}, std::vector(24, 0.0), "CHW"), nullptr,
                  found_in(image, {0, 0, 1, 1}).geometry};
  };
  const auto restored = [](const Batches& inputs) {
    const Arguments arguments{{"anchors", Value::List{Value::list({4, 4}), Value::list({2, 2})}},
                              {"class_num", 1},
                              {"downsample_ratio", Value::list({4, 4})}};
    return [=] { after("restore_boxes", call_batched("yolo_box", context(), inputs, arguments)[0][0]); };
  };
  const Sample image{tensor_of(DType::u8, {8, 8, 1}, std::vector(64, 0.0), "HWC")};
  const Sample plain = head_of(image);
  const Sample mirrored = head_of(after("flip", image, {{"axes", "W"}}));
  const Sample size{tensor_of(DType::i32, {2}, {8, 8})};
  EXPECT_NO_THROW(restored({{plain}, {plain}, {size}})());
  EXPECT_THAT(restored({{plain}, {mirrored}}), is_refused("different crops"));
  EXPECT_THAT(restored({{plain}, {mirrored}, {size}}), is_refused("img_size would misplace"));
  EXPECT_THAT(restored({{plain}, {plain}, {after("cast", size, {{"dtype", "i32"}, {"scale", 2}})}}),
              is_refused("the image's size"));
}

}  // namespace
}  // namespace foveal::test
