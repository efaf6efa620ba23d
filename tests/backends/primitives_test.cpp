#include <cmath>

#include "backends/bounded_pool.hpp"
#include "backends/divisor.hpp"
#include "backends/number.hpp"
#include "backends/pool.hpp"
#include "tests/support/tensors.hpp"

namespace foveal::test {
namespace {

TEST(Divisor, IsExactOverItsWholeRange) {
  Random random(1);
  for (int round = 0; round < 20'000; ++round) {
    const Index divisor = draw(random, 1, (Index{1} << draw(random, 1, 31)) - 1);
    const Index multiple = highest_of<int> / divisor * divisor;
    for (const Index dividend : {Index{0}, draw(random, 0, highest_of<int>), multiple - 1, multiple}) {
      const auto [quotient, remainder] = Divisor(divisor).divide(static_cast<int>(dividend));
      ASSERT_EQ(std::pair(Index{quotient}, Index{remainder}),
                std::pair(dividend / divisor, dividend % divisor));
    }
  }
}

// Every finite value survives, and what lies between two neighbours goes to the nearer, or else the even one.
template <class T>
void expect_nearest_even(std::uint16_t infinity) {
  for (std::uint16_t bits = 0; bits + 1 < infinity; ++bits) {
    const auto next = static_cast<std::uint16_t>(bits + 1);
    const float low = to_float(T{bits});
    const float middle = low + (to_float(T{next}) - low) / 2;
    ASSERT_EQ(narrow<T>(-low).bits, bits | 0x8000);
    ASSERT_EQ(narrow<T>(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(narrow<T>(middle).bits, bits % 2 == 0 ? bits : next);
    ASSERT_EQ(narrow<T>(std::nextafter(middle, INFINITY)).bits, next);
  }
  EXPECT_EQ(narrow<T>(highest_of<float>).bits, infinity);
  EXPECT_TRUE(std::isnan(to_float(narrow<T>(NAN))));
}

TEST(SixteenBitFloats, RoundToTheNearestEven) {
  EXPECT_EQ(to_float(Half{1}), 0x1p-24F);
  EXPECT_EQ(to_float(Half{0x7bff}), 65504);
  expect_nearest_even<Half>(0x7c00);
  expect_nearest_even<BFloat16>(0x7f80);
}

TEST(Pool, ReusesBlocksAndOutlivesItsOwnerWhileOneIsLent) {
  int held = 0;
  auto pool = std::make_shared<Pool>(Pool::System{[&](std::size_t bytes) {
                                                    ++held;
                                                    return operator new(bytes);
                                                  },
                                                  [&](void* block, std::size_t) {
                                                    --held;
                                                    operator delete(block);
                                                  }});
  const void* first = pool->allocate(1000).get();
  Buffer lent = pool->allocate(1000);
  EXPECT_EQ(lent.get(), first);
  EXPECT_NE(pool->allocate(1000).get(), first);
  pool->trim();
  pool.reset();
  EXPECT_EQ(held, 1);
  lent.reset();
  EXPECT_EQ(held, 0);
}

TEST(BoundedPool, DropsIdleBlocksAsSizesGrowAndTakesThoseOfOthersWhenMemoryIsOut) {
  static std::size_t held = 0;
  std::size_t most = 0;
  const Pool::System system{[&](std::size_t bytes) {
                              if (held + bytes > 16 << 20) throw std::bad_alloc();
                              most = std::max(most, held += bytes);
                              return std::malloc(1);
                            },
                            [](void* block, std::size_t bytes) {
                              held -= bytes;
                              std::free(block);
                            }};
  const auto pool = make_bounded_pool(system, 1 << 20);
  for (std::size_t bytes = 256; bytes <= 1 << 20; bytes *= 2) {
    std::vector<Buffer> blocks((1 << 20) / bytes);
    for (Buffer& block : blocks) block = pool->allocate(bytes);
  }
  EXPECT_LT(most, 4U << 20);
  EXPECT_NO_THROW(make_bounded_pool(system)->allocate(16 << 20));
}

}  // namespace
}  // namespace foveal::test
