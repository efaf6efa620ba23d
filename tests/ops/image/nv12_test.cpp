#include "tests/support/backends.hpp"

namespace foveal::test {
namespace {

using Nv12 = OnEveryBackend;
FOVEAL_ON_EVERY_BACKEND(Nv12);

// From the standards' definitions, for NHW frames.
Tensor reference(const Tensor& frames, const std::string& to, bool is_bt709, bool is_full) {
  const std::vector<double> bytes = values_of(frames);
  const Dims shape{frames.shape[0], frames.shape[1] / 3 * 2, frames.shape[2], to == "gray" ? 1 : 3};
  const double kr = is_bt709 ? 0.2126 : 0.299;
  const double kb = is_bt709 ? 0.0722 : 0.114;
  std::vector<double> values;
  for (Index position = 0; position < shape.product(); ++position) {
    const Dims at = unravel(position, shape);
    const auto byte = [&](Index y, Index x) { return bytes[ravel({at[0], y, x}, frames.shape)]; };
    const auto chroma = [&](int which) {
      return (byte(shape[1] + at[1] / 2, at[2] / 2 * 2 + which) - 128) / (is_full ? 255 : 224);
    };
    const double luma = is_full ? byte(at[1], at[2]) / 255 : std::max(byte(at[1], at[2]) - 16, 0.0) / 219;
    const double red = luma + 2 * (1 - kr) * chroma(1);
    const double blue = luma + 2 * (1 - kb) * chroma(0);
    const std::array rgb{red, (luma - kr * red - kb * blue) / (1 - kr - kb), blue};
    values.push_back(std::clamp(to == "gray" ? luma : rgb[to == "rgb" ? at[3] : 2 - at[3]], 0.0, 1.0) * 255);
  }
  return tensor_of(DType::f64, shape, values);
}

TEST_P(Nv12, IsTheStandardsColourRounded) {
  Random random(1);
  for (int round = 0; round < 40; ++round) {
    const auto to = pick<std::string>(random, {"rgb", "bgr", "gray"});
    const bool is_bt709 = draw(random, 0, 1) == 1;
    const bool is_full = draw(random, 0, 1) == 1;
    const Arguments arguments{{"from", "nv12"},
                              {"to", to},
                              {"matrix", is_bt709 ? "bt709" : "bt601"},
                              {"range", is_full ? "full" : "limited"}};
    Tensor frames = random_tensor(
        random, DType::u8, {draw(random, 1, 2), 3 * draw(random, 1, 3), 4 * draw(random, 1, 40)}, "NHW");
    Tensor result = run("color", {frames}, arguments, 0, round % 3)[0];
    if (round % 2 == 1) {  // padded rows, or every other column, read where they lie
      Tensor placed = dense_in(context(), context().memory(), frames);
      for (Tensor* view : {&frames, &placed}) {
        view->shape[2] /= 2;
        view->strides[2] = round % 4 == 1 ? 1 : 2;
      }
      const LaunchTrace trace;
      result =
          dense_in(context(), Memory::host, call("color", {placed}, arguments, {.backend = GetParam()})[0]);
      EXPECT_EQ(trace.launches().size(), 1U);
    }
    EXPECT_EQ(result.layout, Layout("NHWC"));
    EXPECT_TRUE(is_close(tensor_of(DType::f64, result.shape, values_of(result)),
                         reference(frames, to, is_bt709, is_full), 0, 0.505))
        << "round " << round;
  }
}

TEST_P(Nv12, TakesARaggedBatchInOneLaunch) {
  const Batches results = run_ragged("color",
                                     {{{tensor_of(DType::u8, {3, 2}, {81, 81, 81, 81, 90, 240}, "HW")},
                                       {tensor_of(DType::u8, {0, 4}, {}, "HW")},
                                       {tensor_of(DType::u8, {3, 2}, {235, 16, 16, 16, 128, 128}, "HW")}}},
                                     {{"from", "nv12"}, {"to", "rgb"}});
  EXPECT_THAT(values_of(results[0][0].tensor),
              testing::ElementsAre(254, 0, 0, 254, 0, 0, 254, 0, 0, 254, 0, 0));
  EXPECT_EQ(to_string(results[0][1].tensor), "u8 HWC 0x4x3");
  EXPECT_THAT(values_of(results[0][2].tensor),
              testing::ElementsAre(255, 255, 255, 0, 0, 0, 0, 0, 0, 0, 0, 0));
}

TEST(Nv12Frames, AreRefusedUnlessTheyFit) {
  const auto convert = [](DType dtype, const Dims& shape, const char* layout, const char* from = "nv12") {
    return [=] {
      Random random(2);
      call("color", {random_tensor(random, dtype, shape, layout)},
           {{"from", from}, {"to", "rgb"}, {"range", "full"}});
    };
  };
  EXPECT_THAT(convert(DType::u8, {4, 2}, "HW"), is_refused("3/2 as many rows"));
  EXPECT_THAT(convert(DType::u8, {3, 3}, "HW"), is_refused("even width"));
  EXPECT_THAT(convert(DType::u16, {3, 2}, "HW"), is_refused("is u8 in the layout"));
  EXPECT_THAT(convert(DType::u8, {3, 2, 3}, "HWC"), is_refused("is u8 in the layout"));
  EXPECT_THAT(convert(DType::u8, {3, 2}, ""), is_refused("is u8 in the layout"));
  EXPECT_THAT(convert(DType::u8, {3, 2, 3}, "HWC", "bgr"), is_refused("range applies only to"));
}

}  // namespace
}  // namespace foveal::test
