#include "tests/ops/io/image_bytes.hpp"
#include "tests/ops/io/steps.hpp"

namespace foveal::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using ReadImages = ImageFiles;

const Arguments unchanged{{"color", "unchanged"}};
constexpr std::array png_color_types{0, 4, 2, 6};  // for 1 to 4 channels

Tensor noise(const Dims& shape, DType dtype = DType::u8) {
  Random random(shape.product());
  return random_tensor(random, dtype, shape, "HWC");
}

// What `color` should make of grey, grey and alpha, RGB or RGBA.
Tensor in_color(const Tensor& image, const std::string& color) {
  if (color == "unchanged") return image;
  const std::vector<double> values = values_of(image);
  const Index channels = image.shape[2];
  std::vector<double> result;
  for (Index i = 0; i < image.size(); i += channels) {
    const auto at = [&](Index channel) { return values[i + (channels < 3 ? 0 : channel)]; };
    if (color == "rgb") result.insert(result.end(), {at(0), at(1), at(2)});
    if (color == "bgr") result.insert(result.end(), {at(2), at(1), at(0)});
    if (color == "gray") result.push_back(0.299 * at(0) + 0.587 * at(1) + 0.114 * at(2));
  }
  return tensor_of(image.dtype, {image.shape[0], image.shape[1], color == "gray" ? 1 : 3}, result);
}

TEST_F(ReadImages, GivesEveryKindOfPngInEveryColor) {
  for (const DType dtype : {DType::u8, DType::u16}) {
    for (Index channels = 1; channels <= 4; ++channels) {
      const Tensor image = noise({5, 19, channels}, dtype);
      const std::string file = png_bytes(image, 8 * size_of(dtype), png_color_types.at(channels - 1));
      for (const std::string color : {"rgb", "bgr", "gray", "unchanged"}) {
        const double rounding = color == "gray" && channels >= 3 ? 1 : 0;
        EXPECT_TRUE(is_close(read(file, {{"color", color}}), in_color(image, color), 0, rounding))
            << to_string(image) << " as " << color;
      }
    }
  }
}

TEST_F(ReadImages, KeepsSixteenBitGreyWhateverItsGamma) {
  const Tensor image = tensor_of(DType::u16, {1, 3, 1}, {0, 40000, 65535});
  EXPECT_TRUE(is_close(read(png_bytes(image, 16, 0, png_chunk("gAMA", "\0\1\x86\xA0"s)), unchanged), image));
}

TEST_F(ReadImages, ScalesLowBitDepths) {
  for (const int depth : {1, 2, 4}) {
    const double top = (1 << depth) - 1;
    const std::string file = png_bytes(tensor_of(DType::u8, {1, 3, 1}, {0, 1, top}), depth, 0);
    EXPECT_THAT(values_of(read(file, unchanged)), ElementsAre(0, 255 / top, 255));
  }
}

TEST_F(ReadImages, ExpandsPalettesAndTransparentColors) {
  const Tensor samples = tensor_of(DType::u8, {1, 2, 1}, {1, 0});
  const std::string palette =
      png_bytes(samples, 2, 3, png_chunk("PLTE", "\1\2\3\4\5\6") + png_chunk("tRNS", "\7"));
  EXPECT_THAT(values_of(read(palette)), ElementsAre(4, 5, 6, 1, 2, 3));
  EXPECT_THAT(values_of(read(palette, unchanged)), ElementsAre(4, 5, 6, 255, 1, 2, 3, 7));
  const std::string keyed = png_bytes(samples, 8, 0, png_chunk("tRNS", "\0\1"s));
  EXPECT_THAT(values_of(read(keyed)), ElementsAre(1, 1, 1, 0, 0, 0));
  EXPECT_THAT(values_of(read(keyed, unchanged)), ElementsAre(1, 0, 0, 255));
}

TEST_F(ReadImages, GivesEveryKindOfJpegInEveryColor) {
  for (const JpegKind kind : {JpegKind::baseline, JpegKind::progressive, JpegKind::restarts, JpegKind::rgb}) {
    for (const Index channels : {1, 3}) {
      if (kind == JpegKind::rgb && channels == 1) continue;
      const Tensor image = noise({21, 35, channels});
      for (const std::string color : {"rgb", "bgr", "gray", "unchanged"}) {
        EXPECT_TRUE(
            is_close(read(jpeg_bytes(image, kind), {{"color", color}}), in_color(image, color), 0, 4));
      }
    }
  }
}

