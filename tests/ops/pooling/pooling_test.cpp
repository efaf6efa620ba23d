// Known answers, extreme sizes and refusals.
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <nlohmann/json.hpp>

#include "ops/io/npy.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/files.hpp"

namespace foveal::test {
namespace {

using testing::ElementsAre;
using testing::IsNan;

constexpr Index most = highest_of<std::int32_t>;

Tensor row_of(const std::vector<double>& values) {
  return tensor_of(DType::f32, {std::ssize(values)}, values, "W");
}

// The shape rule alone, for inputs too large to make.
Batches infer_max_pool(const Dims& shape, std::string_view layout, const Arguments& arguments,
                       std::size_t outputs) {
  const Batches inputs{{{Tensor::describe(DType::u8, shape, Layout(layout))}}};
  return infer_outputs(*make_op("max_pool", arguments, 1, outputs), inputs, outputs);
}

using Pooling = OnEveryBackend;
FOVEAL_ON_EVERY_BACKEND(Pooling);

TEST_P(Pooling, TheLastNanWinsUnlessToldNotTo) {
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64}) {
    const Tensor one = tensor_of(dtype, {2, 2}, {1, NAN, 3, 2}, "HW");
    auto result = run("max_pool", {one}, {{"kernel", 2}}, 2);
    EXPECT_THAT(values_of(result[0]), ElementsAre(IsNan()));
    EXPECT_THAT(values_of(result[1]), ElementsAre(1));
    result = run("max_pool", {one}, {{"kernel", 2}, {"propagate_nan", false}}, 2);
    EXPECT_THAT(values_of(result[0]), ElementsAre(3));
    EXPECT_THAT(values_of(result[1]), ElementsAre(2));
    result = run("max_pool", {tensor_of(dtype, {2, 2}, {1, NAN, NAN, 2}, "HW")}, {{"kernel", 2}}, 2);
    EXPECT_THAT(values_of(result[0]), ElementsAre(IsNan()));
    EXPECT_THAT(values_of(result[1]), ElementsAre(2));
  }
}

TEST_P(Pooling, TheLowestValueStillHasAnIndex) {
  for (const DType dtype : all_dtypes()) {
    const Tensor lowest = tensor_of(dtype, {2, 4}, std::vector(8, -HUGE_VAL), "HW");
    EXPECT_THAT(values_of(run("max_pool", {lowest}, {{"kernel", 2}}, 2)[1]), ElementsAre(0, 2));
  }
}

TEST_P(Pooling, TellsApartIntegersThatNoDoubleCan) {
  std::vector<Index> values(100, highest_of<Index> - 1);
  values[1] = highest_of<Index>;
  const Tensor input = Tensor::borrow(values.data(), Memory::host, DType::i64, {100}, Layout("W"));
  for (const Value& kernel : {Value(2), Value("global")}) {
    const auto result = run("max_pool", {input}, {{"kernel", kernel}}, 2);
    EXPECT_EQ(*result[0].as<Index>(), highest_of<Index>);
    EXPECT_EQ(*result[1].as<std::int32_t>(), 1);
  }
}

TEST_P(Pooling, CeilModeStartsNoWindowOutsideAndCountsNoOverhang) {
  const Tensor input = row_of({1, 2, 3, 4});
  EXPECT_THAT(values_of(run("max_pool", {input}, {{"kernel", 1}, {"stride", 2}, {"ceil_mode", true}})[0]),
              ElementsAre(1, 3));
  const Arguments arguments{
      {"kernel", 3}, {"stride", 2}, {"pad", 1}, {"ceil_mode", true}, {"count_include_pad", true}};
  EXPECT_THAT(values_of(run("avg_pool", {input}, arguments)[0]), ElementsAre(1, 3, 2));
}

TEST_P(Pooling, SamePadsTheDilatedKernel) {
  const auto pool = [](const char* pad) {
    return values_of(run("avg_pool", {row_of({1, 2, 3, 4, 5})},
                         {{"kernel", 2}, {"stride", 1}, {"dilation", 3}, {"pad", pad}})[0]);
  };
  EXPECT_THAT(pool("same_upper"), ElementsAre(3, 2.5, 3.5, 3, 4));
  EXPECT_THAT(pool("same_lower"), ElementsAre(2, 3, 2.5, 3.5, 3));
}

