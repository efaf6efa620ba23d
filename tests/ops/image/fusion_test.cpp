#include <cstring>

#include "core/pipeline/load.hpp"
#include "core/pipeline/run.hpp"
#include "core/sources.hpp"
#include "tests/ops/image/reference.hpp"
#include "tests/support/files.hpp"

namespace foveal::test {
namespace {

using Steps = std::vector<StepDescription>;
using testing::ElementsAre;

Batch execute(const Plan& plan, const Batch& input) {
  return dense_in(plan.context(), Memory::host, plan.execute({input})[plan.graph().results[0]]);
}

std::string to_text(const Steps& steps) {
  std::string text;
  for (const StepDescription& step : steps) {
    text += "\n  " + step.op;
    for (const Argument& argument : step.arguments)
      text += " " + argument.name + "=" + to_string(argument.value);
  }
  return text;
}

std::string with_channels_last(Layout layout) {
  std::string letters = "NDHWC";
  std::erase_if(letters, [&](char letter) { return !layout.has(letter); });
  return letters;
}

// A step that fits `now`, or at least all but some sizes of it.
StepDescription random_step(Random& random, const Tensor& now) {
  const bool in_depth = now.layout.has('D') && draw(random, 0, 3) > 0;
  const auto extent = [&](Index low, Index high) {
    std::vector<Index> sides{draw(random, low, high), draw(random, low, high)};
    if (in_depth) sides.insert(sides.begin(), draw(random, low, divide_up<Index>(high, 4)));
    return Value::list_of(sides);
  };
  const auto per_channel = [&](Index low, Index high) {
    std::vector<double> values(now.extent('C'));
    for (double& value : values) value = static_cast<double>(draw(random, low, high)) / 7;
    return Value::list_of(values);
  };
  const auto filtered = [&](const char* op, Arguments arguments) {
    arguments.push_back({"size", extent(1, 44)});
    arguments.push_back(
        {"interpolation", pick<Value>(random, {"nearest", "linear", "linear", "cubic", "area"})});
    arguments.push_back({"antialias", draw(random, 0, 1) == 1});
    return StepDescription{op, arguments};
  };
  std::string layout(now.layout.letters());
  switch (draw(random, 0, 14)) {
    case 0: return filtered("resize", {});
    case 1:
      if (in_depth) return filtered("resize", {});
      return filtered("letterbox", {{"fill", per_channel(0, 900)}});
    case 2: return filtered("random_resized_crop", {});
    case 3: return {"crop", {{"start", extent(0, 3)}, {"size", extent(1, 12)}}};
    case 4: return {"center_crop", {{"size", extent(1, 40)}}};
    case 5: return {"pad", {{"pad", extent(0, 5)}, {"fill", per_channel(0, 900)}}};
    case 6:
      return {"random_flip", {{"axes", in_depth ? Value::list({"D", "H", "W"}) : Value::list({"H", "W"})}}};
    case 7: return {"to_tensor", {{"dtype", pick<Value>(random, {"f32", "f32", "f16"})}}};
    case 8: return {"normalize", {{"mean", per_channel(-7, 7)}, {"std", per_channel(1, 14)}}};
    case 9:
      return {"cast",
              {{"dtype", pick(random, dtype_names())}, {"scale", pick<Value>(random, {1, 1, 0.3, 127.5})}}};
    case 10:
      std::shuffle(layout.begin(), layout.end(), random);
      return {"transpose", {{"layout", draw(random, 0, 3) == 0 ? layout : with_channels_last(now.layout)}}};
    case 11:
      return {
          "color",
          {{"from", now.extent('C') == 1 ? "gray" : "rgb"}, {"to", pick<Value>(random, {"bgr", "gray"})}}};
    case 12:
      return {"clamp",
              {{"min", draw(random, 0, 1) == 0 ? per_channel(-7, 3) : Value(0)},
               {"max", pick<Value>(random, {0.6, 1, 100.5, 9000})}}};
    default: return {"flip", {{"axes", draw(random, 0, now.rank() - 1)}}};
  }
}

Steps random_chain(Random& random, const Batch& input) {
  Steps steps;
  Batches now{input};
  for (const Index length = draw(random, 2, 7); std::ssize(steps) < length;) {
    const StepDescription step = random_step(random, now[0][0].tensor);
    try {
      std::size_t outputs = 1;
      now = infer_outputs(*make_op(step.op, step.arguments, 1, outputs), now, 1);
      steps.push_back(step);
    } catch (const UsageError&) {
      continue;  // a crop too large for some sample, or a colour step on other channels
    }
  }
  return steps;
}

class Fusion : public OnEveryBackend {
 protected:
  static Plan plan(const Steps& steps, bool fuse = true) {
    return Plan({steps}, {.fuse = fuse, .backend = GetParam()});
  }

