#include <cmath>
#include <set>

#include "ops/detection/draw/paint.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/detections.hpp"

namespace foveal::test {
namespace {

using testing::ElementsAre;

Tensor blank(const Dims& shape, std::string_view layout = "HWC", DType dtype = DType::u8) {
  return tensor_of(dtype, shape, std::vector<double>(shape.product(), 1), layout);
}

// A blank RGB image after drawing: '.' is untouched, '#' is black or white ink, and 'o' any other colour.
std::vector<std::string> sketch(const Tensor& image) {
  std::vector<std::string> rows(image.shape[0]);
  for (Index i = 0; i < image.size(); i += 3) {
    const std::uint8_t* pixel = image.as<std::uint8_t>() + i;
    const bool is_grey = pixel[0] == pixel[1] && pixel[1] == pixel[2];
    rows[i / 3 / image.shape[1]] += !is_grey ? 'o' : pixel[0] == 1 ? '.' : '#';
  }
  return rows;
}

class DrawBoxes : public OnEveryBackend {
 protected:
  static Tensor drawn(const Tensor& image, const std::vector<Detection>& boxes,
                      const Arguments& arguments = {}) {
    return run("draw_boxes", {image, detection_tensor({boxes}, 20)}, arguments)[0];
  }

  static Batch drawn_on(Context& where, const Batch& images, const Batch& boxes,
                        const Arguments& arguments = {}) {
    std::size_t outputs = 0;
    return run_guarded(*make_op("draw_boxes", arguments, 2, outputs), where, {images, boxes}, 1, 1)[0];
  }
};

FOVEAL_ON_EVERY_BACKEND(DrawBoxes);

TEST_P(DrawBoxes, OutlinesThePartOfEachBoxThatIsInThePicture) {
  const std::vector<Detection> boxes{detected(1, 1, 5, 4.2), detected(6, -9, INFINITY, 3),
                                     detected(7, 4, 7, 4),   detected(10, 0, 12, 3),
                                     detected(0, -5, 3, -1), detected(0, 0, NAN, 5)};
  EXPECT_THAT(sketch(drawn(blank({5, 9, 3}), boxes, {{"labels", false}})),
              ElementsAre("......ooo", ".oooo.o.o", ".o..o.ooo", ".oooo....", ".......o."));
}

TEST_P(DrawBoxes, ThickensItsLinesWithTheImage) {
  const auto top_side = [&](Index height) {
    const auto rows = sketch(drawn(blank({height, 20, 3}), {detected(0, 0, 20, 30)}, {{"labels", false}}));
    return std::ranges::count(rows, std::string(20, 'o')) / 2;
  };
  EXPECT_EQ(top_side(780), 1);
  EXPECT_EQ(top_side(781), 2);
  EXPECT_EQ(top_side(3000), 4);
}

TEST_P(DrawBoxes, LabelsABoxWithItsNameAndScore) {
  const std::vector<std::string> expected{
      "..ooooooooooooooooooooooooooooo",  //
      "..ooooooooooooooooooooooooooooo",  //
      "..ooooooooooo###oooo#####oo#ooo",  //
      "..oooooooooo#ooo#ooooooo#o##ooo",  //
      "..oo#oo#oooo#ooo#oooooo#ooo#ooo",  //
      "..oo#oo#oooo#ooo#oooooo#ooo#ooo",  //
      "..oo#oo#oooo#ooo#ooooo#oooo#ooo",  //
      "..oo#oo#oooo#ooo#ooooo#oooo#ooo",  //
      "..ooo###ooooo###oo#ooo#ooo###oo",  //
      "..ooooo#ooooooooooooooooooooooo",  //
      "..oo###oooooooooooooooooooooooo",  //
      "..ooooooooooooooooooooooooooooo",  //
      "...........................oooo",  //
      "...........................o..o",  //
      "...........................oooo",  //
  };
  EXPECT_EQ(sketch(drawn(blank({15, 31, 3}), {detected(27, 12, 31, 15, 0.714)}, {{"class_names", "y"}})),
            expected);
}

TEST_P(DrawBoxes, DrawsInTheFrameOfTheImageItIsGiven) {
  const Geometry letterboxed{.y = {0.5, 2, 8, 8}, .x = {-0.5, 8, 16, 8}};
  const Sample in_model{detection_tensor({{detected(1, 3, 4, 6)}}, 1), nullptr, letterboxed};
  const Sample in_source{detection_tensor({{detected(8, 2, 14, 8)}}, 1), nullptr, letterboxed.in_source()};
  const Arguments plain{{"labels", false}};
  const Tensor source = blank({8, 16, 3});
  const Tensor small = blank({8, 8, 3});
  for (const Sample& boxes : {in_model, in_source}) {
    const Batch results =
        drawn_on(context(), {{source}, {small, nullptr, letterboxed}}, {boxes, boxes}, plain);
    EXPECT_TRUE(is_close(results[0].tensor, drawn(source, {detected(8, 2, 14, 8)}, plain)));
    EXPECT_TRUE(is_close(results[1].tensor, drawn(small, {detected(1, 3, 4, 6)}, plain)));
  }
}

TEST_P(DrawBoxes, KeepsEveryLabelWholeAndClearOfTheOthers) {
  const auto ink = [&](const std::vector<Detection>& boxes) {
    Index dots = 0;
    for (const std::string& row : sketch(drawn(blank({90, 100, 3}), boxes)))
      dots += std::ranges::count(row, '#');
    return dots;
  };
  const Detection middle = detected(20, 20, 70, 70);
  ASSERT_GT(ink({middle}), 0);
  for (const Detection& box : {detected(0, 0, 5, 5), detected(95, 0, 100, 90), detected(98, 88, 300, 300)})
    EXPECT_EQ(ink({box}), ink({middle}));
  EXPECT_EQ(ink({middle, middle, middle, middle}), 4 * ink({middle}));
}

TEST_P(DrawBoxes, RespellsNamesOrElseShowsTheNumber) {
  const auto labelled = [&](const Value& names) {
    return drawn(blank({30, 90, 3}), {detected(0, 15, 9, 25, 0.5, 1)}, {{"class_names", names}});
  };
  const auto second = [&](const char* name) { return labelled(Value::list({"a", name})); };
  EXPECT_TRUE(is_close(second("Stra\u00DFe\tcaf\u00E9?"), second("Strasse cafe?")));
  EXPECT_FALSE(is_close(second("2"), second("1")));
  for (const Tensor& image : {second("\u732B"), second("a\xff"), labelled("alone")})
    EXPECT_TRUE(is_close(image, second("1")));
  std::size_t outputs = 0;
  EXPECT_THAT(make_op("draw_boxes", {{"class_names", "\u732B"}}, 2, outputs)->notice(context()),
              testing::HasSubstr("\u732B"));
}

TEST_P(DrawBoxes, GivesTheSameBytesInAnyLayoutBatchAndBackend) {
  Random random(5);
  for (int trial = 0; trial < 40; ++trial) {
    const auto dtype = pick<DType>(random, {DType::u8, DType::u16});
    const Index channels = draw(random, 1, 4);
    const Arguments arguments{{"scale", draw(random, 1, 3)},
                              {"class_names", Value::list({"cat", std::string(99, 'W')})}};
    const auto place = [&] { return static_cast<float>(draw(random, -80, 500)) / 4; };
    const auto planes = [](const Tensor& image) {
      return call("transpose", {image}, {{"layout", "NCHW"}})[0];
    };
    Batch images;
    Batch boxes;
    for (int i = 0; i < 3; ++i) {
      std::vector<std::vector<Detection>> lists(draw(random, 1, 2));
      for (auto& list : lists) {
        for (Index count = draw(random, 0, 9); count > 0; --count) {
          list.push_back(detected(place(), place(), place(), place(),
                                  pick<float>(random, {0.3F, 1, -9998.99F, NAN}),
                                  pick<float>(random, {0, 1, 5, 16777215})));
        }
      }
      images.push_back({random_tensor(
          random, dtype, {std::ssize(lists), draw(random, 1, 70), draw(random, 1, 130), channels}, "NHWC")});
      boxes.push_back({detection_tensor(lists, 9)});
    }
    const Batch together = drawn_on(context(), images, boxes, arguments);
    for (std::size_t i = 0; i < images.size(); ++i) {
      const Batch alone =
          drawn_on(Context::of(Backend::serial), {{planes(images[i].tensor)}}, {boxes[i]}, arguments);
      ASSERT_TRUE(is_close(planes(together[i].tensor), alone[0].tensor)) << "trial " << trial;
    }
  }
}

TEST_P(DrawBoxes, PaintsGreyOpaqueAndToTheDtypesRange) {
  const auto pixel = [&](Index channels, DType dtype) {
    return values_of(drawn(blank({1, 1, channels}, "HWC", dtype), {detected(0, 0, 1, 1)}));
  };
  EXPECT_THAT(pixel(4, DType::u8), ElementsAre(0x14, 0x57, 0xe0, 255));
  EXPECT_THAT(pixel(2, DType::u16), ElementsAre(82 * 257, 65535));
}

TEST_P(DrawBoxes, RefusesWhatItCannotDrawOn) {
  const Tensor none = detection_tensor({{}}, 1);
  const Tensor image = blank({2, 2, 3});
  EXPECT_THAT([&] { drawn(blank({3, 2, 2}, "CHW", DType::f32), {}); }, is_refused("before to_tensor"));
  EXPECT_THAT([&] { drawn(blank({2, 2, 3}, ""), {}); }, is_refused("layout"));
  EXPECT_THAT([&] { drawn(blank({2, 2, 2, 3}, "NHWC"), {}); }, is_refused("those of 1 images"));
  EXPECT_THAT([&] { run("draw_boxes", {none, image}); }, is_refused("images first"));
  const Geometry lost{.y = {}, .x = {}, .lost = "of a step"};
  EXPECT_THAT([&] { drawn_on(context(), {{image}}, {{none, nullptr, lost}}); }, is_refused("of a step"));
  EXPECT_THAT([&] { drawn_on(context(), {{image, nullptr, lost}}, {{none}}); }, is_refused("of a step"));
}

TEST(Labels, HaveTheContrastThatWcagAsksOfText) {
  const auto luminance = [](int colour) {
    const auto linear = [&](int shift) {
      const double level = (colour >> shift & 255) / 255.0;
      return level <= 0.04045 ? level / 12.92 : std::pow((level + 0.055) / 1.055, 2.4);
    };
    return 0.2126 * linear(16) + 0.7152 * linear(8) + 0.0722 * linear(0) + 0.05;
  };
  for (int number = 0; number < 16; ++number) {
    const double ratio =
        luminance(drawing::colour_of(number)) / luminance(drawing::ink_on(drawing::colour_of(number)));
    EXPECT_GE(std::max(ratio, 1 / ratio), 4.5) << "class " << number;
  }
}

TEST(Labels, HaveAGlyphOfItsOwnForEachCharacter) {
  std::set<std::vector<drawing::Column>> glyphs;
  for (char character = ' '; character <= '~'; ++character) {
    std::vector<drawing::Column> columns;
    drawing::append_columns({&character, 1}, columns);
    EXPECT_TRUE(glyphs.insert(columns).second) << character;
  }
}

}  // namespace
}  // namespace foveal::test
