#include "core/sources.hpp"

#include <map>

#include "backends/grant.hpp"
#include "tests/support/backends.hpp"

namespace foveal::test {
namespace {

TEST(Sources, GiveBackWhatWasAddedInTheOrderOfTheirNames) {
  Random random(1);
  Sources sources;
  std::map<std::string, Source> expected;
  for (Index i = 0; i < 3000; ++i) {
    const std::string name =
        fmt::format("{}{}{}", draw(random, 0, 1) == 0 ? "é" : "z", std::string(draw(random, 0, 90), 'a'), i);
    Source source{fmt::format("{}/{}", draw(random, 0, 2), draw(random, 0, 1) == 0 ? name : "all.tar"), name};
    if (draw(random, 0, 1) == 0) source.member = {i << 33, i};
    sources.add(expected[name] = source);
  }
  sources.sort();
  std::size_t place = 0;
  for (const auto& [name, source] : expected) {
    ASSERT_EQ(sources.find(name), place);
    const Source kept = sources[place++];
    EXPECT_EQ(kept.file, source.file);
    EXPECT_EQ(kept.member.value_or(Source::Member{}).offset, source.member.value_or(Source::Member{}).offset);
  }
  EXPECT_FALSE(sources.find("a"));
}

TEST(Grant, EachRankOfANodeTakesTheNextGpu) {
  if (granted_gpu(4)) GTEST_SKIP() << "the tests run under a launcher";
  setenv("SLURM_LOCALID", "6", 1);
  EXPECT_EQ(granted_gpu(4), 2);
  EXPECT_EQ(granted_gpu(1), 0);
  unsetenv("SLURM_LOCALID");
}

}  // namespace
}  // namespace foveal::test
