// The ways in which a job may decode a JPEG file: at a reduced scale, or on the GPU.
#include <cmath>

#include "core/component.hpp"
#include "core/pipeline/load.hpp"
#include "core/pipeline/run.hpp"
#include "ops/io/codecs.hpp"
#include "tests/ops/io/image_bytes.hpp"
#include "tests/ops/io/steps.hpp"

namespace foveal::test {
namespace {

using namespace std::string_literals;

// Red rises to the right and green downwards, so a pixel's colour tells its place.
Tensor ramps(Index height, Index width) {
  const Tensor image = Tensor::allocate(Context::of(Backend::serial), Memory::host, DType::u8,
                                        {height, width, 3}, Layout("HWC"));
  auto* pixel = image.as<std::uint8_t>();
  for (Index i = 0; i < height * width; ++i) {
    for (const Index value : {i % width * 255 / width, i / width * 255 / height, Index{90}})
      *pixel++ = static_cast<std::uint8_t>(value);
  }
  return image;
}

class JpegJob : public testing::Test {
 protected:
  // The image and its size; nothing if the file is refused.
  Batches read(const std::string& file, const std::string& settings, const std::string& steps,
               Backend backend = Backend::serial) {
    const auto path = folder.write(fmt::format("{}.jpg", files_++), file);
    const Plan plan(parse_pipeline(fmt::format("steps: [{{op: read_images, path: '{}', {}}}, {}]",
                                               path.string(), settings, steps),
                                   "p.yaml"),
                    {.backend = backend});
    const auto batches =
        read_batches(plan, std::vector<Source>{{path, "a.jpg"}}, [](const Failure&, bool) {});
    if (batches.empty()) return {};
    return {dense_in(plan.context(), Memory::host, batches[0][0]), batches[0][1]};
  }

  TemporaryFolder folder;