TEST_F(ReadImages, TurnsInksIntoLight) {
  const auto pixel = [&](const std::vector<double>& inks, JpegKind kind, const char* color) {
    return read(jpeg_bytes(tensor_of(DType::u8, {1, 1, 4}, inks), kind), {{"color", color}});
  };
  const Tensor white = tensor_of(DType::u8, {1, 1, 3}, {255, 255, 255});
  EXPECT_TRUE(is_close(pixel({0, 0, 0, 0}, JpegKind::cmyk_without_marker, "rgb"), white));
  for (const JpegKind kind : {JpegKind::baseline, JpegKind::ycck}) {
    EXPECT_TRUE(is_close(pixel({255, 255, 255, 255}, kind, "unchanged"), white));
    for (const char* color : {"rgb", "bgr", "gray"}) {
      const Tensor expected = in_color(tensor_of(DType::u8, {1, 1, 3}, {160, 80, 40}), color);
      EXPECT_TRUE(is_close(pixel({200, 100, 50, 204}, kind, color), expected, 0, 1));
    }
  }
}

TEST_F(ReadImages, AppliesEveryOrientation) {
  const Tensor stored = tensor_of(DType::u16, {2, 3, 1}, {1, 2, 3, 4, 5, 6});
  const std::vector<std::vector<double>> upright{{1, 2, 3, 4, 5, 6}, {3, 2, 1, 6, 5, 4}, {6, 5, 4, 3, 2, 1},
                                                 {4, 5, 6, 1, 2, 3}, {1, 4, 2, 5, 3, 6}, {4, 1, 5, 2, 6, 3},
                                                 {6, 3, 5, 2, 4, 1}, {3, 6, 2, 5, 1, 4}};
  for (int orientation = 1; orientation <= 8; ++orientation) {
    const Tensor expected =
        tensor_of(DType::u16, orientation < 5 ? Dims{2, 3, 1} : Dims{3, 2, 1}, upright[orientation - 1]);
    const std::string chunk = png_chunk("eXIf", orientation_tags(orientation, orientation % 2 == 0));
    for (const std::string& file : {png_bytes(stored, 16, 0, chunk), png_bytes(stored, 16, 0, "", chunk)}) {
      EXPECT_TRUE(is_close(read(file), in_color(expected, "rgb"))) << orientation;
      EXPECT_TRUE(is_close(read(file, {{"exif", false}}), in_color(stored, "rgb")));
    }
  }
}

TEST_F(ReadImages, TurnsAJpegClockwiseAndGivesItsUprightSize) {
  const std::string plain = jpeg_bytes(noise({8, 16, 3}));
  const std::string file =
      with_app1(with_app1(plain, "Exif\0\0"s + orientation_tags(6)), "XMP may come first");
  const std::vector<Sample> outputs = read_outputs(folder.write("a.jpg", file));
  EXPECT_EQ(to_string(outputs[0].tensor), "u8 HWC 16x8x3");
  EXPECT_TRUE(is_close(outputs[1].tensor, tensor_of(DType::i32, {2}, {16, 8})));
  const std::vector<double> stored = values_of(read(plain));
  const std::vector<double> turned = values_of(outputs[0].tensor);
  for (Index i = 0; i < outputs[0].tensor.size(); ++i) {
    const Dims at = unravel(i, {16, 8, 3});
    ASSERT_EQ(turned[i], stored[ravel({7 - at[1], at[0], at[2]}, {8, 16, 3})]);
  }
  EXPECT_TRUE(is_close(read(file, {{"exif", false}}), read(plain)));
}

