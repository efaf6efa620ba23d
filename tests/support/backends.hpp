// Runs one table of cases on every backend of the build.
#pragma once

#include <gmock/gmock.h>

#include "core/dispatcher.hpp"
#include "core/error.hpp"
#include "tests/support/tensors.hpp"

namespace foveal::test {

/// Runs an op on copies of `inputs` in the context's memory, and gives its results in host memory. Every
/// tensor starts `shift` elements past an aligned address. Outputs start poisoned, and the test fails if the
/// bytes around them change.
Batches run_guarded(const Op& op, Context& context, const Batches& inputs, std::size_t output_count,
                    int shift = 0);

/// A fixture: `using Flip = OnEveryBackend; FOVEAL_ON_EVERY_BACKEND(Flip); TEST_P(Flip, ...)`.
class OnEveryBackend : public testing::TestWithParam<Backend> {
 protected:
  static Context& context() { return Context::of(GetParam()); }

  /// run_guarded by name, on one sample. An `output_count` of 0 takes the outputs that are not optional.
  static std::vector<Tensor> run(std::string_view name, const std::vector<Tensor>& inputs,
                                 const Arguments& arguments = {}, std::size_t output_count = 0,
                                 int shift = 0);

  /// The same on a ragged batch for each input. The test fails unless it takes one launch.
  static Batches run_ragged(std::string_view name, const Batches& inputs, const Arguments& arguments = {},
                            std::size_t output_count = 0);
};

#define FOVEAL_ON_EVERY_BACKEND(Fixture)                                               \
  INSTANTIATE_TEST_SUITE_P(On, Fixture, testing::ValuesIn(::foveal::built_backends()), \
                           [](const auto& test) { return std::string(name_of(test.param)); })

/// `EXPECT_THAT([&] { ... }, is_refused("std"))`: throws a UsageError whose message holds `words`.
inline auto is_refused(const std::string& words) {
  return testing::ThrowsMessage<UsageError>(testing::HasSubstr(words));
}

}  // namespace foveal::test
