// A volume's place in space and its label map, through chains of steps.
#include <numeric>

#include "core/api/arrays.hpp"
#include "tests/ops/volume/volume_files.hpp"

namespace foveal::test {
namespace {

std::array<double, 3> position_of(const Affine& affine, const Dims& dhw) {
  std::array<double, 3> position{};
  for (int row = 0; row < 3; ++row) {
    position[row] = affine[row][3];
    for (int axis = 0; axis < 3; ++axis)
      position[row] += affine[row][2 - axis] * static_cast<double>(dhw[axis]);
  }
  return position;
}

class VolumeSteps : public OnEveryBackend {
 protected:
  void SetUp() override { FOVEAL_NEEDS_COMPONENT("nifti"); }

  std::vector<Sample> read(const NiftiFile& scan, const Tensor& map, const Affine& affine = oblique) {
    const std::string name = std::to_string(++files) + ".nii";
    const auto labels = folder.write("maps/" + name, NiftiFile(map, affine).bytes);
    return read_scan(folder.write(name, scan.bytes), {{"labels", labels.string()}});
  }
  Sample scan_with(const Tensor& map) { return read(NiftiFile(map), map)[0]; }

  static Sample after(const Sample& sample, std::string_view op, const Arguments& arguments = {}) {
    const Batches inputs{{sample}};
    return dense_in(context(), Memory::host, call_batched(op, context(), inputs, arguments)[0])[0];
  }

  Value three(Index low, Index high) {
    return Value::list({draw(random, low, high), draw(random, low, high), draw(random, low, high)});
  }

  // One that only moves voxels, or resizes.
  Sample after_random_step(const Sample& sample, const char* interpolation, const Value& fill) {
    Value::List start;
    Value::List size;
    for (const char letter : volume_axes) {
      const Index length = sample.tensor.extent(letter);
      start.emplace_back(draw(random, 0, length / 4));
      size.emplace_back(length - start.back().as<Index>() - draw(random, 0, length / 4));
    }
    switch (draw(random, 0, 5)) {
      case 0: return after(sample, "flip", {{"axes", pick<const char*>(random, {"D", "H", "W"})}});
      case 1: return after(sample, "crop", {{"start", start}, {"size", size}});
      case 2: return after(sample, "pad", {{"pad", three(0, 3)}, {"fill", fill}});
      case 3:  // the pad marks where a filter would repeat the edge
        if (resizes_left-- <= 0) return sample;
        return after(after(sample, "pad", {{"pad", three(1, 1)}, {"fill", fill}}), "resize",
                     {{"size", three(6, 21)}, {"interpolation", interpolation}});
      case 4:
        return after(sample, "random_flip",
                     {{"axes", Value::list({"D", "W"})}, {"seed", draw(random, 0, 99)}});
      default:
        return after(sample, "reorient", {{"to", pick<const char*>(random, {"RAS", "LPS", "PIL", "SRA"})}});
    }
  }

