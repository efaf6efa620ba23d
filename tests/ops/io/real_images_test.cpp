// read_images on files that other programs wrote.
#include <cmath>

#include "tests/ops/io/steps.hpp"

namespace foveal::test {
namespace {

double mean_difference(const Tensor& a, const Tensor& b) {
  EXPECT_EQ(a.shape, b.shape);
  const std::vector<double> first = values_of(a);
  const std::vector<double> second = values_of(b);
  double sum = 0;
  for (std::size_t i = 0; i < first.size(); ++i) sum += std::abs(first[i] - second.at(i));
  return sum / static_cast<double>(first.size());
}

TEST(RealImages, InterlacedPngEqualsPlain) {
  FOVEAL_NEEDS_TEST_DATA();
  const Sources files = make_reader("read_images", test_data() / "images/png/basi*")->list();
  ASSERT_EQ(files.size(), 15);
  for (const Source& interlaced : files) {
    const auto plain = interlaced.file.parent_path() / ("basn" + interlaced.name.substr(4));
    for (const char* color : {"rgb", "bgr", "gray", "unchanged"}) {
      EXPECT_TRUE(
          is_close(read_image(interlaced.file, {{"color", color}}), read_image(plain, {{"color", color}})))
          << interlaced.name;
    }
  }
}

TEST(RealImages, PngHasTheChannelsAndDepthThatItsNameTells) {
  FOVEAL_NEEDS_TEST_DATA();
  const Sources files = make_reader("read_images", test_data() / "images/png")->list();
  ASSERT_EQ(files.size(), 36);
  for (const Source& source : files) {
    const bool has_color = ((source.name[4] - '0') & 2) != 0;
    const bool has_alpha = source.name[5] == 'a' || source.name[0] == 't';
    const Tensor image = read_image(source.file, {{"color", "unchanged"}});
    EXPECT_EQ(image.shape, (Dims{32, 32, (has_color ? 3 : 1) + (has_alpha ? 1 : 0)})) << source.name;
    EXPECT_EQ(image.dtype, source.name.ends_with("16.png") ? DType::u16 : DType::u8) << source.name;
  }
}

TEST(RealImages, JpegIsNearItsPngCounterpart) {
  FOVEAL_NEEDS_TEST_DATA();
  const auto read = [](const std::string& name) { return read_image(test_data() / "images/jpeg" / name); };
  const Tensor original = read("video-001.png");
  EXPECT_TRUE(is_close(read("video-001.jpeg"), original, 0, 7));
  EXPECT_TRUE(is_close(read("video-001.progressive.jpeg"), original, 0, 7));
  EXPECT_TRUE(is_close(read("video-001.cmyk.jpeg"), read("video-001.cmyk.png"), 0, 7));
  EXPECT_TRUE(is_close(read("video-005.gray.jpeg"), read("video-005.gray.png"), 0, 7));
  EXPECT_TRUE(is_close(read("video-001.q50.420.progressive.jpeg"), read("video-001.q50.420.jpeg")));
  // Quality 50 loses a few levels on average.
  EXPECT_LT(mean_difference(read("video-001.q50.420.jpeg"), original), 8);
  EXPECT_LT(mean_difference(read("video-001.q50.422.jpeg"), original), 8);
}

TEST(RealImages, OrientationsAgree) {
  FOVEAL_NEEDS_TEST_DATA();
  const auto read = [](int orientation, bool exif) {
    return read_image(test_data() / fmt::format("images/exif/Landscape_{}.jpg", orientation),
                      {{"exif", exif}, {"color", "gray"}});
  };
  // Each file shows its own digit, so they are only alike: far more so than a mirror image is.
  const Tensor upright = read(3, true);
  const double mirrored = mean_difference(read(2, false), upright);
  for (int orientation = 1; orientation <= 8; ++orientation) {
    EXPECT_LT(mean_difference(read(orientation, true), upright), mirrored / 2) << orientation;
  }
}

}  // namespace
}  // namespace foveal::test
