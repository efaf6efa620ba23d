// Large inputs take other paths: stores that pass the cache, longer tiles, 64-bit offsets. An image's result
// must be the same there as alone.
#include <cstring>

#include "tests/support/backends.hpp"

namespace foveal::test {
namespace {

class LargeBatches : public OnEveryBackend {
 protected:
  static void expect_as_alone(Index images) {
    if (GetParam() == Backend::emulated) GTEST_SKIP() << "emulation is too slow for this";
    Random random(1);
    const Tensor one = random_tensor(random, DType::u8, {1, 601, 803, 3}, "NHWC");
    const Tensor all =
        Tensor::allocate(context(), context().memory(), one.dtype, {images, 601, 803, 3}, one.layout);
    for (Index i = 0; i < images; ++i)
      context().copy(all.as<std::byte>() + i * one.bytes(), all.memory, one.data, Memory::host, one.bytes());

    const std::vector<std::pair<const char*, Arguments>> steps{
        {"flip", {{"axes", "W"}}},           {"flip", {{"axes", "H"}}},
        {"transpose", {{"layout", "NCHW"}}}, {"to_tensor", {{"dtype", "f16"}}},
        {"letterbox", {{"size", 701}}},      {"resize", {{"shorter_side", 211}, {"antialias", true}}}};
    for (const auto& [name, arguments] : steps) {
      const auto result = [&, &op = name, &given = arguments](const Tensor& input) {
        return dense_in(context(), Memory::host, call(op, {input}, given, {.backend = GetParam()})[0]);
      };
      const Tensor alone = result(one);
      const Tensor together = result(all);
      for (Index i = 0; i < images; ++i) {
        ASSERT_EQ(std::memcmp(together.as<std::byte>() + i * alone.bytes(), alone.data, alone.bytes()), 0)
            << name << ", image " << i;
      }
    }
  }
};
FOVEAL_ON_EVERY_BACKEND(LargeBatches);

TEST_P(LargeBatches, PastTheCache) { expect_as_alone(25); }

TEST_P(LargeBatches, PastTwoToThe31Elements) {
  if (std::getenv("FOVEAL_SLOW_TESTS") == nullptr) GTEST_SKIP() << "needs 12 GB; set FOVEAL_SLOW_TESTS";
  expect_as_alone(1550);
}

}  // namespace
}  // namespace foveal::test
