// The host's image kernel cuts its work and stores its results in several ways, which must all agree.
#include <cstring>

#include "backends/tuning.hpp"
#include "tests/ops/image/reference.hpp"

namespace foveal::test {
namespace {

// The search tries every choice, and the images are just large enough for stores past the cache to be one.
TEST(HostRows, TasksAndStoresPastTheCacheChangeNoResult) {
  const bool has_team = std::ranges::contains(built_backends(), Backend::openmp);
  Context& context = Context::of(has_team ? Backend::openmp : Backend::serial);
  const auto resizing = [](const char* interpolation) {
    return Arguments{{"size", Value::list({131, 777})}, {"interpolation", interpolation}};
  };
  const std::vector<std::pair<const char*, Arguments>> steps{
      {"to_tensor", {{"dtype", "f16"}}},
      {"normalize", {{"mean", Value::list({1, 2, 3})}, {"std", Value::list({4, 5, 6})}}},
      {"cast", {{"dtype", "i8"}, {"scale", 0.7}}},
      {"cast", {{"dtype", "f64"}}},
      {"color", {{"to", "bgr"}}},
      {"color", {{"to", "gray"}}},
      {"flip", {{"axes", "W"}}},
      {"pad", {{"pad", Value::list({3, 5})}, {"fill", Value::list({7, 8, 9})}}},
      {"resize", resizing("nearest")},
      {"resize", resizing("linear")}};
  Random random(3);
  for (const auto& step : steps) {
    for (const char* layout : {"HWC", "CHW"}) {
      const DType dtype = pick<DType>(random, {DType::u8, DType::u16, DType::f32});
      const Index width = pick<Index>(random, {91, 701});
      const Batches inputs{{{random_image(random, dtype, layout, {1, 3, 70'000 / width, width})}}};
      SCOPED_TRACE(step.first + (" of " + to_string(inputs[0][0].tensor)));
      const auto compute = [&] {
        return call_batched(step.first, context, inputs, step.second)[0][0].tensor;
      };
      const Tensor expected = compute();
      const auto compare = [&] {
        const Tensor result = compute();
        ASSERT_EQ(std::memcmp(result.data, expected.data, expected.bytes()), 0);
        std::memset(result.data, 0x55, result.bytes());  // the next result takes this block
      };
      Tuner().run(context, {}, compare, compare);
    }
  }
}

}  // namespace
}  // namespace foveal::test
