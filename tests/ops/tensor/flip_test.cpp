
#include "tests/support/backends.hpp"

namespace foveal::test {
namespace {

Tensor reference_flip(const Tensor& input, const std::vector<Index>& axes) {
  const std::vector<double> values = values_of(input);
  std::vector<double> flipped(values.size());
  for (Index i = 0; i < std::ssize(values); ++i) {
    Dims index = unravel(i, input.shape);
    for (const Index axis : axes) {
      const auto at = static_cast<int>(axis);
      index[at] = input.shape[at] - 1 - index[at];
    }
    flipped[i] = values[ravel(index, input.shape)];
  }
  return tensor_of(input.dtype, input.shape, flipped);
}

Dims random_shape(Random& random, int rank) {
  Dims shape;
  for (int axis = 0; axis < rank; ++axis) shape.push_back(draw(random, 1, rank > 4 ? 3 : 6));
  if (rank > 0)
    shape[static_cast<int>(draw(random, std::max(0, rank - 2), rank - 1))] =
        pick<Index>(random, {3, 16, 37, 64, 301});
  return shape;
}

std::vector<Index> random_axes(Random& random, int rank) {
  std::vector<Index> axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (draw(random, 0, 1) == 1) axes.push_back(axis);
  }
  return axes;
}

using Flip = OnEveryBackend;
FOVEAL_ON_EVERY_BACKEND(Flip);

TEST_P(Flip, TakesNumbersNegativesAndLetters) {
  const Tensor input = tensor_of(DType::f32, {2, 3}, {1, 2, 3, 4, 5, 6}, "HW");
  for (const Value& axis : {Value(1), Value(-1), Value("W"), Value("w")}) {
    EXPECT_THAT(values_of(run("flip", {input}, {{"axes", axis}})[0]), testing::ElementsAre(3, 2, 1, 6, 5, 4));
  }
}

TEST_P(Flip, ReadsATransposedView) {
  Tensor view = dense_in(context(), context().memory(), tensor_of(DType::i32, {2, 3}, {1, 2, 3, 4, 5, 6}));
  view.shape = {3, 2};
  view.strides = {1, 3};
  const Tensor result = call("flip", {view}, {{"axes", -1}}, {.backend = GetParam()})[0];
  EXPECT_THAT(values_of(dense_in(context(), Memory::host, result)), testing::ElementsAre(4, 1, 5, 2, 6, 3));
}

TEST_P(Flip, KeepsEmptyShapesAndCopiesWithoutAxes) {
  EXPECT_EQ(run("flip", {tensor_of(DType::u8, {2, 0, 3}, {})}, {{"axes", 0}})[0].shape, (Dims{2, 0, 3}));
  const Tensor input = tensor_of(DType::u8, {3}, {1, 2, 3});
  EXPECT_TRUE(is_close(run("flip", {input}, {{"axes", Value::list({})}})[0], input));
}

TEST_P(Flip, RefusesRepeatedAndMissingAxes) {
  const Tensor input = tensor_of(DType::u8, {1, 2}, {1, 2});
  EXPECT_THAT([&] { run("flip", {input}, {{"axes", Value::list({1, -1})}}); }, is_refused("twice"));
  EXPECT_THAT([&] { run("flip", {input}, {{"axes", 2}}); }, is_refused("no axis 2"));
  EXPECT_THAT([&] { run("flip", {input}, {{"axes", "W"}}); }, is_refused("layout"));
}

TEST_P(Flip, MatchesTheReferenceAtAnyRankDtypeAndAlignment) {
  Random random(1);
  for (int trial = 0; trial < 400; ++trial) {
    const Tensor input = random_tensor(random, pick(random, all_dtypes()), random_shape(random, trial % 9));
    const std::vector<Index> axes = random_axes(random, input.rank());
    const Tensor result =
        run("flip", {input}, {{"axes", Value::list_of(axes)}}, 1, trial % 4 == 0 ? 1 : 0)[0];
    ASSERT_TRUE(is_close(result, reference_flip(input, axes))) << "trial " << trial;
  }
}

TEST_P(Flip, MatchesTheReferenceOnPermutedAndSteppedViews) {
  Random random(2);
  for (int trial = 0; trial < 200; ++trial) {
    const Dims shape =
        trial % 2 == 0 ? Dims{2, draw(random, 16, 90), draw(random, 16, 90)} : random_shape(random, 4);
    Tensor view = random_tensor(random, pick(random, all_dtypes()), shape);
    Tensor placed = dense_in(context(), context().memory(), view);
    const auto axis = static_cast<int>(draw(random, 0, view.rank() - 2));
    std::swap(view.shape[axis], view.shape.back());
    std::swap(view.strides[axis], view.strides.back());
    if (trial % 3 == 0) {
      view.shape[0] = divide_up<Index>(view.shape[0], 2);
      view.strides[0] *= 2;
    }
    placed.shape = view.shape;
    placed.strides = view.strides;
    const std::vector<Index> axes = random_axes(random, view.rank());
    const Tensor result =
        call("flip", {placed}, {{"axes", Value::list_of(axes)}}, {.backend = GetParam()})[0];
    ASSERT_TRUE(is_close(dense_in(context(), Memory::host, result), reference_flip(view, axes)))
        << "trial " << trial;
  }
}

TEST_P(Flip, MirrorsPixelsOfEverySizeAtEveryShortWidth) {
  Random random(4);
  for (Index channels = 1; channels <= 17; ++channels) {
    for (const Index width : {1, 2, 3, 4, 5, 7, 9, 15, 16, 17, 22, 32, 48, 80}) {
      const Tensor input = random_tensor(random, DType::u8, {11, width, channels});
      ASSERT_TRUE(is_close(run("flip", {input}, {{"axes", 1}})[0], reference_flip(input, {1})))
          << width << "x" << channels;
    }
  }
}

TEST_P(Flip, FlipsARaggedBatchOfImagesInOneLaunch) {
  Random random(3);
  for (const Index channels : {1, 3, 4, 5}) {
    for (const Index axis : {0, 1}) {
      Batch batch;
      for (const Index height : {150, 0, 1, 67, 90}) {
        batch.push_back({random_tensor(random, DType::u8, {height, draw(random, 1, 500), channels}, "HWC")});
      }
      const Batch results = run_ragged("flip", {batch}, {{"axes", axis}})[0];
      for (std::size_t i = 0; i < batch.size(); ++i) {
        ASSERT_TRUE(is_close(results[i].tensor, reference_flip(batch[i].tensor, {axis})));
      }
    }
  }
}

}  // namespace
}  // namespace foveal::test