  static std::vector<double> fused_values(const Steps& steps, const Tensor& input) {
    const Plan fused = plan(steps);
    EXPECT_EQ(fused.groups().size(), 1U);
    const Tensor result = execute(fused, {{input}})[0].tensor;
    EXPECT_TRUE(is_close(result, execute(plan(steps, false), {{input}})[0].tensor));
    return values_of(result);
  }
};
FOVEAL_ON_EVERY_BACKEND(Fusion);

TEST_P(Fusion, RandomChainsGiveExactlyWhatTheirStepsGiveOneByOne) {
  Random random(51);
  std::size_t steps_merged = 0;
  for (int trial = 0; trial < 1200; ++trial) {
    const bool volumes = trial >= 600;
    const DType dtype = trial % 2 == 1 ? pick(random, all_dtypes()) : (volumes ? DType::i16 : DType::u8);
    const std::string_view layout = volumes ? random_volume_layout(random) : random_layout(random);
    const Index most = volumes ? 24 : 50;
    const Index channels = pick<Index>(random, {1, 3, 3, 3, 4, 5});
    Batch input;
    for (Index i = draw(random, 1, 3); i > 0; --i) {
      input.push_back({random_image(random, dtype, layout,
                                    {draw(random, 1, 2), channels, draw(random, 4, most),
                                     draw(random, 4, most), draw(random, 1, 7)}),
                       std::make_shared<const Source>(Source{{}, std::to_string(random())})});
    }
    const Steps steps = random_chain(random, input);
    SCOPED_TRACE("trial " + std::to_string(trial) + " on " + to_string(input[0].tensor) + to_text(steps));
    const Plan fused = plan(steps);
    const LaunchTrace trace;
    const Batch together = execute(fused, input);
    const auto casts_to_wide = [](const StepDescription& step) {
      return step.op == "cast" && needs_double(parse_dtype(step.arguments[0].value.as<std::string>()));
    };
    if (!context().is_gpu() || std::ranges::none_of(steps, casts_to_wide)) {
      ASSERT_EQ(trace.launches().size(), fused.groups().size());
    }
    steps_merged += steps.size() - fused.groups().size();

    // The steps run on the host here, so this also holds the GPU kernels to the host's bits.
    const Batch apart = execute(
        Plan({steps}, {.fuse = false, .backend = trial % 4 < 2 ? GetParam() : Backend::serial}), input);
    for (std::size_t i = 0; i < input.size(); ++i) {
      ASSERT_TRUE(is_close(together[i].tensor, apart[i].tensor)) << "sample " << i;
      ASSERT_EQ(together[i].geometry.y.offset, apart[i].geometry.y.offset);
      ASSERT_EQ(together[i].geometry.x.scale, apart[i].geometry.x.scale);
    }
  }
  EXPECT_GT(steps_merged, 3000U);
}

TEST_P(Fusion, ResamplesWindowsAndNormalizesAScanInOneLaunch) {
  Random random(52);
  const StepDescription window{"clamp", {{"min", -1000}, {"max", 400.5}}};
  const StepDescription normalize{"normalize", {{"mean", 40}, {"std", 300}}};
  const StepDescription halve{"cast", {{"dtype", "f16"}}};
  for (const DType dtype : {DType::u8, DType::i16, DType::u16, DType::f32}) {
    const Batch scan{{random_image(random, dtype, "DHW", {1, 1, 37, 45, 9})}};
    for (Steps steps :
         {Steps{window}, {window, normalize}, {window, normalize, halve}, {normalize, window, normalize}}) {
      steps.insert(steps.begin(),
                   {"resize", {{"size", Value::list({draw(random, 2, 14), 41, draw(random, 20, 60)})}}});
      const LaunchTrace trace;
      const Tensor fused = execute(plan(steps), scan)[0].tensor;
      ASSERT_EQ(trace.launches().size(), 1U);
      EXPECT_THAT(trace.launches()[0].kernel.why, testing::HasSubstr(context().is_gpu() ? "march" : "SIMD"));
      EXPECT_TRUE(is_close(
          fused, execute(Plan({steps}, {.fuse = false, .backend = Backend::serial}), scan)[0].tensor))
          << to_string(scan[0].tensor) << to_text(steps);
    }
  }
}

TEST_P(Fusion, SwapsChannelsOfABatchBeforeNormalizing) {
  const Steps steps{{"color", {{"to", "bgr"}}},
                    {"normalize", {{"mean", 0}, {"std", Value::list({1, "1/2", "1/3"})}}}};
  EXPECT_THAT(fused_values(steps, tensor_of(DType::u8, {2, 1, 1, 3}, {10, 20, 30, 10, 20, 30}, "NHWC")),
              ElementsAre(30, 40, 30, 30, 40, 30));
}

TEST_P(Fusion, SwapsTheBorderToo) {
  const Steps steps{{"pad", {{"pad", Value::list({0, 1, 0, 0})}, {"fill", Value::list({1, 2, 3})}}},
                    {"color", {{"to", "bgr"}}}};
  EXPECT_THAT(fused_values(steps, tensor_of(DType::u8, {1, 1, 3}, {7, 8, 9}, "HWC")),
              ElementsAre(3, 2, 1, 9, 8, 7));
}

TEST_P(Fusion, RoundsEveryByteAsTheStepsWould) {
  const Steps steps{{"to_tensor"},
                    {"normalize", {{"mean", 0.5}, {"std", 0.5}}},
                    {"cast", {{"dtype", "u8"}, {"scale", 127.5}}}};
  EXPECT_EQ(
      fused_values(steps, make_image(DType::u8, "HWC", {1, 1, 1, 256}, [](Pixel at) { return at.x; })).back(),
      128);
}

TEST_P(Fusion, FlipsAndCastsAnArrayWithoutALayout) {
  const Steps steps{{"flip", {{"axes", 0}}}, {"cast", {{"dtype", "f32"}, {"scale", 2}}}};
  EXPECT_THAT(fused_values(steps, tensor_of(DType::u8, {2, 2}, {1, 2, 3, 4})), ElementsAre(6, 8, 2, 4));
}

TEST_P(Fusion, EndsAGroupOnlyWhereTheFormDoesAndSaysWhy) {
  const StepDescription resize{"resize", {{"size", 8}}};
  const StepDescription pad{"pad", {{"pad", 1}}};
  const Plan split = plan({pad,
                           resize,
                           pad,
                           {"to_tensor"},
                           pad,
                           resize,
                           {"flip", {{"axes", "W"}}},
                           resize,
                           {"to_tensor"},
                           resize});
  ASSERT_EQ(split.groups().size(), 4U);
  EXPECT_THAT(split.groups()[0].steps, ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT(split.groups()[1].why_it_ends, testing::HasSubstr("resamples again"));
  EXPECT_THAT(plan({{"to_tensor"}, resize}).groups()[0].why_it_ends, testing::HasSubstr("resize first"));
}

TEST_P(Fusion, KeepsAValueThatAnotherStepReads) {
  const std::vector<Connection> small{{"", {"small"}}};
  const Plan branching = plan({{.op = "resize", .arguments = {{"size", 1}}, .out = {{"small"}}},
                               {"to_tensor"},
                               {.op = "cast", .arguments = {{"dtype", "i16"}, {"scale", -1}}, .in = small}});
  EXPECT_THAT(branching.groups()[0].why_it_ends, testing::HasSubstr("also reads"));
  EXPECT_THAT(values_of(execute(branching, {{tensor_of(DType::u8, {1, 2}, {10, 20}, "HW")}})[0].tensor),
              ElementsAre(-15));
}

TEST_P(Fusion, RunsEachSharedPipelineAsOneLaunchWithoutAllocatingOnceWarm) {
  FOVEAL_NEEDS_TEST_DATA();
  for (const char* name : {"letterbox.yaml", "classify.yaml"}) {
    const std::vector<Assignment> variables{{"input", test_data() / "coco/images"}};
    const PipelineDescription description = load_pipeline(test_data() / "../pipelines" / name, variables);
    const Plan fused(description, {.backend = GetParam()});
    std::vector<Source> photos;
    for (const Source& photo : fused.graph().steps[0].reader->list()) photos.push_back(photo);
    photos.resize(GetParam() == Backend::emulated ? 2 : photos.size());
    const auto batches =
        read_batches(fused, photos, [](const Failure& failure, bool) { FAIL() << failure.reason; });
    ASSERT_EQ(batches.size(), 1U);
    const int result = fused.graph().results[0];
    fused.execute(batches[0]);

    const std::size_t allocations = Pool::system_allocations();
    const LaunchTrace trace;
    const Values values = fused.execute(batches[0]);
    EXPECT_EQ(trace.launches().size(), 1U) << name;
    EXPECT_EQ(Pool::system_allocations(), allocations) << name;

    const Batch together = dense_in(context(), Memory::host, values[result]);
    const Batch apart =
        Plan(description, {.fuse = false, .backend = Backend::serial}).execute(batches[0])[result];
    for (std::size_t i = 0; i < apart.size(); ++i) {
      ASSERT_EQ(together[i].tensor.shape, apart[i].tensor.shape);
      ASSERT_EQ(std::memcmp(together[i].tensor.data, apart[i].tensor.data, apart[i].tensor.bytes()), 0)
          << photos[i].name;
    }
  }
}

}  // namespace
}  // namespace foveal::test
