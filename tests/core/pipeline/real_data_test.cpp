// Whole pipelines on real photos and real detector heads.
#include <cmath>

#include "core/pipeline/load.hpp"
#include "core/pipeline/run.hpp"
#include "core/sources.hpp"
#include "ops/io/npy.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/files.hpp"

namespace foveal::test {
namespace {

namespace fs = std::filesystem;

std::vector<Backend> real_backends() {
  std::vector<Backend> backends = built_backends();
  std::erase(backends, Backend::emulated);
  return backends;
}

Tensor load(const fs::path& file) { return read_npy_file(file, Context::of(Backend::serial)); }

Plan run_example(const char* name, const fs::path& input, const fs::path& output, Backend backend,
                 Index count) {
  const std::vector<Assignment> variables{{"input", input}, {"output", output}};
  Plan plan(load_pipeline(test_data() / "../pipelines" / name, variables), {.backend = backend});
  RunReport report;
  run_pipeline(plan, {}, report);
  EXPECT_EQ(report.done, count);
  EXPECT_THAT(report.skipped, testing::SizeIs(0));
  return plan;
}

// Mirrored, normalised, and the maximum of each 3x3 window at stride 2.
Tensor pooled(const Tensor& photo) {
  constexpr std::array mean{0.485, 0.456, 0.406};
  constexpr std::array deviation{0.229, 0.224, 0.225};
  const Index height = photo.shape[0];
  const Index width = photo.shape[1];
  std::vector<double> values;
  for (Index channel = 0; channel < 3; ++channel) {
    for (Index row = 0; row < height; row += 2) {
      for (Index column = 0; column < width; column += 2) {
        std::uint8_t most = 0;
        for (Index y = std::max<Index>(row - 1, 0); y < std::min(row + 2, height); ++y) {
          for (Index x = std::max<Index>(column - 1, 0); x < std::min(column + 2, width); ++x) {
            most = std::max(most, photo.as<std::uint8_t>()[(y * width + width - 1 - x) * 3 + channel]);
          }
        }
        values.push_back((most / 255.0 - mean[channel]) / deviation[channel]);
      }
    }
  }
  return tensor_of(DType::f32, {3, (height + 1) / 2, (width + 1) / 2}, values);
}

TEST(RealData, PoolPhotosMatchesANaiveComputation) {
  FOVEAL_NEEDS_TEST_DATA();
  const TemporaryFolder folder;
  std::shared_ptr<const Reader> reader;
  for (const Backend backend : real_backends()) {
    const Plan plan =
        run_example("pool_photos.yaml", test_data() / "coco/images", folder / name_of(backend), backend, 34);
    reader = plan.graph().steps.front().reader;
  }
  for (const Source& source : reader->list()) {
    const Tensor expected = pooled(reader->read(source, Context::of(Backend::serial))[0].tensor);
    for (const Backend backend : real_backends()) {
      const fs::path file = folder / name_of(backend) / fs::path(source.name).replace_extension(".npy");
      EXPECT_TRUE(is_close(load(file), expected, 0, 1e-6)) << file;
    }
  }
}

// The reference's first 300 rows are this head's. Its boxes are corners in the photo's pixels.
Tensor centre_boxes(const Tensor& reference, double width, double height) {
  const std::vector<double> corners = values_of(reference);
  std::vector<double> values;
  for (std::size_t at = 0; at < std::size_t{300} * 4; at += 4) {
    const double left = corners[at] * 320 / width;
    const double top = corners[at + 1] * 320 / height;
    const double right = std::min(corners[at + 2] * 320 / width, 319.0);
    const double bottom = std::min(corners[at + 3] * 320 / height, 319.0);
    values.insert(values.end(), {(left + right) / 2, (top + bottom) / 2, right - left, bottom - top});
  }
  return tensor_of(DType::f32, {1, 300, 4}, values);
}

TEST(RealData, DecodeHeadMatchesTheReference) {
  FOVEAL_NEEDS_TEST_DATA();
  const fs::path reference = test_data() / "reference";
  for (const Backend backend : real_backends()) {
    const TemporaryFolder folder;
    run_example("decode_head.yaml", reference / "*/head_s32.npy", folder.path(), backend, 2);
    for (const auto& [photo, width, height] :
         {std::tuple{"000000017627", 640, 480}, {"000000303818", 480, 640}}) {
      SCOPED_TRACE(fmt::format("{} on {}", photo, name_of(backend)));
      const Tensor boxes = centre_boxes(load(reference / photo / "boxes.npy"), width, height);
      EXPECT_TRUE(is_close(load(folder / "boxes" / photo / "head_s32.npy"), boxes, 0, 2e-4));
      const Tensor scores = load(reference / photo / "scores.npy");
      EXPECT_TRUE(is_close(load(folder / "scores" / photo / "head_s32.npy"),
                           Tensor::borrow(scores.data, Memory::host, DType::f32, {1, 300, 80}), 0, 1e-6));
    }
  }
}

}  // namespace
}  // namespace foveal::test
