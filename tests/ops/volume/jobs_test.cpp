// Whole jobs: statistics, and the volume pipelines in apps/pipelines.
#include <nlohmann/json.hpp>

#include "ops/io/npy.hpp"
#include "ops/volume/moments.hpp"
#include "tests/ops/volume/volume_files.hpp"
#include "tests/support/command.hpp"

namespace foveal::test {
namespace {

using Json = nlohmann::json;

// Naive, in two passes.
std::pair<double, double> mean_and_deviation(const std::vector<double>& values) {
  long double sum = 0;
  for (const double value : values) sum += value;
  const long double mean = sum / values.size();
  long double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {mean, std::sqrt(squares / values.size())};
}

TEST(Statistics, MatchANaiveSumInAnyDtypeAndLayout) {
  Random random(3);
  for (const DType dtype : all_dtypes()) {
    const Tensor planes = random_tensor(random, dtype, {3, 2, draw(random, 1, 70), 61}, "CDHW");
    const std::vector<double> values = values_of(planes);
    const std::vector<Moments> moments = channel_moments(planes);
    for (Index channel = 0, each = planes.size() / 3; channel < 3; ++channel) {
      const std::vector own(values.begin() + channel * each, values.begin() + (channel + 1) * each);
      const auto [mean, deviation] = mean_and_deviation(own);
      const Moments& found = moments[channel];
      EXPECT_EQ(found.count, each);
      EXPECT_NEAR(found.mean, mean, 1e-13 * deviation);
      EXPECT_NEAR(std::sqrt(found.squares / each), deviation, 1e-13 * deviation);
      EXPECT_EQ(found.least, std::ranges::min(own));
      EXPECT_EQ(found.most, std::ranges::max(own));
    }
    for (const char* layout : {"DHWC", "DCHW"}) {
      const Moments other = channel_moments(call("transpose", {planes}, {{"layout", layout}})[0])[2];
      EXPECT_EQ(std::pair(other.mean, other.squares), std::pair(moments[2].mean, moments[2].squares));
    }
  }
}

TEST(Statistics, KeepTheirDigitsFarFromZeroAndLeaveOutWhatIsNotFinite) {
  std::vector<double> values(10002, 1e12 - 1);
  for (std::size_t i = 0; i < values.size(); i += 2) values[i] += 2;
  values[0] = std::nan("");
  values[5001] = -std::numeric_limits<double>::infinity();
  const Moments moments = channel_moments(tensor_of(DType::f64, {10002}, values, "W"))[0];
  EXPECT_EQ(std::pair(moments.count, moments.left_out), std::pair(Index{10000}, Index{2}));
  EXPECT_NEAR(moments.mean, 1e12, 1e-3);
  EXPECT_NEAR(moments.squares, 10000, 1e-2);
  EXPECT_EQ(std::pair(moments.least, moments.most), std::pair(1e12 - 1, 1e12 + 1));
}

TEST(Statistics, AreTheSameBytesAtAnyNumberOfRanks) {
  const TemporaryFolder folder;
  folder.write(
      "job.yaml",
      "vars: {output: one}\n"
      "steps: [{op: read_npy, path: in, layout: CW}, {op: statistics, path: '${output}/all.json'}]\n");
  Random random(4);
  std::vector<double> second_channel;
  for (int i = 0; i < 7; ++i) {
    const Tensor sample = random_tensor(random, DType::f32, {2, draw(random, 1, 5000)});
    write_npy_file(folder / ("in/" + std::to_string(i) + " \n.npy"), sample);
    const std::vector<double> values = values_of(sample);
    second_channel.insert(second_channel.end(), values.begin() + sample.shape[1], values.end());
  }
  ASSERT_EQ(run_foveal(folder, {"run", "job.yaml"}).exit, 0);
  for (const char* shard : {"2/3", "0/3", "1/3"})
    ASSERT_EQ(run_foveal(folder, {"run", "job.yaml", "output=three", "--shard", shard}).exit, 0);
  EXPECT_EQ(content_of(folder / "three/all.json"), content_of(folder / "one/all.json"));
  const Json json = Json::parse(content_of(folder / "one/all.json"));
  const auto [mean, deviation] = mean_and_deviation(second_channel);
  EXPECT_EQ(json["samples"], 7);
  EXPECT_EQ(json["count"][1], second_channel.size());
  EXPECT_NEAR(json["mean"][1], mean, 1e-14);
  EXPECT_NEAR(json["std"][1], deviation, 1e-14);
  EXPECT_EQ(json["min"][1], std::ranges::min(second_channel));

  write_npy_file(folder / "in/odd.npy", random_tensor(random, DType::f32, {3, 1}));
  const Outcome mixed = run_foveal(folder, {"run", "job.yaml", "output=mixed"});
  EXPECT_EQ(mixed.exit, 1);
  EXPECT_THAT(mixed.err, testing::HasSubstr("\"odd.npy\" has 3"));
}

class VolumePipelines : public testing::Test {
 protected:
  void SetUp() override { FOVEAL_NEEDS_COMPONENT("nifti"); }