TEST_P(Pooling, HugeParametersNeitherWrapNorTakeTime) {
  const Tensor input = tensor_of(DType::f32, {3, 3}, {1, 2, 3, 4, 9, 6, 7, 8, 5}, "HW");
  EXPECT_TRUE(is_close(run("max_pool", {input}, {{"kernel", 1}, {"dilation", most}})[0], input));
  EXPECT_THAT(values_of(run("max_pool", {input}, {{"kernel", 2}, {"stride", most}})[0]), ElementsAre(9));
  EXPECT_THAT(values_of(run("max_pool", {input}, {{"kernel", most}, {"pad", most / 2}}, 2)[1]),
              ElementsAre(4));
  EXPECT_TRUE(is_close(run("avg_pool", {input},
                           {{"kernel", most}, {"stride", 1}, {"dilation", most}, {"pad", "same_upper"}})[0],
                       input));
  const Tensor mean =
      run("avg_pool", {input}, {{"kernel", most}, {"pad", most / 2}, {"count_include_pad", true}})[0];
  EXPECT_TRUE(is_close(mean, tensor_of(DType::f32, {1, 1}, {45 * 0x1p-62}), 1e-6));
}

TEST_P(Pooling, ALongSumDoesNotDrift) {
  for (const DType dtype : {DType::f16, DType::f32}) {
    const Tensor input = tensor_of(dtype, {300, 400}, std::vector(120000, 0.7), "HW");
    EXPECT_TRUE(
        is_close(run("avg_pool", {input}, {{"global", true}})[0], tensor_of(dtype, {1, 1}, {0.7}), 2e-6));
  }
}

TEST_P(Pooling, EmptyInputsGiveEmptyOutputs) {
  const auto shape_for = [](const Dims& shape, const Value& kernel) {
    return run("max_pool", {tensor_of(DType::f32, shape, {}, "CHW")}, {{"kernel", kernel}}, 2)[1].shape;
  };
  EXPECT_EQ(shape_for({0, 4, 6}, 2), (Dims{0, 2, 3}));
  EXPECT_EQ(shape_for({3, 0, 6}, 2), (Dims{3, 0, 3}));
  EXPECT_EQ(shape_for({3, 0, 6}, "global"), (Dims{3, 0, 1}));
}

TEST_P(Pooling, ReachesPastTwoToThe31) {
  if (std::getenv("FOVEAL_SLOW_TESTS") == nullptr) GTEST_SKIP() << "needs 8 GB; set FOVEAL_SLOW_TESTS";
  Context& host = Context::of(Backend::serial);
  const Tensor planes = Tensor::allocate(host, Memory::host, DType::u8, {3, 32768, 32768}, Layout("CHW"));
  std::memset(planes.data, 0, planes.bytes());
  planes.as<std::uint8_t>()[planes.size() - 1] = 9;
  Tensor input = dense_in(context(), context().memory(), planes);
  const auto last_of = [&](const Arguments& arguments) {
    std::vector<double> lasts;
    for (const Tensor& result :
         call("max_pool", {input}, arguments, {.backend = GetParam(), .output_count = 2})) {
      const Tensor last = Tensor::borrow(result.as<std::byte>() + result.bytes() - size_of(result.dtype),
                                         result.memory, result.dtype, {1});
      lasts.push_back(values_of(dense_in(context(), Memory::host, last))[0]);
    }
    return lasts;
  };
  EXPECT_THAT(last_of({{"kernel", 2}}), ElementsAre(9, 0x1p30 - 1));
  const Arguments flat{{"kernel", 8}, {"index", "flat"}, {"index_dtype", "i64"}};
  EXPECT_THAT(last_of(flat), ElementsAre(9, 3 * 0x1p30 - 1));
  input.layout = Layout("DHW");
  EXPECT_THAT(last_of({{"global", true}, {"index_dtype", "i64"}}), ElementsAre(9, 3 * 0x1p30 - 1));
}

Arguments arguments_of(const nlohmann::json& node) {
  if (node["op_type"].get<std::string>().starts_with("Global")) return {{"global", true}};
  const nlohmann::json& attributes = node["attributes"];
  Arguments arguments{{"stride", Value::list_of(attributes.value("strides", std::vector<Index>{1}))}};
  for (const auto& [theirs, ours] :
       {std::pair{"kernel_shape", "kernel"}, {"dilations", "dilation"}, {"pads", "pad"}}) {
    if (attributes.contains(theirs))
      arguments.push_back({ours, Value::list_of(attributes[theirs].get<std::vector<Index>>())});
  }
  for (const char* flag : {"ceil_mode", "count_include_pad"}) {
    if (attributes.contains(flag)) arguments.push_back({flag, attributes[flag] == 1});
  }
  if (attributes.contains("auto_pad"))
    arguments.push_back({"pad", attributes["auto_pad"].get<std::string>()});
  return arguments;
}

