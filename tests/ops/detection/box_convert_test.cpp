#include <cmath>
#include <cstring>

#include "tests/support/backends.hpp"

namespace foveal::test {
namespace {

using testing::ElementsAre;

Tensor reference_convert(const Tensor& boxes, const std::string& from, const std::string& to) {
  std::vector<double> values = values_of(boxes);
  for (std::size_t i = 0; i < values.size() && from != to; ++i) {
    if (i % 4 >= 2) continue;
    const double size = from == "xyxy" ? values[i + 2] - values[i] : values[i + 2];
    const double low = from == "cxcywh" ? values[i] - size / 2 : values[i];
    values[i] = to == "cxcywh" ? low + size / 2 : low;
    values[i + 2] = to == "xyxy" ? low + size : size;
  }
  return tensor_of(fractional(boxes.dtype), boxes.shape, values);
}

// Multiples of 1/64, so that the reference is exact and only the last rounding remains.
Tensor random_boxes(Random& random, DType dtype, const Dims& shape) {
  if (!is_float(dtype)) return random_tensor(random, dtype, shape);
  std::vector<double> values(shape.product());
  for (double& value : values) value = static_cast<double>(draw(random, -60000, 60000)) / 64;
  return tensor_of(dtype, shape, values);
}

Arguments formats(const std::string& from, const std::string& to) { return {{"from", from}, {"to", to}}; }

using BoxConvert = OnEveryBackend;
FOVEAL_ON_EVERY_BACKEND(BoxConvert);

TEST_P(BoxConvert, TellsTheCentreFromTheCorner) {
  const Tensor box = tensor_of(DType::f32, {4}, {2, 4, 8, 12});
  EXPECT_THAT(values_of(run("box_convert", {box}, formats("xyxy", "ltwh"))[0]), ElementsAre(2, 4, 6, 8));
  EXPECT_THAT(values_of(run("box_convert", {box}, formats("xyxy", "cxcywh"))[0]), ElementsAre(5, 8, 6, 8));
  EXPECT_THAT(values_of(run("xyxy2xywh", {box})[0]), ElementsAre(5, 8, 6, 8));
}

TEST_P(BoxConvert, GivesFractionsForIntegers) {
  const Tensor corners =
      run("box_convert", {tensor_of(DType::i32, {4}, {4, 4, 3, 5})}, formats("cxcywh", "xyxy"))[0];
  EXPECT_TRUE(is_close(corners, tensor_of(DType::f32, {4}, {2.5, 1.5, 5.5, 6.5})));
  const Tensor far = tensor_of(DType::i32, {4}, {2e9, -2e9, 2e9 + 1, 2e9});
  EXPECT_THAT(values_of(run("xyxy2xywh", {far})[0]), ElementsAre(2e9, 0, 1, 4e9));
}

TEST_P(BoxConvert, NeitherOverflowsNorSpreadsInfinity) {
  const Tensor far = tensor_of(DType::f16, {4}, {60000, 0, 60000, 0});
  EXPECT_THAT(values_of(run("xyxy2xywh", {far})[0]), ElementsAre(60000, 0, 0, 0));
  const Tensor endless = tensor_of(DType::f32, {4}, {1, 2, INFINITY, 5});
  EXPECT_THAT(values_of(run("box_convert", {endless}, formats("xyxy", "ltwh"))[0]),
              ElementsAre(1, 2, INFINITY, 3));
}

TEST_P(BoxConvert, MatchesTheReferenceAtAnyRankDtypeAndAlignment) {
  const std::vector<std::string> names{"xyxy", "cxcywh", "ltwh"};
  Random random(1);
  for (int trial = 0; trial < 270; ++trial) {
    Dims shape;
    for (Index axis = draw(random, 0, 7); axis > 0; --axis) {
      shape.push_back(axis == 1 ? pick<Index>(random, {0, 1, 2, 7, 65, 131}) : draw(random, 1, 2));
    }
    shape.push_back(4);
    const Tensor boxes = random_boxes(random, all_dtypes()[trial % 10], shape);
    const std::string& from = names[trial % 3];
    const std::string& to = names[trial / 3 % 3];
    const Tensor result = run("box_convert", {boxes}, formats(from, to), 1, trial / 90)[0];
    ASSERT_TRUE(is_close(result, reference_convert(boxes, from, to))) << from << " to " << to;
  }
}

TEST_P(BoxConvert, RunsInPlace) {
  Random random(2);
  for (const DType dtype : {DType::f16, DType::i32, DType::f32, DType::f64}) {
    const Tensor boxes = random_boxes(random, dtype, {12001, 4});
    const Tensor expected = reference_convert(boxes, "xyxy", "cxcywh");
    const Tensor placed = dense_in(context(), context().memory(), boxes);
    Tensor output = placed;
    output.dtype = expected.dtype;
    call("xyxy2xywh", {placed}, {}, {.backend = GetParam(), .outputs = {output}});
    EXPECT_TRUE(is_close(dense_in(context(), Memory::host, output), expected));
  }
}

TEST_P(BoxConvert, ConvertsARaggedBatchInOneLaunch) {
  Random random(3);
  Batch batch;
  for (const Index count : {767, 0, 1, 20001, 64})
    batch.push_back({random_boxes(random, DType::f16, {count, 4})});
  const Batch results = run_ragged("xyxy2xywh", {batch})[0];
  for (std::size_t i = 0; i < batch.size(); ++i) {
    EXPECT_TRUE(is_close(results[i].tensor, reference_convert(batch[i].tensor, "xyxy", "cxcywh")));
  }
}

TEST(BoxConvertOnTheHost, StreamsOutputsThatExceedTheCache) {
  Random random(4);
  const Tensor boxes = random_boxes(random, DType::i16, {1, 1001, 4});
  Tensor repeated = boxes;
  repeated.shape[0] = std::min(runtime_info().host_cache_bytes, Index{256} << 20) / 3 / boxes.bytes() + 1;
  repeated.strides[0] = 0;
  const Tensor expected = reference_convert(boxes, "xyxy", "cxcywh");
  const Tensor result = call("xyxy2xywh", {repeated})[0];
  for (Index i = 0; i < repeated.shape[0]; ++i) {
    ASSERT_EQ(std::memcmp(result.as<float>() + i * expected.size(), expected.data, expected.bytes()), 0) << i;
  }
}

TEST(BoxConvertRefuses, ABareXywhAndOtherShapes) {
  const Tensor box = tensor_of(DType::f32, {4}, {2, 4, 8, 12});
  const auto names_both = testing::AllOf(is_refused("cxcywh"), is_refused("ltwh"), is_refused("centre"));
  EXPECT_THAT([&] { call("box_convert", {box}, formats("xyxy", "xywh")); }, names_both);
  EXPECT_THAT([&] { call("box_convert", {box}, formats("XYWH", "xyxy")); }, names_both);
  EXPECT_THAT([] { call("xyxy2xywh", {tensor_of(DType::f32, {4, 1}, {1, 2, 3, 4})}); }, is_refused("4x1"));
  EXPECT_THAT([] { call("xyxy2xywh", {tensor_of(DType::f32, {}, {1})}); }, is_refused("length 4"));
}

}  // namespace
}  // namespace foveal::test
