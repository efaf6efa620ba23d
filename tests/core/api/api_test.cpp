#include <numeric>

#include "core/api/dlpack.hpp"
#include "ops/api/foveal.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/files.hpp"

namespace foveal::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

template <class Setting, class Given>
constexpr bool takes = std::is_convertible_v<Given, Setting>;
static_assert(!takes<setting::Integer, double> && !takes<setting::Integer, bool> &&
              !takes<setting::Switch, const char*> && !takes<setting::Real, const char*> &&
              !takes<setting::Text, int> && !takes<setting::List<setting::Integer>, std::vector<double>>);

TEST(TypedCalls, GiveWhatNamedCallsGive) {
  Random random(1);
  const Tensor image = random_tensor(random, DType::u8, {9, 12, 3}, "HWC");
  const auto same = [&](const Tensor& typed, const char* name, const Arguments& arguments) {
    EXPECT_TRUE(is_close(typed, call(name, {image}, arguments)[0])) << name;
  };
  same(flip(image, {.axes = {1}}), "flip", {{"axes", 1}});
  same(flip(image, {.axes = {"H", -1}}), "flip", {{"axes", Value::list({0, 2})}});
  same(flip(image, {.axes = std::vector<int>()}), "flip", {{"axes", Value::list({})}});
  same(to_tensor(image), "to_tensor", {});
  same(cast(image, {.dtype = DType::f16, .scale = 0.5F}), "cast", {{"dtype", "f16"}, {"scale", 0.5}});
  same(resize(image, {.size = std::array{4, 5}, .interpolation = "cubic"}), "resize",
       {{"size", Value::list({4, 5})}, {"interpolation", "cubic"}});
  const auto [maxima, places] = max_pool_with_indices(image, {.kernel = 2});
  same(maxima, "max_pool", {{"kernel", 2}});
  EXPECT_TRUE(is_close(places, call("max_pool", {image}, {{"kernel", 2}}, {.output_count = 2})[1]));
  EXPECT_THAT([&] { flip(image, {}); }, is_refused("flip: axes is missing"));
  EXPECT_THAT([&] { resize(image, {.size = 0}); }, is_refused("resize: size must be an integer from 1"));
}