TEST_F(ReadImages, PassesOverHarmlessOddities) {
  const std::string plain = jpeg_bytes(noise({24, 24, 3}));
  const Tensor expected = read(plain);
  const std::size_t scan = plain.find("\xFF\xDA");
  const auto edited = [&](std::size_t at, std::size_t count, const std::string& bytes) {
    return std::string(plain).replace(at, count, bytes);
  };
  const std::vector<std::pair<const char*, std::string>> files{
      {"a trailer", plain + "a video may follow"},
      {"no end marker", plain.substr(0, plain.size() - 2)},
      {"padding after the scan", edited(plain.size() - 2, 0, std::string(700, '\0'))},
      {"stray bytes after the scan", edited(plain.size() - 2, 0, "0123456789")},
      {"bytes between segments", edited(scan, 0, "any number of stray bytes of any kind")},
      {"an unknown JFIF version", edited(plain.find("JFIF") + 5, 1, "\2")},
      {"zeros for the scan's range", edited(scan + 12, 1, "\0"s)},
      {"orientation 0", with_app1(plain, "Exif\0\0"s + orientation_tags(0))},
      {"broken tags", with_app1(plain, "Exif\0\0MM\0*\xFF\xFF\xFF\xF0"s)}};
  for (const auto& [oddity, file] : files) EXPECT_TRUE(is_close(read(file), expected)) << oddity;
  EXPECT_TRUE(is_close(read(png_bytes(expected, 8, 2, png_chunk("iCCP", "nonsense")) + "more"), expected));
}

TEST_F(ReadImages, RefusesEveryTruncation) {
  const Tensor image = noise({9, 9, 3});
  const auto without_end_marker = [&](JpegKind kind) {
    const std::string file = jpeg_bytes(image, kind);
    return file.substr(0, file.size() - 2);
  };
  for (const std::string& whole :
       {png_bytes(image, 8, 2), jpeg_bytes(image, JpegKind::progressive),
        without_end_marker(JpegKind::baseline), without_end_marker(JpegKind::restarts)}) {
    EXPECT_THAT([&] { read(whole.substr(0, whole.size() * 3 / 4)); }, is_unreadable("cut short"));
    for (std::size_t length = 0; length < whole.size(); ++length) {
      ASSERT_THROW(read(whole.substr(0, length)), InputError) << length << " of " << whole.size();
    }
  }
}

TEST_F(ReadImages, RefusesDamageUnlessToldOtherwise) {
  const Tensor image = noise({64, 64, 3});
  const std::string jpeg = jpeg_bytes(image);
  const std::size_t half = jpeg.size() / 2;
  std::string png = png_bytes(image, 8, 2, png_chunk("eXIf", orientation_tags(1)));
  png[png.find("eXIf") + 23] = 3;
  for (const std::string& file :
       {jpeg.substr(0, half) + "\xFF\xD9", jpeg.substr(0, half) + std::string(8 * half, '\0'),
        std::string(jpeg).erase(half, 2000), std::string(jpeg).insert(half, jpeg, half, 2000), png}) {
    EXPECT_THAT([&] { read(file); }, is_unreadable("cannot decode"));
    EXPECT_EQ(read(file, {{"strict", false}}).shape, image.shape);
  }
}

TEST_F(ReadImages, NamesWhatIsNoImage) {
  EXPECT_THAT([&] { read(""); }, is_unreadable("empty"));
  EXPECT_THAT([&] { read("<html>Not found</html>"); }, is_unreadable("no JPEG, PNG or TIFF"));
}

TEST_F(ReadImages, LimitsPixelsBeforeDecoding) {
  const Tensor image = noise({4, 5, 3});
  for (const std::string& file : {png_bytes(image, 8, 2), jpeg_bytes(image)}) {
    EXPECT_EQ(read(file, {{"max_pixels", 20}}).shape, image.shape);
    EXPECT_THAT([&] { read(file, {{"max_pixels", 19}}); }, is_unreadable("max_pixels"));
  }
  const auto claiming = [&](const std::string& size) {
    return png_bytes(image, 8, 2).replace(8, 25, png_chunk("IHDR", size + "\x08\2\0\0\0"s));
  };
  EXPECT_THAT([&] { read(claiming("\x7f\xff\xff\xff\x7f\xff\xff\xff")); }, is_unreadable("max_pixels"));
  EXPECT_THAT([&] { read(claiming("\x08\0\0\0\0\0\0\1"s)); }, is_unreadable("cannot hold"));
}

TEST_F(ReadImages, LimitsTheScansOfAJpeg) {
  std::string file = jpeg_bytes(noise({8, 8, 1}), JpegKind::progressive);
  const std::size_t last = file.rfind("\xFF\xDA");
  const std::string scan = file.substr(last, file.size() - 2 - last);
  for (int i = 0; i < 500; ++i) file.insert(last, scan);
  EXPECT_THAT([&] { read(file, {{"strict", false}}); }, is_unreadable("500 scans"));
}

}  // namespace
}  // namespace foveal::test
