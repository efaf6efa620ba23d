#include "backends/tuning.hpp"

#include <chrono>
#include <cstring>
#include <thread>

#include "tests/support/backends.hpp"

namespace foveal::test {
namespace {

TEST(Tuner, KeepsTheFastestChoiceOfEachClass) {
  Context& serial = Context::of(Backend::serial);
  int calls = 0;
  int chosen = 0;
  const auto work = [&] {
    ++calls;
    chosen = tunable("test", 1, {1, 2, 3});
    if (chosen != 2) std::this_thread::sleep_for(std::chrono::milliseconds(chosen == 1 ? 2 : 4));
  };
  {
    Tuner tuner;
    const Tuner::Class small{&calls, Backend::serial, 0, 10};
    tuner.run(serial, small, work, work);
    EXPECT_EQ(chosen, 2);
    ASSERT_EQ(tuner.findings().size(), 1U);
    EXPECT_EQ(tuner.findings()[0].usual, 1);

    calls = 0;
    tuner.run(serial, small, work, work);
    EXPECT_EQ(calls, 1);
    EXPECT_EQ(chosen, 2);
    tuner.run(serial, {&calls, Backend::serial, 0, 20}, work, work);
    EXPECT_GT(calls, 2);
  }
  work();
  EXPECT_EQ(chosen, 1);
}

using Tuning = OnEveryBackend;
FOVEAL_ON_EVERY_BACKEND(Tuning);

// The search tries every choice, so each is compared here.
TEST_P(Tuning, NoChoiceChangesAResult) {
  const std::vector<std::pair<const char*, Arguments>> steps{
      {"to_tensor", {}},
      {"flip", {{"axes", "W"}}},
      {"transpose", {{"layout", "DCWH"}}},
      {"resize", {{"size", Value::list({37, 50})}}},
      {"resize", {{"size", Value::list({21, 19})}, {"antialias", true}}},
      {"resize", {{"size", Value::list({3, 21, 19})}}},
      {"resize", {{"size", Value::list({3, 21, 19})}, {"interpolation", "cubic"}}},
      {"avg_pool", {{"kernel", Value::list({1, 3, 3})}}},
      {"max_pool", {{"kernel", 2}}}};
  Random random(5);
  for (const auto& step : steps) {
    SCOPED_TRACE(step.first);
    const DType dtype = pick<DType>(random, {DType::u8, DType::f32});
    Batches inputs(1);
    for (Index i = draw(random, 1, 2); i > 0; --i)
      inputs[0].push_back({random_tensor(random, dtype, {2, draw(random, 33, 48), 61, 3}, "DHWC")});
    const auto compute = [&] {
      return dense_in(context(), Memory::host, call_batched(step.first, context(), inputs, step.second)[0]);
    };
    const Batch expected = compute();
    const auto compare = [&] {
      const Batch results = compute();
      for (std::size_t i = 0; i < results.size(); ++i) {
        ASSERT_EQ(std::memcmp(results[i].tensor.data, expected[i].tensor.data, results[i].tensor.bytes()), 0);
      }
    };
    Tuner().run(context(), {}, compare, compare);
  }
}

TEST_P(Tuning, AnOpRunsInPlaceOnlyOnce) {
  const Tensor values = dense_in(context(), context().memory(),
                                 tensor_of(DType::f32, {100000}, std::vector<double>(100000, 3)));
  {
    const Tuner tuner;
    call("normalize", {values}, {{"mean", 1}, {"std", 1}}, {.backend = GetParam(), .outputs = {values}});
  }
  EXPECT_THAT(values_of(dense_in(context(), Memory::host, values)), testing::Each(2));
}

}  // namespace
}  // namespace foveal::test
