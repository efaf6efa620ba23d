#include <cmath>

#include "backends/lines.hpp"
#include "backends/runs.hpp"
#include "tests/support/tensors.hpp"

namespace foveal::test {
namespace {

// A source has no spare bytes, so that AddressSanitizer sees any read beyond it.
std::vector<std::byte> noise(Random& random, Index bytes) {
  std::vector<std::byte> values(bytes);
  for (std::byte& value : values) value = static_cast<std::byte>(random());
  return values;
}

constexpr Index guard = 64;

TEST(HostMoves, TranspositionWritesItsResultsAndNothingElse) {
  Random random(1);
  for (int round = 0; round < 3000; ++round) {
    const int bytes = 1 << draw(random, 0, 3);
    const Index few = draw(random, 1, 20);
    const Index many = draw(random, 1, 80);
    const auto [rows, columns] = round % 2 == 0 ? std::pair(few, many) : std::pair(many, few);
    const Index from_pitch = columns + draw(random, 0, 3) / 3;
    const Index to_pitch = rows + draw(random, 0, 3) / 3;
    const auto from = noise(random, ((rows - 1) * from_pitch + columns) * bytes);
    auto to = noise(random, columns * to_pitch * bytes + guard);
    auto expected = to;
    for (Index row = 0; row < rows; ++row) {
      for (Index column = 0; column < columns; ++column) {
        std::copy_n(&from[(row * from_pitch + column) * bytes], bytes,
                    &expected[(column * to_pitch + row) * bytes]);
      }
    }
    transpose_bytes(bytes, from.data(), from_pitch, to.data(), to_pitch, rows, columns);
    ASSERT_TRUE(to == expected) << rows << " x " << columns << " of " << bytes << " bytes";
  }
}

TEST(HostMoves, RunsOfAnyLengthAreGatheredEitherWayRound) {
  Random random(2);
  for (int round = 0; round < 4000; ++round) {
    const Index run = draw(random, 1, round % 4 == 0 ? 200 : (round % 4 == 1 ? 4 : 17));
    const Index count = draw(random, 1, round % 3 == 0 ? 5 : 40);
    const Index rows = draw(random, 1, count == 3 ? 500 : 9);
    const Index apart = run + draw(random, 0, 3) / 3;
    const Index stride = round % 5 == 0 ? apart : -apart;
    const Index row_bytes = (count - 1) * apart + run;
    const Index row_stride = row_bytes + draw(random, 0, 2) / 2;
    const auto from = noise(random, (rows - 1) * row_stride + row_bytes);
    const std::byte* first = from.data() + (stride < 0 ? row_bytes - run : 0);
    const Index offset = draw(random, 0, 32);
    auto to = noise(random, offset + rows * count * run + guard);
    auto expected = to;
    for (Index i = 0; i < rows * count; ++i)
      std::copy_n(first + i / count * row_stride + i % count * stride, run, &expected[offset + i * run]);
    GatherRuns(run, stride, row_stride, count)(&to[offset], first, rows, count);
    ASSERT_TRUE(to == expected) << rows << " x " << count << " runs of " << run << ", " << stride << " apart";
  }
}

template <class T>
void expect_line_narrows_as_values_do(const std::vector<float>& values) {
  std::vector<T> line(values.size());
  narrow_line(values.data(), line.data(), std::ssize(values));
  for (std::size_t i = 0; i < values.size(); ++i) {
    const T expected = narrow<T>(values[i]);
    ASSERT_EQ(bits_as<std::uint32_t>(widen<float>(line[i])), bits_as<std::uint32_t>(widen<float>(expected)))
        << values[i];
  }
}

TEST(HostMoves, LinesAreNarrowedAsSingleValuesAre) {
  std::vector<float> values{NAN, INFINITY, -INFINITY, -0.0F, 3e38F, -3e38F, 1e-7F, 0x1p-140F, 5e9F};
  for (int quarters = -280'000; quarters < 280'000; quarters += std::abs(quarters) < 1200 ? 1 : 10)
    values.push_back(static_cast<float>(quarters) / 4);
  expect_line_narrows_as_values_do<std::uint8_t>(values);
  expect_line_narrows_as_values_do<std::int8_t>(values);
  expect_line_narrows_as_values_do<std::uint16_t>(values);
  expect_line_narrows_as_values_do<std::int16_t>(values);
  expect_line_narrows_as_values_do<Half>(values);
  expect_line_narrows_as_values_do<BFloat16>(values);
}

}  // namespace
}  // namespace foveal::test
