// Wiring steps into a graph, and fusing them into groups.
#include <fmt/format.h>

#include "tests/core/toy_ops.hpp"
#include "tests/support/backends.hpp"

namespace foveal::test {
namespace {

using testing::ElementsAre;

// The results for the input 1.
std::vector<double> results_of(const Plan& plan) {
  const Values values = plan.execute({{{tensor_of(DType::f32, {1}, {1})}}});
  std::vector<double> results;
  for (const Batch& batch : select(values, plan.graph().results)) {
    const Tensor& tensor = batch[0].tensor;
    results.push_back(values_of(dense_in(choose_context({}, tensor.memory), Memory::host, tensor))[0]);
  }
  return results;
}

// As "0 1|2".
std::string groups_of(const Plan& plan) {
  std::vector<std::string> groups;
  for (const Group& group : plan.groups()) groups.push_back(fmt::format("{}", fmt::join(group.steps, " ")));
  return fmt::format("{}", fmt::join(groups, "|"));
}

const std::string add_one = "- {op: test_add, amount: 1}\n";
const std::string two_and_ten =
    "- {op: test_add, amount: 1, out: two}\n- {op: test_add, amount: 8, out: ten}\n";

Plan mixing(const std::string& keys) {
  return Plan(toy_pipeline(fmt::format("{}- {{op: test_mix, {}}}\n", two_and_ten, keys)));
}

TEST(Graph, WiresByOrderNameListOrPort) {
  EXPECT_THAT(results_of(mixing("weights: 3")), ElementsAre(30));
  EXPECT_THAT(results_of(mixing("weights: 3, in: two")), ElementsAre(6));
  EXPECT_THAT(results_of(mixing("weights: 3, in: [two, ten]")), ElementsAre(16));
  EXPECT_THAT(results_of(mixing("weights: [3, 5], in: {bias: two, parts: [ten, two]}")), ElementsAre(42));
}

TEST(Graph, ComputesAnOptionalOutputOnlyWhenItIsUsed) {
  const std::string named = "- {op: test_mix, weights: 3, out: [plus, minus]}\n";
  EXPECT_THAT(results_of(Plan(toy_pipeline(named))), ElementsAre(3, -3));
  EXPECT_EQ(build_graph(toy_pipeline(named + add_one)).steps[0].outputs.size(), 1U);
  EXPECT_THAT(results_of(Plan(toy_pipeline(named + "- {op: test_add, amount: 1, in: minus}\n"))),
              ElementsAre(-2));
}

TEST(Graph, PointsAtWrongWiring) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"weights: 1, in: tenn",
       "p.yaml:5:34: step 3 (test_mix): no earlier step has 'tenn' as its `out`; did you mean 'ten'?"},
      {"weights: 1, in: {part: ten}", "did you mean 'parts'?"},
      {"weights: 1, in: [ten, ten, two]", "there is no input port for 'two'"},
      {"weights: [1, 2], in: ten", "port parts takes 2 input(s), one for each entry of weights, but has 1"},
      {"weights: 1, in: {bias: ten}", "port parts takes 1"},
      {"weights: [1, 2]", "it needs 2 inputs, but the step before gives 1"},
      {"weights: 1, out: ten", "the name 'ten' is taken"},
      {"weights: 1, out: [a, b, c]", "out has 3 names"}};
  for (const auto& entry : cases) EXPECT_THAT([&] { mixing(entry.first); }, is_refused(entry.second));
  EXPECT_THAT([] { build_graph(toy_pipeline(add_one + "- {op: read_npy, path: x}\n")); },
              is_refused("one reader, as its first step"));
}

TEST(Plan, FusesNeighboursIntoOneLaunchWithTheSameResult) {
  const PipelineDescription pipeline = toy_pipeline(add_one + add_one + add_one);
  for (const bool fuse : {true, false}) {
    const Plan plan(pipeline, {.fuse = fuse});
    EXPECT_EQ(groups_of(plan), fuse ? "0 1 2" : "0|1|2");
    const LaunchTrace trace;
    EXPECT_THAT(results_of(plan), ElementsAre(4));
    EXPECT_EQ(trace.launches().size(), fuse ? 1U : 3U);
  }
}