TEST_P(Pooling, PassesOnnxsOwnCases) {
  FOVEAL_NEEDS_TEST_DATA();
  int cases = 0;
  for (const auto& entry : std::filesystem::directory_iterator(test_data() / "onnx_cases")) {
    const std::string name = entry.path().filename();
    if (!name.contains("pool")) continue;
    SCOPED_TRACE(name);
    ++cases;
    const auto read = [&](const char* file) {
      return read_npy_file(entry.path() / file, Context::of(Backend::serial));
    };
    const auto node = nlohmann::json::parse(content_of(entry.path() / "attributes.json"));
    Tensor input = read("input_0.npy");
    input.layout = Layout("NC" + std::string("DHW").substr(5 - input.rank()));
    const bool average = name.contains("average");
    const auto results =
        run(average ? "avg_pool" : "max_pool", {input}, arguments_of(node), node["outputs"].size());
    EXPECT_TRUE(is_close(results[0], read("output_0.npy"), average ? 1e-3 : 0, average ? 1e-6 : 0));
    if (results.size() == 1) continue;
    std::vector<double> indices = values_of(read("output_1.npy"));
    if (node["attributes"].value("storage_order", 0) == 1) {
      const auto height = static_cast<double>(input.extent('H'));
      for (double& index : indices)
        index =
            std::fmod(index, height) * static_cast<double>(input.extent('W')) + std::floor(index / height);
    }
    EXPECT_EQ(values_of(results[1]), indices);
  }
  EXPECT_EQ(cases, 29);
}

TEST(PoolingShapes, RefuseWhatCannotBePooled) {
  struct Refusal {
    Dims shape;
    const char* layout;
    Arguments arguments;
    const char* words;
  };
  const std::vector<Refusal> refusals{
      {{1}, "W", {{"kernel", 2}, {"dilation", 2}, {"pad", 1}, {"stride", 1}}, "only padding"},
      {{3}, "W", {{"kernel", 2}, {"pad", most}}, "only padding"},
      {{3}, "W", {{"kernel", 2}, {"dilation", most}, {"pad", most}, {"stride", 1}}, "only padding"},
      {{4, 2}, "HW", {{"kernel", 3}}, "no window fits along W"},
      {{4, 4}, "", {{"kernel", 2}}, "needs a layout"},
      {{4, 4}, "NC", {{"kernel", 2}}, "no D, H or W"},
      {{4, 3, 4}, "HCW", {{"kernel", 2}}, "side by side"},
      {{4, 4}, "WH", {{"kernel", 2}}, "side by side"},
      {{4, 4}, "HW", {}, "kernel is missing"},
      {{4, 4}, "HW", {{"kernel", 0}}, "kernel must be"},
      {{4, 4}, "HW", {{"kernel", Value::list({})}}, "empty list"},
      {{4, 4}, "HW", {{"kernel", Value::list({2, 2, 2})}}, "kernel has 3 values"},
      {{4, 4}, "HW", {{"kernel", 2}, {"pad", Value::list({1, 1, 1})}}, "pad has 3 values"},
      {{4, 4}, "HW", {{"kernel", 2}, {"pad", Value::list({1, "same_upper"})}}, "give it alone"},
      {{4, 4}, "HW", {{"kernel", 2}, {"global", true}}, "not both"},
      {{4, 4}, "HW", {{"global", true}, {"pad", 1}}, "takes no pad"},
      {{4, 4}, "HW", {{"kernel", "global"}, {"stride", 2}}, "takes no stride"},
      {{65536, 32769}, "HW", {{"kernel", 2}}, "index_dtype: i64"},
      {{3, 32768, 32768}, "CHW", {{"kernel", 2}, {"index", "flat"}}, "index_dtype: i64"}};
  for (const Refusal& refusal : refusals) {
    EXPECT_THAT([&] { infer_max_pool(refusal.shape, refusal.layout, refusal.arguments, 2); },
                is_refused(refusal.words));
  }
}

TEST(PoolingShapes, LimitIndicesOnlyWhereTheyCouldOverflow) {
  EXPECT_EQ(infer_max_pool({65536, 32768}, "HW", {{"kernel", 2}}, 2)[1][0].tensor.shape,
            (Dims{32768, 16384}));
  EXPECT_EQ(infer_max_pool({65536, 65536}, "HW", {{"kernel", 2}}, 1)[0][0].tensor.shape,
            (Dims{32768, 32768}));
}

TEST(PoolingShapes, MapAWindowsCentreToItsPixelsCentre) {
  const Geometry geometry =
      infer_max_pool({9, 20}, "HW", {{"kernel", 3}, {"stride", 2}, {"pad", Value::list({1, 0})}}, 1)[0][0]
          .geometry;
  EXPECT_EQ(2.5 * geometry.y.scale + geometry.y.offset, 1.5);
  EXPECT_EQ(1.5 * geometry.x.scale + geometry.x.offset, 0.5);
  EXPECT_EQ(geometry.x.source_length, 20);
  EXPECT_FALSE(geometry.only_resized);
}

}  // namespace
}  // namespace foveal::test