  Outcome run(const std::string& name, const Words& words) {
    Words line{"run", FOVEAL_SOURCE_DIR "/apps/pipelines/" + name + ".yaml"};
    line.insert(line.end(), words.begin(), words.end());
    return run_foveal(folder, line);
  }

  TemporaryFolder folder;
  Random random{5};
};

TEST_F(VolumePipelines, PrepareScansWithTheirLabels) {
  // A bright organ with the label 7, in air. Maps of one folder may differ in dtype.
  const Dims shape{8, 12, 24};
  std::vector<double> scan(shape.product(), -2000);
  std::vector<double> map(shape.product(), 0);
  for (Index i = 0; i < shape.product(); ++i) {
    if (const Dims at = unravel(i, shape); at[0] < 3 && at[1] > 4 && at[2] < 10)
      std::tie(scan[i], map[i]) = std::pair(3000, 7);
  }
  for (const auto& [name, dtype] : {std::pair("a", DType::u8), std::pair("b", DType::i16)}) {
    folder.write(fmt::format("imagesTr/{}_0000.nii", name),
                 NiftiFile(tensor_of(DType::i16, shape, scan)).bytes);
    folder.write(fmt::format("labelsTr/{}.nii", name), NiftiFile(tensor_of(dtype, shape, map)).bytes);
  }
  const Outcome outcome = run("ct_prepare", {"spacing=1"});
  ASSERT_EQ(outcome.exit, 0) << outcome.err;
  const auto result =
      read_scan(folder / "prepared/images", {{"labels", (folder / "prepared/labels").string()}});
  EXPECT_EQ(result[0].tensor.shape, (Dims{30, 30, 24}));
  EXPECT_EQ(result[1].tensor.dtype, DType::u8);
  EXPECT_EQ(read_scan(folder / "prepared/labels/b_0000.nii")[0].tensor.dtype, DType::i16);
  EXPECT_LT(largest_gap(placement_of(result[0]).affine,
                        {{{1, 0, 0, -12}, {0, 0.8, -0.6, -19.65}, {0, 0.6, 0.8, 29.325}}}),
            1e-5);
  const std::vector<double> values = values_of(result[0].tensor);
  const auto [mean, deviation] = mean_and_deviation(values);
  EXPECT_NEAR(mean, 0, 1e-4);
  EXPECT_NEAR(deviation, 1, 1e-4);
  const std::vector<double> labels = values_of(result[1].tensor);
  const auto [air, organ] = std::ranges::minmax(values);
  for (std::size_t i = 0; i < values.size(); ++i) {
    ASSERT_TRUE(labels[i] == 0 || labels[i] == 7);
    ASSERT_NE(values[i], labels[i] == 7 ? air : organ) << i;
  }

  // A map is watched like its scan.
  folder.write("labelsTr/a.nii", NiftiFile(tensor_of(DType::i32, shape, map)).bytes);
  EXPECT_EQ(run("ct_prepare", {"spacing=1"}).exit, 0);
  EXPECT_EQ(read_scan(folder / "prepared/labels")[0].tensor.dtype, DType::i32);
}

TEST_F(VolumePipelines, BuildAPyramid) {
  const Tensor voxels = random_tensor(random, DType::f32, {8, 8, 15});
  folder.write("volumes/a.nii", NiftiFile(voxels, scaling({3, 2, 1})).bytes);
  const Outcome outcome = run("volume_pyramid", {});
  ASSERT_EQ(outcome.exit, 0) << outcome.err;
  EXPECT_EQ(read_scan(folder / "pyramid/1")[0].tensor.shape, (Dims{4, 4, 8}));
  const Sample top = read_scan(folder / "pyramid/3")[0];
  ASSERT_EQ(top.tensor.shape, (Dims{1, 1, 2}));
  EXPECT_EQ(placement_of(top).affine, (Affine{{{8, 0, 0, 3.5}, {0, 16, 0, 7}, {0, 0, 24, 10.5}}}));
  double sum = 0;
  for (Index i = 0; i < voxels.size(); ++i) sum += i % 15 < 8 ? voxels.as<float>()[i] : 0;
  EXPECT_NEAR(values_of(top.tensor)[0], sum / 512, 1e-6);
}

}  // namespace
}  // namespace foveal::test