 private:
  int files_ = 0;
};

TEST_F(JpegJob, ReducesOnlyAsFarAsThePipelineShrinks) {
  const std::string file = jpeg_bytes(ramps(160, 240));
  const auto width = [&](const std::string& steps, const char* settings = "reduce: true") {
    return read(file, settings, steps)[0][0].tensor.shape[1];
  };
  EXPECT_EQ(width("{op: letterbox, size: 30}"), 30);
  EXPECT_EQ(width("{op: letterbox, size: 30}", "exif: true"), 240);
  EXPECT_EQ(width("{op: flip, axes: W}, {op: letterbox, size: 31}, {op: to_tensor}"), 60);
  EXPECT_EQ(width("{op: resize, size: [80, 20]}"), 120);
  EXPECT_EQ(width("{op: letterbox, size: 121}"), 240);
  EXPECT_EQ(width("{op: to_tensor}"), 240);
  EXPECT_EQ(width("{op: max_pool, kernel: 9, stride: 1, pad: 4}, {op: resize, size: 16}"), 240);
  EXPECT_EQ(width("{op: center_crop, size: 16}, {op: resize, size: 8}"), 240);
  EXPECT_EQ(width("{op: pad, pad: 20}, {op: resize, size: 16}"), 240);
  EXPECT_EQ(width("{op: write_npy, path: unused}, {op: resize, size: 16}"), 240);
}

TEST_F(JpegJob, AReducedImageMapsToTheUprightSource) {
  const std::string plain = jpeg_bytes(ramps(97, 121));
  for (int orientation = 1; orientation <= 8; ++orientation) {
    const std::string file = with_app1(plain, "Exif\0\0"s + orientation_tags(orientation));
    const Batches whole = read(file, "reduce: false", "{op: resize, size: 8}");
    const Batches coarse = read(file, "reduce: true", "{op: resize, size: 8}");
    EXPECT_TRUE(is_close(coarse[1][0].tensor, whole[1][0].tensor));
    const auto& [image, source, geometry] = coarse[0][0];
    const Tensor& full = whole[0][0].tensor;
    ASSERT_EQ(image.size(), 13 * 16 * 3);
    EXPECT_EQ(geometry.x.source_length, full.shape[1]);
    const auto y = static_cast<Index>(geometry.y.to_source(5.5));
    const auto x = static_cast<Index>(geometry.x.to_source(6.5));
    for (int channel = 0; channel < 2; ++channel) {
      EXPECT_NEAR(image.as<std::uint8_t>()[(5 * image.shape[1] + 6) * 3 + channel],
                  full.as<std::uint8_t>()[(y * full.shape[1] + x) * 3 + channel], 3)
          << orientation;
    }
  }
}

Bytes bytes_of(const std::string& file) {
  return {reinterpret_cast<const std::uint8_t*>(file.data()), file.size()};
}

bool passes_the_gpus_check(const std::string& file) {
  Context& gpu = Context::of(*std::ranges::find_if(built_backends(), is_gpu));
  const JpegHeader header = read_jpeg_header(bytes_of(file), {});
  const std::optional<Scan> scan =
      header.scan ? upload_scan(*header.scan, header.scan_data, gpu) : std::nullopt;
  return scan && check_scans(std::vector{*scan, *scan}, gpu)[1];
}

TEST(JpegScan, PassesSoundFilesAndNoneThatTheHostRefuses) {
  Random random(5);
  int refused = 0;
  for (int i = 0; i < 150; ++i) {
    const Dims shape{draw(random, 1, 150), draw(random, 1, 150), 3};
    const Tensor image =
        i % 2 == 0 ? ramps(shape[0], shape[1]) : random_tensor(random, DType::u8, shape, "HWC");
    std::string file = i % 3 == 0 ? encode_jpeg(image, static_cast<int>(draw(random, 30, 100)))
                                  : jpeg_bytes(image, i % 3 == 1 ? JpegKind::baseline : JpegKind::restarts);
    ASSERT_TRUE(passes_the_gpus_check(file + "a trailer")) << i;
    const Index at =
        std::ssize(file) - draw(random, 3, std::ssize(read_jpeg_header(bytes_of(file), {}).scan_data));
    const Index count = draw(random, 0, std::min<Index>(std::ssize(file) - 2 - at, 300));
    file.replace(at, count, draw(random, 0, 1) * count + draw(random, 0, 1),
                 static_cast<char>(draw(random, 0, 1) * draw(random, 0, 254)));
    try {
      decode_jpeg(bytes_of(file), {}, Context::of(Backend::serial));
    } catch (const InputError&) {
      ++refused;
      EXPECT_FALSE(passes_the_gpus_check(file)) << i;
    }
  }
  EXPECT_GT(refused, 50);
  EXPECT_FALSE(passes_the_gpus_check(jpeg_bytes(ramps(20, 20), JpegKind::progressive)));
  EXPECT_FALSE(passes_the_gpus_check(jpeg_bytes(ramps(20, 20), JpegKind::rgb)));
}

TEST_F(JpegJob, TheGpuGivesNearlyTheHostsPixelsAndRefusesTheSameFiles) {
  if (find_component("nvjpeg") == nullptr) GTEST_SKIP() << "this build has no nvJPEG";
  const std::string plain = jpeg_bytes(ramps(97, 121));
  std::vector<std::string> files{jpeg_bytes(ramps(1, 1)), jpeg_bytes(ramps(9, 5000)),
                                 encode_jpeg(ramps(131, 77), 80),
                                 jpeg_bytes(ramps(40, 40), JpegKind::progressive)};
  for (int orientation = 1; orientation <= 8; ++orientation)
    files.push_back(with_app1(plain, "Exif\0\0"s + orientation_tags(orientation)));
  for (const std::string& file : files) {
    for (const std::string color : {"color: rgb", "color: bgr", "color: gray"}) {
      const Tensor expected = read(file, color, "{op: to_tensor}")[0][0].tensor;
      EXPECT_TRUE(
          is_close(read(file, color + ", gpu_share: 1", "{op: to_tensor}", Backend::cuda)[0][0].tensor,
                   expected, 0, 4));
      EXPECT_TRUE(is_close(
          read(file, color + ", decoder: cpu", "{op: to_tensor}", Backend::cuda)[0][0].tensor, expected));
    }
  }
  const std::string half = plain.substr(0, plain.size() / 2);
  for (const std::string& file : {half, half + "\xFF\xD9"})
    EXPECT_TRUE(read(file, "gpu_share: 1", "{op: to_tensor}", Backend::cuda).empty());
}

}  // namespace
}  // namespace foveal::test