  TemporaryFolder folder;
  int files = 0;
  int resizes_left = 1000;
  Random random{7};
};
FOVEAL_ON_EVERY_BACKEND(VolumeSteps);

// Each voxel holds its own position, which linear resampling and means preserve. NaN marks where they do not.
TEST_P(VolumeSteps, AWrittenFileOverlaysItsSource) {
  const Dims shape{12, 14, 16};
  std::vector<double> positions(3 * shape.product(), std::nan(""));
  for (Index i = 0; i < shape.product(); ++i) {
    const Dims at = unravel(i, shape);
    if (at[0] % 11 == 0 || at[1] % 13 == 0 || at[2] % 15 == 0) continue;
    for (int row = 0; row < 3; ++row) positions[row * shape.product() + i] = position_of(oblique, at)[row];
  }
  const NiftiFile file(tensor_of(DType::f32, {3, 12, 14, 16}, positions));
  const Sample source = read_scan(folder.write("a.nii", file.bytes))[0];
  constexpr double far = 1e30;
  Index compared = 0;
  for (int round = 0; round < 30; ++round) {
    Sample sample = source;
    if (round % 3 == 0)
      sample =
          after(sample, "avg_pool", {{"kernel", three(2, 3)}, {"stride", three(1, 2)}, {"pad", three(0, 1)}});
    for (int step = 0; step < 4; ++step) sample = after_random_step(sample, "linear", far);
    if (round % 2 == 0) sample = after(sample, "transpose", {{"layout", "WDCH"}});
    const Sample written = read_scan(write_volume(folder / std::to_string(round), sample))[0];
    const std::vector<double> values = values_of(written.tensor);
    const Dims grid(written.tensor.shape.begin() + 1, written.tensor.shape.end());
    const Affine affine = placement_of(written).affine;
    for (Index i = 0; i < std::ssize(values); ++i) {
      if (!(std::abs(values[i]) < 1e3)) continue;
      ASSERT_NEAR(values[i], position_of(affine, unravel(i % grid.product(), grid))[i / grid.product()], 1e-3)
          << round;
      ++compared;
    }
  }
  EXPECT_GT(compared, 30000);
}

TEST_P(VolumeSteps, AMapFollowsItsScanAsNearestWould) {
  for (int round = 0; round < 40; ++round) {
    const auto dtype = pick<DType>(random, {DType::u8, DType::i16, DType::f32, DType::i64});
    const Tensor map = round % 4 == 0 ? random_tensor(random, dtype, {2, 5, 6, 37}, "CDHW")
                                      : random_tensor(random, dtype, {7, 9, 35}, "DHW");
    Sample sample = scan_with(map);
    resizes_left = 1;
    for (int step = 0; step < 5; ++step) sample = after_random_step(sample, "nearest", 9);
    if (round % 3 == 0) sample = after(sample, "transpose", {{"layout", map.rank() == 4 ? "HWDC" : "WDH"}});
    const Sample intensities = after(sample, "normalize", {{"mean", 3}, {"std", 2}});
    const Sample labels = after(intensities, "labels", {{"fill", 9}});
    ASSERT_TRUE(is_close(labels.tensor, sample.tensor)) << round;
    EXPECT_EQ(labels.tensor.layout, sample.tensor.layout);
    EXPECT_EQ(placement_of(labels).affine, placement_of(sample).affine);
  }
}

// Each label is its own index, which the affine gives too.
TEST_P(VolumeSteps, AMapStaysWithinHalfAVoxelOfItsScanThroughManyResamplings) {
  std::vector<double> indices(200);
  std::ranges::iota(indices, 0);
  const Tensor map = tensor_of(DType::u8, {1, 1, 200}, indices, "DHW");
  const Affine unit = scaling({1, 1, 1});
  const auto along_w = [](Index w) { return Value::list({1, 1, w}); };
  for (int round = 0; round < 30; ++round) {
    Sample scan = read(NiftiFile(map, unit), map, unit)[0];
    for (int step = 0; step < 3; ++step) {
      const Index width = scan.tensor.extent('W');
      if (round % 2 == 0) {
        scan = after(scan, "avg_pool", {{"kernel", along_w(draw(random, 2, 4))}});
      } else {
        scan = after(scan, "resize", {{"size", along_w(draw(random, width / 3, width))}});
      }
      if (draw(random, 0, 2) == 0) scan = after(scan, "flip", {{"axes", "W"}});
    }
    const std::vector<double> labels = values_of(after(scan, "labels").tensor);
    for (Index i = 0; i < std::ssize(labels); ++i)
      ASSERT_NEAR(labels[i], position_of(placement_of(scan).affine, {0, 0, i})[0], 0.5 + 1e-9) << round;
  }
}

TEST_P(VolumeSteps, PoolingTakesTheLabelAtAWindowsCentre) {
  const Sample scan = scan_with(tensor_of(DType::u8, {1, 1, 7}, {1, 2, 3, 4, 5, 6, 7}, "DHW"));
  const auto labels = [&](Index kernel, Index stride, Index pad) {
    const auto along_w = [](Index others, Index w) { return Value::list({others, others, w}); };
    const Arguments window{
        {"kernel", along_w(1, kernel)}, {"stride", along_w(1, stride)}, {"pad", along_w(0, pad)}};
    return values_of(after(after(scan, "max_pool", window), "labels").tensor);
  };
  EXPECT_THAT(labels(3, 2, 0), testing::ElementsAre(2, 4, 6));
  EXPECT_THAT(labels(3, 3, 1), testing::ElementsAre(1, 4, 7));
  EXPECT_THAT(labels(2, 2, 0), testing::ElementsAre(2, 4, 6));
  EXPECT_THAT(labels(2, 1, 1), testing::ElementsAre(1, 2, 3, 4, 5, 6, 7, 7));
}

TEST_P(VolumeSteps, AMapIsNeverBlendedOrScaled) {
  const Tensor map = tensor_of(DType::u8, {1, 1, 4}, {0, 200, 0, 100}, "DHW");
  const std::vector<Sample> ports = read(NiftiFile(map), map);
  for (const Sample& labels : {ports[1], after(ports[0], "labels")}) {
    const Sample resized = after(labels, "resize", {{"size", Value::list({2, 1, 2})}});
    EXPECT_TRUE(is_close(resized.tensor, tensor_of(DType::u8, {2, 1, 2}, {200, 100, 200, 100})));
    EXPECT_EQ(values_of(after(labels, "cast", {{"dtype", "i64"}}).tensor), values_of(map));
    const std::vector<std::pair<std::string, Arguments>> steps{{"clamp", {{"min", 0}, {"max", 9}}},
                                                               {"standardize", {}},
                                                               {"normalize", {{"mean", 1}, {"std", 1}}},
                                                               {"cast", {{"dtype", "u8"}, {"scale", 2}}},
                                                               {"avg_pool", {{"kernel", 1}}},
                                                               {"max_pool", {{"kernel", 1}}}};
    for (const auto& step : steps)
      EXPECT_THAT([&] { after(resized, step.first, step.second); }, is_refused("label map")) << step.first;
  }
  EXPECT_THAT([&] { after(ports[0], "labels", {{"fill", -1}}); }, is_refused("cannot hold"));
  const std::vector<Sample> bare = read_scan(folder.write("bare.nii", NiftiFile(map).bytes));
  EXPECT_THAT([&] { after(bare[0], "labels"); }, is_refused("no label map"));
  EXPECT_THAT([&] { write_volume(folder / "out", bare[1]); }, is_refused("no label map"));
}

TEST_P(VolumeSteps, NoStepChangesOrInventsALabel) {
  const auto map_with = [&](double label) {
    return after(scan_with(tensor_of(DType::i16, {1, 1, 2}, {2, label}, "DHW")), "labels");
  };
  const auto cast = [](const Sample& map, const char* dtype) {
    return [=] { return values_of(after(map, "cast", {{"dtype", dtype}}).tensor); };
  };
  EXPECT_THAT(cast(map_with(255), "u8")(), testing::ElementsAre(2, 255));
  EXPECT_THAT(cast(map_with(1001), "f16")(), testing::ElementsAre(2, 1001));
  EXPECT_THAT(cast(map_with(1000), "u8"), is_refused("as far as 1000"));
  EXPECT_THAT(cast(map_with(-1), "u16"), is_refused("as far as -1"));
  EXPECT_THAT(cast(map_with(257), "bf16"), is_refused("as far as 257"));
  const Sample map = map_with(3);
  EXPECT_THAT(cast(after(map, "pad", {{"pad", 1}, {"fill", -100}}), "u8"), is_refused("as far as -100"));
  EXPECT_THAT(cast(after(map, "labels", {{"fill", 300}}), "u8"), is_refused("as far as 300"));
  EXPECT_THAT([&] { after(map, "pad", {{"pad", 1}, {"fill", 70000}}); }, is_refused("cannot hold"));
  EXPECT_THAT(values_of(after(map, "letterbox", {{"size", 2}}).tensor), testing::ElementsAre(2, 3, 0, 0));
  EXPECT_EQ(values_of(after(map, "letterbox", {{"size", 2}, {"fill", 114}}).tensor).back(), 114);
}

TEST_P(VolumeSteps, ABatchIsTurnedSampleBySampleInOneLaunch) {
  const Tensor voxels = tensor_of(DType::i16, {1, 2, 3}, {1, 2, 3, 4, 5, 6}, "DHW");
  Batches scans(1);
  for (const Affine& affine : {scaling({1, 1, 1}), scaling({1, -1, -2}), oblique})
    scans[0].push_back(read(NiftiFile(voxels, affine), voxels, affine)[0]);
  const Batches turned = run_ragged("reorient", scans);
  EXPECT_TRUE(is_close(turned[0][0].tensor, voxels));
  EXPECT_TRUE(is_close(turned[0][1].tensor, tensor_of(DType::i16, {1, 2, 3}, {6, 5, 4, 3, 2, 1})));
  EXPECT_TRUE(is_close(turned[0][2].tensor, tensor_of(DType::i16, {2, 3, 1}, {1, 2, 3, 4, 5, 6})));
  EXPECT_EQ(placement_of(turned[0][2]).affine,
            (Affine{{{3, 0, 0, 10}, {0, 1, -1.5, -20}, {0, 0.75, 2, 30}}}));
  const Batches labels = run_ragged("labels", turned);
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(is_close(labels[0][i].tensor, turned[0][i].tensor));

  EXPECT_THAT([&] { after(scans[0][0], "reorient", {{"to", "RLS"}}); }, is_refused("one each"));
  EXPECT_THAT([&] { after({voxels}, "reorient"); }, is_refused("read_volumes"));
  const Sample plain = read(NiftiFile(voxels).set<short>(NiftiFile::sform_code, {0}), voxels)[0];
  EXPECT_THAT([&] { after(plain, "reorient"); }, is_refused("no orientation"));
}

// Long axes are transposed in tiles. The map is gathered label by label, which makes it a reference.
TEST_P(VolumeSteps, ALargerVolumeTakesAll48Orientations) {
  std::string code = "ARS";
  do {
    const auto dtype = pick<DType>(random, {DType::u8, DType::i16, DType::f32, DType::i64});
    const Sample scan = scan_with(random_tensor(random, dtype, {2, 17, 19, 70}, "CDHW"));
    for (int reversed = 0; reversed < 8; ++reversed) {
      std::string to = code;
      for (int i = 0; i < 3; ++i) {
        if ((reversed >> i & 1) != 0) to[i] = "LPI"[std::string_view("RAS").find(to[i])];
      }
      const Sample turned = after(scan, "reorient", {{"to", to}});
      const Tensor labels = after(turned, "labels").tensor;
      EXPECT_EQ(std::memcmp(turned.tensor.data, labels.data, labels.bytes()), 0) << to;
    }
  } while (std::ranges::next_permutation(code).found);
}

TEST_P(VolumeSteps, AModelsOutputKeepsItsPlaceThroughLaterSteps) {
  const Sample scan = scan_with(random_tensor(random, DType::u8, {7, 9, 11}, "DHW"));
  for (int round = 0; round < 10; ++round) {
    Sample plain = after_random_step(scan, "nearest", 0);
    Sample output = plain;
    output.geometry = seen_by_model(plain);
    for (int step = 0; step < 3; ++step) {
      const Random before = random;
      plain = after_random_step(plain, "nearest", 0);
      random = before;
      output = after_random_step(output, "nearest", 0);
    }
    const auto written = [&](const char* name, const Sample& sample) {
      return placement_of(read_scan(write_volume(folder / (name + std::to_string(round)), sample))[0]).affine;
    };
    EXPECT_EQ(written("output", output), written("plain", plain)) << round;
  }
}

// As a model might.
struct DropsASlice : Op {
  void infer(Inputs inputs, Outputs outputs) const override {
    Dims shape = inputs[0].tensor.shape;
    --shape[0];
    outputs[0].tensor = Tensor::describe(DType::f32, shape, Layout("DHW"));
  }
  void run(Context& /*context*/, std::span<const Batch> /*inputs*/,
           std::span<const Batch> /*outputs*/) const override {}
};

TEST_P(VolumeSteps, AStepThatIsNotRecordedGivesNoAffine) {
  const Sample scan = scan_with(random_tensor(random, DType::u8, {4, 4, 4}, "DHW"));
  const Batches cropped{
      {after(scan, "crop", {{"start", Value::list({1, 0, 0})}, {"size", Value::list({3, 4, 4})}})}};
  const Sample result = infer_outputs(DropsASlice(), cropped, 1)[0][0];
  EXPECT_THAT([&] { write_volume(folder / "out", result); }, is_refused("would not overlay"));
  EXPECT_THAT([&] { VolumeTrack::require(result); }, is_refused("without recording"));
  EXPECT_FALSE(spacing_of(result.geometry));
}

}  // namespace
}  // namespace foveal::test
