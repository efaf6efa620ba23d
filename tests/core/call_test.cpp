// Calls by name keep their plans. A kept plan must give what a new one does.
#include <cmath>

#include "tests/support/backends.hpp"

namespace foveal::test {
namespace {

struct Step {
  const char* op;
  Arguments arguments;
};

const std::vector<Step>& steps() {
  static const std::vector<Step> all{{"flip", {{"axes", "W"}}},
                                     {"flip", {{"axes", "H"}}},
                                     {"normalize", {{"mean", 1}, {"std", 2}}},
                                     {"normalize", {{"mean", 2}, {"std", 2}}},
                                     {"to_tensor", {}},
                                     {"crop", {{"start", Value::list({1, 2})}, {"size", 3}}},
                                     {"pad", {{"pad", 2}}},
                                     {"resize", {{"size", Value::list({4, 7})}}},
                                     {"resize", {{"size", Value::list({3, 4, 7})}}},
                                     {"random_flip", {}},
                                     {"clamp", {{"min", 0}}},
                                     {"max_pool", {{"kernel", 2}}},
                                     {"standardize", {}}};
  return all;
}

using Call = OnEveryBackend;
FOVEAL_ON_EVERY_BACKEND(Call);

TEST_P(Call, RepeatsGiveWhatFirstCallsDo) {
  Random random(11);
  for (int round = 0; round < 60; ++round) {
    const Step& step = steps()[draw(random, 0, std::ssize(steps()) - 1)];
    const DType dtype = pick<DType>(random, {DType::u8, DType::f32, DType::f64});
    const Dims shape{2, 3, 5, draw(random, 5, 6), 3};
    SCOPED_TRACE(fmt::format("round {}: {}", round, step.op));
    std::vector<Tensor> held;  // so that each call has other addresses
    for (int repeat = 0; repeat < 4; ++repeat) {
      Tensor input = dense_in(context(), context().memory(), random_tensor(random, dtype, shape, "NDHWC"));
      if (repeat == 3) input.strides[3] = 0;
      const Tensor expected =
          call_batched(step.op, context(), Batches{{{input}}}, step.arguments)[0][0].tensor;
      const Tensor result = call(step.op, {input}, step.arguments, {.backend = GetParam()})[0];
      ASSERT_TRUE(
          is_close(dense_in(context(), Memory::host, result), dense_in(context(), Memory::host, expected)));
      held.insert(held.end(), {input, expected, result});
    }
  }
}

TEST(KeptCall, HoldsNoTensorsMemory) {
  const Tensor input = tensor_of(DType::f32, {2}, {1, 2});
  const Tensor output = tensor_of(DType::f32, {2}, {0, 0});
  for (int repeat = 0; repeat < 3; ++repeat) {
    call("cast", {input}, {{"dtype", "f32"}}, {.outputs = {output}});
    EXPECT_EQ(output.owner.use_count(), 1);
    const Tensor allocated = call("cast", {input}, {{"dtype", "f64"}})[0];
    EXPECT_EQ(allocated.owner.use_count(), 1);
    EXPECT_EQ(input.owner.use_count(), 1);
  }
}

TEST(KeptCall, StillChecksOutputsAndTellsZerosApart) {
  const Tensor one = tensor_of(DType::f32, {1}, {1});
  for (const double zero : {0.0, 0.0, -0.0}) {
    const Tensor result = call("cast", {one}, {{"dtype", "f32"}, {"scale", zero}})[0];
    EXPECT_EQ(std::signbit(*result.as<float>()), std::signbit(zero));
  }
  const CallOptions too_long{.outputs = {tensor_of(DType::f32, {2}, {0, 0})}};
  call("cast", {one}, {{"dtype", "f32"}}, {.outputs = {one}});
  EXPECT_THAT([&] { call("cast", {one}, {{"dtype", "f32"}}, too_long); }, is_refused("the output given"));
}

}  // namespace
}  // namespace foveal::test
