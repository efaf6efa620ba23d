#include "ops/image/kernel/filter.hpp"

#include "tests/support/tensors.hpp"

namespace foveal::test {
namespace {

template <class Weight>
void expect_short_form_agrees(const Filter& filter, int position) {
  const Taps taps = filter.taps(position);
  std::array<Weight, 2> weights{};
  filter.weigh(Blend<Weight>{DType::u8, false}, position, taps,
               [&](int tap, Weight weight) { weights.at(tap) = weight; });
  const TwoTaps<Weight> two = filter.two_taps<Weight>(position);
  ASSERT_EQ(std::tuple(two.positions[0], two.positions[1], two.weights[0], two.weights[1]),
            std::tuple(taps.first, taps.first + taps.count - 1, weights[0], weights[1]))
      << position << " of " << filter.to() << " from " << filter.from();
}

TEST(Filter, TwoTapsAreTheGeneralOnesToTheBit) {
  Random random(1);
  const auto up_to = [&](Index most) { return static_cast<int>(draw(random, 1, most)); };
  for (int round = 0; round < 20'000 && !HasFailure(); ++round) {
    const int from = up_to(Index{1} << up_to(16));
    const int to = up_to(Index{1} << up_to(16));
    const Filter filter(round % 8 == 0 ? Interpolation::area : Interpolation::linear, round % 3 == 0, from,
                        to);
    if (!filter.is_narrow()) continue;
    for (const int position : {0, up_to(to) - 1, to - 1}) {
      expect_short_form_agrees<int>(filter, position);
      expect_short_form_agrees<float>(filter, position);
    }
  }
}

}  // namespace
}  // namespace foveal::test