TEST(Arrays, BorrowStridesAndRefuseBadPointers) {
  const std::array<std::int16_t, 8> padded{1, 2, 3, -1, 4, 5, 6, -1};
  const Tensor rows = borrow(padded.data(), {2, 3}, "HW", {.strides = {4, 1}});
  EXPECT_EQ(rows.data, padded.data());
  EXPECT_THAT(values_of(cast(rows, {.dtype = "f32"})), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT([&] { borrow(padded.data(), {2, 3}, "", {.strides = {1}}); }, is_refused("1 strides"));
  EXPECT_THAT([] { borrow(nullptr, DType::u8, {1}); }, is_refused("is null"));
  EXPECT_THAT([&] { borrow(rows.as<char>() + 1, DType::i16, {1}); }, is_refused("not aligned"));
}

TEST(Arrays, StackAndUnstackWithoutCopying) {
  Random random(2);
  const Tensor images = random_tensor(random, DType::f32, {3, 2, 4, 5}, "NCHW");
  Batch parts = unstack(images);
  EXPECT_EQ(to_string(parts.at(2).tensor), "f32 CHW 2x4x5");
  EXPECT_EQ(parts[2].tensor.data, images.as<float>() + 80);
  for (const Tensor& whole : {stack(parts), stack(model_output(images, Geometries(3)))}) {
    EXPECT_EQ(to_string(whole), to_string(images));
    EXPECT_EQ(whole.data, images.data);
  }
  std::swap(parts[0], parts[1]);
  EXPECT_THAT([&] { stack(parts); }, is_refused("end to end"));
  EXPECT_THAT([&] { unstack(parts[0].tensor); }, is_refused("first axis N"));
  EXPECT_THAT([&] { model_output(images, Geometries(2)); }, is_refused("each of 2 samples"));
  EXPECT_THAT([&] { model_output(images, {}); }, is_refused("each of 0 samples"));
}

TEST(DLPack, TakesEveryDtypeThereAndBack) {
  Random random(3);
  for (const DType dtype : all_dtypes()) {
    Tensor tensor = random_tensor(random, dtype, {2, 3});
    std::swap(tensor.shape[0], tensor.shape[1]);
    std::swap(tensor.strides[0], tensor.strides[1]);
    {
      const Tensor back = from_dlpack(to_dlpack(tensor), "WH");
      EXPECT_EQ(back.data, tensor.data);
      EXPECT_TRUE(is_close(back, tensor));
      EXPECT_EQ(tensor.owner.use_count(), 2);
    }
    EXPECT_EQ(tensor.owner.use_count(), 1);
  }
}

TEST(DLPack, ReadsAForeignTensorOrSaysWhyNot) {
  std::array<std::uint16_t, 3> halves{0, 0x3c00, 0xc000};
  std::int64_t length = 2;
  DLTensor given{halves.data(), {kDLCPU, 0}, 1, {kDLFloat, 16, 1}, &length, nullptr, 2};
  EXPECT_THAT(values_of(from_dlpack(given)), ElementsAre(1, -2));
  const auto refuses = [&](const char* words) {
    EXPECT_THAT([&] { from_dlpack(given); }, testing::ThrowsMessage<std::invalid_argument>(HasSubstr(words)));
  };
  given.dtype = {kDLUInt, 32, 1};
  refuses("no dtype");
  given.device = {kDLCUDA, 99};
  refuses("on device 99");
}

using InMemory = OnEveryBackend;
FOVEAL_ON_EVERY_BACKEND(InMemory);

TEST_P(InMemory, APipelineFusesAndFillsTheCallersTensor) {
  Random random(4);
  const Batch photos{{random_tensor(random, DType::u8, {20, 31, 3}, "HWC")},
                     {random_tensor(random, DType::u8, {17, 9, 3}, "HWC")}};
  const std::vector<StepDescription> steps{ops::Letterbox{.size = 16}, ops::ToTensor{}};
  const Pipeline fused(steps, {.backend = GetParam()});
  const Pipeline apart(steps, {.backend = GetParam(), .fuse = false});
  EXPECT_THAT(fused.groups(), ElementsAre("letterbox+to_tensor"));
  EXPECT_THAT(apart.groups(), ElementsAre("letterbox", "to_tensor"));

  const Tensor own = Tensor::allocate(context(), context().memory(), DType::f32, {2, 3, 16, 16});
  const Batch results = fused.run(photos, unstack(own));
  EXPECT_EQ(stack(results).data, own.data);
  EXPECT_TRUE(is_close(stack(fused.to_host(results)), stack(apart.to_host(apart.run(photos)))));
  EXPECT_EQ(to_string(fused.infer({photos})[0][1].tensor), "f32 CHW 3x16x16");
  EXPECT_TRUE(fused.run(Batch()).empty());
  EXPECT_THAT([&] { fused.run(photos[0].tensor, own); }, is_refused("step 1 (letterbox): the result is"));
  EXPECT_THAT([&] { fused.run_ports({photos, photos}); }, is_refused("takes 1 input(s), but got 2"));
}

TEST_P(InMemory, AnOutputMayHaveAnyStrides) {
  Random random(6);
  for (int round = 0; round < 150; ++round) {
    const DType dtype = pick(random, all_dtypes());
    Dims shape;
    for (Index axes = draw(random, 1, 4); axes > 0; --axes)
      shape.push_back(pick<Index>(random, {1, 2, 3, 8}));
    if (round == 0) shape = {300, 3, 256};  // enough for the host's threads to share
    std::vector<int> order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (round % 2 == 1) std::ranges::shuffle(order, random);
    Dims strides = shape;
    Index span = 1;
    Index start = 0;
    for (const int axis : order) {
      span += pick<Index>(random, {0, 0, 1, 8});
      strides[axis] = draw(random, 0, 4) == 0 ? -span : span;
      if (strides[axis] < 0) start += (shape[axis] - 1) * span;
      span *= shape[axis];
    }
    const Tensor input = random_tensor(random, dtype, shape);
    const Tensor before = random_tensor(random, dtype, {span});
    std::vector<double> expected = values_of(before);
    const std::vector<double> flipped = values_of(flip(input, {.axes = 0}));
    for (Index i = 0; i < input.size(); ++i) {
      const Dims index = unravel(i, shape);
      expected[std::inner_product(index.begin(), index.end(), strides.begin(), start)] = flipped[i];
    }
    const Tensor memory = dense_in(context(), context().memory(), before);
    const Tensor output = borrow(memory.as<std::byte>() + start * size_of(dtype), dtype, shape, "",
                                 {context().memory(), strides});
    const Tensor result = flip(input, {.axes = 0}, {.backend = GetParam(), .outputs = {output}});
    ASSERT_EQ(values_of(dense_in(context(), Memory::host, memory)), expected) << "round " << round;
    ASSERT_EQ(values_of(dense_in(context(), Memory::host, result)), flipped) << "round " << round;
  }
}

TEST(InMemoryPipeline, RefusesOutputsOverWhatIsStillNeeded) {
  const PipelineOptions on_host{.backend = Backend::serial};
  std::array<float, 4> values{1, 2, 3, 4};
  const Tensor a = borrow(values.data(), {2});
  const Tensor b = borrow(&values[2], {2});
  const Pipeline flips({ops::Flip{.axes = 0}}, on_host);
  EXPECT_THAT([&] { flips.run(Batch{{a}, {b}}, Batch{{b}, {a}}); }, is_refused("still needed"));
  EXPECT_THAT([&] { flips.run(Batch{{a}, {a}}, Batch{{b}, {b}}); }, is_refused("two outputs"));
  const Tensor apart = borrow(values.data(), {2}, "", {.strides = {2}});
  EXPECT_THAT([&] { flips.run(Batch{{a}, {b}}, Batch{{apart}, {apart}}); }, is_refused("two outputs"));
  const Pipeline branches = Pipeline::parse(R"(steps:
- {op: read_npy, path: in, out: x}
- {op: normalize, mean: 1, std: 1}
- {op: write_npy, path: first}
- {op: flip, in: x, axes: 0})",
                                            on_host);
  EXPECT_THAT([&] { branches.run_ports({{{a}}}, {{{a}}}); }, is_refused("still needed"));
  EXPECT_THAT([&] { branches.run_ports({{{a}}}, {{{b}}, {{b}}}); }, is_refused("two outputs"));
  EXPECT_THAT(values, ElementsAre(1, 2, 3, 4));

  Pipeline({ops::Normalize{.mean = 1, .std = 1}}, on_host).run(Batch{{a}, {b}}, Batch{{a}, {b}});
  EXPECT_THAT(values, ElementsAre(0, 1, 2, 3));
  Pipeline({ops::Flip{.axes = 0}, ops::Normalize{.mean = 1, .std = 1}},
           {.backend = Backend::serial, .fuse = false})
      .run(Batch{{a}, {b}}, Batch{{b}, {a}});
  EXPECT_THAT(values, ElementsAre(2, 1, 0, -1));
}