TEST(Plan, SaysWhyAGroupEnds) {
  const auto why = [](const std::string& steps) { return Plan(toy_pipeline(steps)).groups()[0].why_it_ends; };
  EXPECT_EQ(why(add_one + add_one), "");
  EXPECT_EQ(why(add_one + "- {op: test_add, amount: 1, alone: true}\n"), "one of them wants to be alone");
  EXPECT_EQ(why(add_one + "- {op: test_mix, weights: 1}\n"), "no rule merges it with test_mix");
  EXPECT_EQ(why(add_one + "- {op: write_npy, path: x}\n" + add_one), "write_npy also reads its result");
}

TEST(Plan, HandsResultsFromOneBackendToAnother) {
  const Backend gpu = choose_context({}, Memory::device).backend();
  const Plan plan(
      toy_pipeline(fmt::format("{0}- {{op: flip, axes: 0, backend: {1}}}\n{0}", add_one, name_of(gpu))));
  EXPECT_EQ(plan.groups()[0].why_it_ends, "flip runs on another backend");
  EXPECT_EQ(plan.groups()[1].context->backend(), gpu);
  EXPECT_THAT(results_of(plan), ElementsAre(3));
  EXPECT_EQ(Plan(toy_pipeline(add_one), {.backend = gpu}).context().backend(), gpu);
}

TEST(Plan, GivesTheSameForRandomGraphsWithAndWithoutFusion) {
  Random random(3);
  std::size_t saved_groups = 0;
  for (int round = 0; round < 100; ++round) {
    std::string steps = "- {op: test_add, amount: 0, out: v0}\n";
    std::vector<double> expected{1};
    for (Index step = 1; step < 8; ++step) {
      const Index a = draw(random, std::max<Index>(0, step - 2), step - 1);
      const Index b = draw(random, 0, step - 1);
      const bool mixes = draw(random, 0, 3) == 0;
      steps += mixes ? fmt::format("- {{op: test_mix, weights: 2, in: [v{}, v{}], out: v{}}}\n", a, b, step)
                     : fmt::format("- {{op: test_add, amount: {1}, in: v{0}, out: v{1}}}\n", a, step);
      expected.push_back(mixes ? 2 * expected[a] + expected[b] : expected[a] + static_cast<double>(step));
    }
    const Plan fused(toy_pipeline(steps));
    EXPECT_THAT(results_of(fused), ElementsAre(expected.back())) << steps;
    EXPECT_THAT(results_of(Plan(toy_pipeline(steps), {.fuse = false})), ElementsAre(expected.back()))
        << steps;
    saved_groups += 8 - fused.groups().size();
  }
  EXPECT_GT(saved_groups, 100U);
}

TEST(Plan, ReleasesWhatNothingReadsAnyMore) {
  const Plan plan(toy_pipeline(add_one + add_one), {.fuse = false});
  const Values values = plan.execute({{{tensor_of(DType::f32, {1}, {1})}}});
  EXPECT_THAT(values, ElementsAre(testing::SizeIs(0), testing::SizeIs(0), testing::SizeIs(1)));
}

TEST(Plan, RefusesAStepThatNoFileCanSatisfy) {
  EXPECT_THAT([] { Plan(toy_pipeline("- {op: read_images, path: x}\n- {op: cast, dtype: u8}\n" + add_one)); },
              is_refused("p.yaml:5:3: step 3 (test_add): every input is not f32"));
  PipelineDescription pipeline = toy_pipeline(add_one);
  pipeline.batch_size = 0;
  EXPECT_THAT([&] { Plan{pipeline}; }, is_refused("batch_size must be at least 1"));
}

}  // namespace
}  // namespace foveal::test
