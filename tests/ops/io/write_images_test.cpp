#include "tests/ops/io/steps.hpp"

namespace foveal::test {
namespace {

namespace fs = std::filesystem;

class WriteImages : public ImageFiles {
 protected:
  fs::path write(const Tensor& image, const std::string& name, const Arguments& arguments = {}) const {
    const auto writer = make_writer("write_images", folder.path(), arguments);
    const auto source = std::make_shared<const Source>(Source{name, name});
    const Batches inputs{{{image, source}}};
    writer->check({inputs, 0});
    writer->write({inputs, 0});
    return writer->destination(*source).value();
  }

  static Tensor blank(DType dtype, const Dims& shape, std::string_view layout = "HWC") {
    return tensor_of(dtype, shape, std::vector<double>(shape.product()), layout);
  }
};

TEST_F(WriteImages, RoundTripsPngInEveryLayout) {
  Random random(1);
  for (int trial = 0; trial < 60; ++trial) {
    const auto layout = pick<std::string>(random, {"HWC", "CHW", "HW"});
    const Index height = draw(random, 1, 40);
    const Index width = draw(random, 1, 70);
    const Index channels = layout == "HW" ? 1 : draw(random, 1, 4);
    Dims shape;
    for (const char axis : layout) shape.push_back(axis == 'C' ? channels : axis == 'H' ? height : width);
    Tensor image = random_tensor(random, trial % 2 == 0 ? DType::u8 : DType::u16, shape, layout);
    const Tensor result = read_image(write(image, std::to_string(trial)), {{"color", "unchanged"}});
    image.strides = {image.stride('H'), image.stride('W'), image.stride('C')};
    image.shape = {height, width, channels};
    ASSERT_TRUE(is_close(result, tensor_of(image.dtype, image.shape, values_of(image)))) << "trial " << trial;
  }
}

TEST_F(WriteImages, WritesJpegAtTheQualityAskedFor) {
  for (const Index channels : {1, 3}) {
    const Dims shape{33, 47, channels};
    std::vector<double> ramps;
    for (Index i = 0; i < shape.product(); ++i) {
      const Dims at = unravel(i, shape);
      ramps.push_back(static_cast<double>(at[0] + 2 * at[1] + 50 * at[2]));
    }
    const Tensor image = tensor_of(DType::u8, shape, ramps, "HWC");
    const fs::path fine = write(image, "fine.jpg");
    EXPECT_TRUE(is_close(read_image(fine, {{"color", "unchanged"}}), image, 0, 3));
    EXPECT_LT(fs::file_size(write(image, "coarse.jpg", {{"quality", 10}})), fs::file_size(fine));
  }
}

TEST_F(WriteImages, WritesAJpegThatIsLargerThanItsPixels) {
  Random random(2);
  const Tensor noise = random_tensor(random, DType::u8, {100, 100, 1}, "HWC");
  const fs::path file = write(noise, "a.jpg", {{"quality", 100}});
  EXPECT_GT(fs::file_size(file), 12'000U);
  EXPECT_TRUE(is_close(read_image(file, {{"color", "gray"}}), noise, 0, 2));
}

TEST_F(WriteImages, TakesChannelsAsRgbUnlessToldOfBgr) {
  const Tensor red = tensor_of(DType::u8, {1, 1, 3}, {200, 30, 10}, "HWC");
  const Tensor bgr = call("color", {red}, {{"to", "bgr"}}, {.backend = Backend::serial})[0];
  const Tensor planes = tensor_of(DType::u8, {3, 1, 1}, values_of(bgr), "CHW");
  EXPECT_TRUE(is_close(read_image(write(bgr, "as_given.png")), bgr));
  EXPECT_TRUE(is_close(read_image(write(bgr, "a.png", {{"color", "bgr"}})), red));
  EXPECT_TRUE(is_close(read_image(write(planes, "a.jpg", {{"color", "bgr"}})), red, 0, 2));
  EXPECT_THAT([&] { write(blank(DType::u8, {2, 2, 4}), "a.png", {{"color", "bgr"}}); },
              is_refused("at most 3"));
}

TEST_F(WriteImages, TakesTheInputsFormatUnlessGivenOne) {
  const auto expect = [&](const std::string& name, const Arguments& arguments, const char* file, char start) {
    EXPECT_EQ(write(blank(DType::u8, {2, 2, 3}), name, arguments), folder / file);
    EXPECT_EQ(content_of(folder / file).at(0), start) << file;
  };
  expect("cam/a.JPEG", {}, "cam/a.JPEG", '\xFF');
  expect("b.png", {}, "b.png", '\x89');
  expect("c.1.npy", {}, "c.1.png", '\x89');
  expect("d.jpg", {{"format", "png"}}, "d.png", '\x89');
  expect("e.png", {{"format", "JPEG"}}, "e.jpg", '\xFF');
}

TEST_F(WriteImages, RefusesWhatTheFormatCannotHold) {
  EXPECT_THAT([&] { write(blank(DType::f32, {2, 2, 3}), "a.png"); }, is_refused("`cast`"));
  EXPECT_THAT([&] { write(blank(DType::u8, {2, 2, 3}, ""), "a.png"); }, is_refused("layout"));
  EXPECT_THAT([&] { write(blank(DType::u8, {2, 2, 2}, "NHW"), "a.png"); }, is_refused("it is u8 NHW 2x2x2"));
  EXPECT_THAT([&] { write(blank(DType::u8, {2, 2, 5}), "a.png"); }, is_refused("1 to 4 channels"));
  EXPECT_THAT([&] { write(blank(DType::u8, {0, 2, 3}), "a.png"); }, is_refused("no pixels"));
  EXPECT_THAT([&] { write(blank(DType::u16, {2, 2, 3}), "a.jpg"); }, is_refused("format: png"));
  EXPECT_THAT([&] { write(blank(DType::u8, {2, 2, 4}), "a.jpg"); }, is_refused("alpha"));
  EXPECT_THAT([&] { write(blank(DType::u8, {1, 65501, 1}), "a.jpg"); }, is_refused("65500"));
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

TEST_F(WriteImages, StaysInsideItsFolder) {
  const auto writer = make_writer("write_images", folder / "out");
  EXPECT_THAT([&] { writer->destination({"", "a/../../b.png"}); }, is_refused("leads out"));
  EXPECT_THAT([&] { writer->destination({"", folder / "b.png"}); }, is_refused("leads out"));
  EXPECT_THAT([&] { make_writer("write_images", folder.write("file", "") / "out"); },
              is_refused("is a file"));
  EXPECT_THAT([&] { make_writer("write_images", ""); }, is_refused("empty"));
  EXPECT_THAT([&] { make_writer("write_images", "~/out"); }, is_refused("HOME"));
}

}  // namespace
}  // namespace foveal::test