TEST(InMemoryPipeline, RefusesTensorsWithoutMemory) {
  const Pipeline flips({ops::Flip{.axes = 0}}, {.backend = Backend::serial});
  const Tensor described = Tensor::describe(DType::u8, {2});
  EXPECT_THAT([&] { flips.run(described); }, is_refused("an input describes"));
  EXPECT_THAT([&] { flips.run(tensor_of(DType::u8, {2}, {1, 2}), described); },
              is_refused("an output describes"));
}

TEST(InMemoryPipeline, DrawsByNamesAndRefusesSamplesWithout) {
  const Pipeline flips({ops::RandomFlip{}}, {.backend = Backend::serial});
  const Tensor image = tensor_of(DType::u8, {1, 2}, {0, 1}, "HW");
  EXPECT_THAT([&] { flips.run(image); }, is_refused("named(tensor"));
  Batch samples;
  for (int i = 0; i < 100; ++i) samples.push_back(named(image, std::to_string(i)));
  const auto flipped = std::ranges::count_if(
      flips.run(samples), [](const Sample& each) { return *each.tensor.as<std::uint8_t>() == 1; });
  EXPECT_THAT(flipped, testing::AllOf(testing::Gt(30), testing::Lt(70)));
}

TEST(Arrays, PaddedRowsRunInPlaceOnlyWithTheirOwnStrides) {
  std::array<float, 6> memory{1, 2, -1, 3, 4, -1};
  const Tensor padded = borrow(memory.data(), {2, 2}, "HW", {.strides = {3, 1}});
  const ops::Cast twice{.dtype = "f32", .scale = 2};
  EXPECT_THAT([&] { cast(padded, twice, {.outputs = {borrow(memory.data(), {2, 2})}}); },
              is_refused("overlaps"));
  cast(padded, twice, {.outputs = {padded}});
  EXPECT_THAT(memory, ElementsAre(2, 4, -1, 6, 8, -1));
}

