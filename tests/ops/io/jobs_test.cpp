// The readers and writers in whole pipelines.
#include "core/pipeline/run.hpp"
#include "ops/io/npy.hpp"
#include "tests/ops/io/image_bytes.hpp"
#include "tests/ops/io/steps.hpp"

namespace foveal::test {
namespace {

namespace fs = std::filesystem;

class FileJobs : public testing::TestWithParam<Backend> {
 protected:
  StepDescription step(const std::string& op, const std::string& path, Arguments arguments = {}) const {
    arguments.push_back({"path", (folder / path).string()});
    return {op, arguments};
  }

  static RunReport run(const std::vector<StepDescription>& steps) {
    RunReport report;
    run_pipeline(Plan({.steps = steps, .backend = GetParam()}, {}), {}, report);
    return report;
  }

  Tensor output(const std::string& name) const {
    return read_npy_file(folder / "out" / name, Context::of(Backend::serial));
  }

  TemporaryFolder folder;
  Random random{1};
};

FOVEAL_ON_EVERY_BACKEND(FileJobs);

TEST_P(FileJobs, TreatEachFileOfAMixedFolderAsIfAlone) {
  const std::vector<fs::path> files{
      folder.write("in/grey.png", png_bytes(random_tensor(random, DType::u8, {3, 4, 1}), 8, 0)),
      folder.write("in/rgb.jpg", jpeg_bytes(random_tensor(random, DType::u8, {5, 2, 3}))),
      folder.write("in/rgba.png", png_bytes(random_tensor(random, DType::u8, {1, 7, 4}), 8, 6)),
      folder.write("in/deep.png", png_bytes(random_tensor(random, DType::u16, {6, 6, 3}), 16, 2))};
  for (const std::string color : {"rgb", "unchanged"}) {
    const StepDescription flip{"flip", {{"axes", "W"}}};
    EXPECT_EQ(
        run({step("read_images", "in", {{"color", color}}), flip, flip, step("write_npy", "out/" + color)})
            .done,
        4);
    for (const fs::path& file : files) {
      EXPECT_TRUE(is_close(output(color + "/" + file.stem().string() + ".npy"),
                           read_image(file, {{"color", color}})));
    }
  }
}

TEST_P(FileJobs, NameACutAndAMissingFileAndWriteTheOthers) {
  const std::string jpeg = jpeg_bytes(random_tensor(random, DType::u8, {32, 32, 3}));
  folder.write("list.txt", fmt::format("{}\n{}\n{}\n{}\n", folder.write("1.jpg", jpeg).string(),
                                       folder.write("2.jpg", jpeg.substr(0, jpeg.size() / 2)).string(),
                                       folder.write("3.jpg", jpeg).string(), (folder / "4.jpg").string()));
  const RunReport report = run({step("read_images", "list.txt"), step("write_npy", "out")});
  ASSERT_EQ(report.skipped.size(), 2);
  EXPECT_EQ(report.skipped[0].name, "2.jpg");
  EXPECT_THAT(report.skipped[1].reason, testing::HasSubstr("No such file"));
  for (const char* name : {"1.npy", "3.npy"})
    EXPECT_TRUE(is_close(output(name), read_image(folder / "1.jpg")));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder / "out"), {}), 3);  // with the journal
}

TEST_P(FileJobs, RefuseAStepThatFitsNoImageBeforeListing) {
  EXPECT_THAT([&] { run({step("read_images", "absent"), {"flip", {{"axes", Value::list({0, "H"})}}}}); },
              is_refused("twice"));
}

TEST_P(FileJobs, AskWhichOrderOfColoursAReadersBgrHas) {
  folder.write("in/a.png", png_bytes(tensor_of(DType::u8, {1, 1, 3}, {255, 0, 0}), 8, 2));
  int runs = 0;
  const auto converted = [&](const char* read_as, std::vector<StepDescription> steps) {
    const std::string name = std::to_string(++runs);
    steps.insert(steps.begin(), step("read_images", "in", {{"color", read_as}}));
    steps.push_back(step("write_npy", "out/" + name));
    run(steps);
    return values_of(output(name + "/a.npy"));
  };
  const auto to = [](const char* space) { return StepDescription{"color", {{"to", space}}}; };
  EXPECT_THAT([&] { converted("bgr", {to("gray")}); }, is_refused("`from: bgr`"));
  EXPECT_THAT([&] { converted("bgr", {{"tile", {{"size", 1}}}, to("rgb")}); }, is_refused("`from: bgr`"));
  EXPECT_THAT(converted("bgr", {{"color", {{"from", "bgr"}, {"to", "rgb"}}}, to("gray")}),
              testing::ElementsAre(76));
  EXPECT_THAT(converted("rgb", {to("bgr"), to("bgr")}), testing::ElementsAre(255, 0, 0));
}

TEST_P(FileJobs, ReadSixteenBitsAsEightWhenAsked) {
  folder.write("in/a.png", png_bytes(tensor_of(DType::u16, {1, 4, 1}, {128, 129, 29298, 65535}), 16, 0));
  run({step("read_images", "in", {{"color", "gray"}, {"dtype", "u8"}}), step("write_npy", "out")});
  EXPECT_TRUE(is_close(output("a.npy"), tensor_of(DType::u8, {1, 4, 1}, {0, 1, 114, 255})));
}

TEST_P(FileJobs, WriteAPictureThatHasAnAxisForItsBatchOfOne) {
  write_npy_file(folder / "one/a.npy", tensor_of(DType::u8, {1, 3, 1, 2}, {1, 2, 3, 4, 5, 6}));
  write_npy_file(folder / "two/a.npy", tensor_of(DType::u8, {2, 3, 1, 1}, {1, 2, 3, 4, 5, 6}));
  const auto convert = [&](const std::string& name) {
    run({step("read_npy", name, {{"layout", "NCHW"}}), step("write_images", "out/" + name)});
  };
  convert("one");
  EXPECT_THAT(values_of(read_image(folder / "out/one/a.png")), testing::ElementsAre(1, 3, 5, 2, 4, 6));
  EXPECT_THAT([&] { convert("two"); }, is_refused("any N is 1"));
}

TEST_P(FileJobs, GiveArraysTheLayoutAskedFor) {
  const Tensor image = random_tensor(random, DType::u8, {4, 5, 3});
  write_npy_file(folder / "in/x/a.NPY", image);
  const auto convert = [&](const char* layout) {
    return run({step("read_npy", "in", {{"layout", layout}}), step("write_images", "out")});
  };
  EXPECT_THAT([&] { convert("HWX"); }, is_refused("letters"));
  EXPECT_THAT([&] { convert("HW"); }, is_refused("layout HW has 2 axes"));
  EXPECT_EQ(convert("hwc").done, 1);
  EXPECT_TRUE(is_close(read_image(folder / "out/x/a.png"), image));
}

}  // namespace
}  // namespace foveal::test