TEST_P(InMemory, GeometryGoesFromOnePipelineToTheNext) {
  Random random(5);
  const PipelineOptions options{.backend = GetParam()};
  const Pipeline before({ops::Letterbox{.size = 8}, ops::ToTensor{}}, options);
  const Pipeline after({ops::YoloDecode{.format = "v8"}, ops::Nms{}, ops::RestoreBoxes{}}, options);
  const Geometries seen =
      seen_by_model(before.run(Batch{{random_tensor(random, DType::u8, {4, 12, 3}, "HWC")},
                                     {random_tensor(random, DType::u8, {32, 16, 3}, "HWC")}}));
  const Tensor output = tensor_of(DType::f32, {2, 5, 1}, {4, 3.5, 4, 3, 0.5, 4, 4, 4, 2, 0.75});
  const Batch found = after.run(model_output(output, seen));
  if (context().is_gpu()) {
    EXPECT_THAT([&] { detections(found[0].tensor); }, is_refused("on the GPU"));
  }
  const Tensor both = stack(after.to_host(found));
  using testing::FieldsAre;
  EXPECT_THAT(detections(both, 0)[0], FieldsAre(0, 3, 0, 9, 4, 0.5, 0, 0));
  EXPECT_THAT(detections(both, 1)[0], FieldsAre(0, 0, 12, 16, 20, 0.75, 0, 0));
  EXPECT_THAT([&] { detections(both); }, is_refused("say which"));
  EXPECT_THAT([&] { detections(both, 2); }, is_refused("no image 2"));
  EXPECT_THAT([&] { detections(output); }, is_refused("detections of an earlier nms"));
}

TEST(InMemoryYaml, TheCallerStandsInForTheReaderAndTheWriters) {
  const TemporaryFolder folder;
  const auto file = folder.write("p.yaml", R"(
vars: {size: 9, output: }
steps:
  - {op: read_images, path: nowhere}
  - {op: center_crop, size: "${size}"}
  - {op: write_npy, path: "${output}"}
  - {op: flip, axes: W}
)");
  const Pipeline pipeline =
      Pipeline::load(file, {.variables = {{"size", "[1, 2]"}, {"output", (folder / "out").string()}}});
  const Tensor image = tensor_of(DType::u8, {1, 4, 1}, {1, 2, 3, 4}, "HWC");
  const Batches results = pipeline.run_ports({Batch{{image}}});
  ASSERT_EQ(results.size(), 2U);
  EXPECT_THAT(values_of(pipeline.to_host(results[0])[0].tensor), ElementsAre(2, 3));
  EXPECT_THAT(values_of(pipeline.to_host(results[1])[0].tensor), ElementsAre(3, 2));
  EXPECT_EQ(pipeline.infer({Batch{{image}}})[1][0].tensor.shape, (Dims{1, 2, 1}));
  EXPECT_FALSE(std::filesystem::exists(folder / "out"));
  EXPECT_THAT([&] { pipeline.run(image); }, is_refused("2 results"));
}

TEST(InMemoryYaml, AStepOnTheHostFollowsThoseOnTheCallersStream) {
  const auto stream = Context::on_new_stream();
  const Pipeline pipeline = Pipeline::parse(
      "steps: [{op: flip, axes: 0}, {op: cast, dtype: f32, scale: 2, backend: serial}, {op: flip, axes: 1}]",
      {.context = stream.get()});
  const Sample result = pipeline.run(tensor_of(DType::u8, {2, 2}, {1, 2, 3, 4}));
  EXPECT_EQ(&pipeline.context(), stream.get());
  EXPECT_THAT(values_of(pipeline.to_host({result})[0].tensor), ElementsAre(8, 6, 4, 2));
}

}  // namespace
}  // namespace foveal::test
