// read_volumes and write_volumes: the formats, damaged files, and the pairing of label maps.
#include "ops/io/gzip.hpp"
#include "tests/ops/volume/volume_files.hpp"

namespace foveal::test {
namespace {

namespace fs = std::filesystem;
using Known = Placement::Known;

class VolumeFiles : public testing::Test {
 protected:
  void SetUp() override {
    testing::internal::CaptureStderr();
    FOVEAL_NEEDS_COMPONENT("nifti");
  }
  void TearDown() override { EXPECT_EQ(testing::internal::GetCapturedStderr(), ""); }

  // Each gets a new name, since rewriting a file in place makes ext4 wait for the disk.
  fs::path file_of(const std::string& bytes, const std::string& extension = ".nii") {
    return folder.write("in/" + std::to_string(++files) + extension, bytes);
  }
  Sample read(const std::string& bytes, const Arguments& arguments = {}) {
    return read_scan(file_of(bytes), arguments)[0];
  }
  auto reading(const std::string& bytes, const Arguments& arguments = {}) {
    return [=, this] { read(bytes, arguments); };
  }
  std::string gzipped(std::string_view bytes) {
    const fs::path file = folder / std::to_string(++files);
    write_gzip_atomically(file, {bytes});
    return content_of(file);
  }

  // As if a file had stated that.
  Sample placed(const Placement& placement) {
    Sample sample{random_tensor(random, DType::u8, {2, 3, 4}, "DHW"),
                  std::make_shared<Source>(Source{{}, "a.tif"})};
    sample.geometry.track = std::make_shared<VolumeTrack>(
        std::make_shared<VolumeTrack::Origin>(VolumeTrack::Origin{placement, {2, 3, 4}}));
    return sample;
  }
  fs::path written(const Sample& sample, const char* format) {
    return write_volume(folder / std::to_string(++files), sample, {{"format", format}});
  }

  TemporaryFolder folder;
  int files = 0;
  Random random{1};
  Tensor small = tensor_of(DType::i16, {1, 2, 3}, {1, -2, 3, 400, 5, 6}, "DHW");
};

TEST_F(VolumeFiles, ReadEveryDtypeInEitherByteOrder) {
  for (const DType dtype : all_dtypes()) {
    if (dtype == DType::f16 || dtype == DType::bf16) continue;
    const Tensor voxels = random_tensor(random, dtype, {2, 3, 4, 5}, "CDHW");
    for (const bool big_endian : {false, true}) {
      const Sample sample = read(NiftiFile(voxels, oblique, big_endian).bytes);
      EXPECT_TRUE(is_close(sample.tensor, voxels));
      EXPECT_EQ(sample.tensor.layout.letters(), "CDHW");
      EXPECT_EQ(placement_of(sample).affine, oblique);
      EXPECT_EQ(spacing_of(sample.geometry), (Spacing{3, 2.5, 1.25}));
    }
  }
}

TEST_F(VolumeFiles, ApplySlopeAndInterceptWhereTheyAreSet) {
  const auto with = [&](float slope, float intercept) {
    return read(NiftiFile(small).set<float>(NiftiFile::slope, {slope, intercept}).bytes).tensor;
  };
  EXPECT_TRUE(is_close(with(0.5, -10), tensor_of(DType::f32, small.shape, {-9.5, -11, -8.5, 190, -7.5, -7})));
  EXPECT_TRUE(is_close(with(1, 0), small));
  EXPECT_TRUE(is_close(with(0, 7), small));
  EXPECT_TRUE(is_close(with(std::nanf(""), std::nanf("")), small));
}

TEST_F(VolumeFiles, KeepNanAndWidenUnsignedAndSplitColours) {
  const Tensor gaps = tensor_of(DType::f32, {1, 1, 2}, {std::nan(""), 1}, "DHW");
  EXPECT_TRUE(is_close(read(NiftiFile(gaps).bytes).tensor, gaps));
  const auto as = [](const Tensor& voxels, short code) {
    return NiftiFile(voxels).set(NiftiFile::datatype, {code});
  };
  EXPECT_TRUE(is_close(read(as(tensor_of(DType::i32, {1, 1, 1}, {-1}), 768).bytes).tensor,
                       tensor_of(DType::i64, {1, 1, 1}, {4294967295})));
  EXPECT_THAT(reading(as(tensor_of(DType::i64, {1, 1, 1}, {-1}), 1280).bytes), is_unreadable("2^63"));
  NiftiFile colours = as(tensor_of(DType::u8, {1, 1, 6}, {1, 2, 3, 4, 5, 6}), 128);
  EXPECT_TRUE(is_close(read(colours.set<short>(NiftiFile::dim + 2, {2}).bytes).tensor,
                       tensor_of(DType::u8, {3, 1, 1, 2}, {1, 4, 2, 5, 3, 6})));
}

TEST_F(VolumeFiles, TakeTheSformThenTheQformThenTheSpacing) {
  NiftiFile file(small);
  file.set<short>(NiftiFile::qform_code, {1, 4}).set<float>(NiftiFile::quaternion, {0, 0, 1, 7, 8, 9});
  const Affine turned{{{-1.25, 0, 0, 7}, {0, -2.5, 0, 8}, {0, 0, 3, 9}}};
  const Placement both = placement_of(read_scan(write_volume(folder / "out", read(file.bytes)))[0]);
  EXPECT_EQ(both.affine, oblique);
  EXPECT_EQ(both.qform, turned);
  EXPECT_EQ(std::pair(both.qform_code, both.sform_code), std::pair(1, 4));

  EXPECT_EQ(placement_of(read(file.set<float>(NiftiFile::srow, {0, 0, 0}).bytes)).affine, turned);

  const Sample plain = read(file.set<short>(NiftiFile::qform_code, {0, 0}).bytes);
  const Placement again = placement_of(read_scan(write_volume(folder / "out", plain))[0]);
  EXPECT_EQ(again.known, Known::spacing);
  EXPECT_EQ(again.affine, (Affine{{{-1.25, 0, 0, 1.25}, {0, 2.5, 0, -1.25}, {0, 0, 3, 0}}}));

  file.set<float>(NiftiFile::pixdim, {0, 0, 0, 0});
  EXPECT_FALSE(spacing_of(read(file.bytes).geometry));
  EXPECT_EQ(spacing_of(read(file.bytes, {{"spacing", Value::list({4, 5, 6})}}).geometry), (Spacing{4, 5, 6}));
}

TEST_F(VolumeFiles, ReadGzipInAnyNumberOfMembersAndVerifyIt) {
  const Tensor voxels = random_tensor(random, DType::f32, {40, 50, 60}, "DHW");
  const std::string bytes = NiftiFile(voxels).bytes;
  EXPECT_TRUE(is_close(read(gzipped(bytes.substr(0, 100)) + gzipped(bytes.substr(100))).tensor, voxels));
  std::string packed = gzipped(bytes);
  EXPECT_THAT(reading(packed.substr(0, packed.size() / 2)), is_unreadable("cut short"));
  EXPECT_THAT(reading(packed.substr(0, packed.size() - 1)), is_unreadable("cut short"));
  packed[packed.size() - 6] ^= 1;
  EXPECT_THAT(reading(packed), is_unreadable("damaged"));
}

TEST_F(VolumeFiles, RefuseWhatAHeaderOnlyClaims) {
  const auto claiming = [&](std::initializer_list<short> dim) {
    return NiftiFile(small).set(NiftiFile::dim, dim).bytes;
  };
  EXPECT_THAT(reading(claiming({3, 1000, 1000, 1000})), is_unreadable("cannot hold"));
  EXPECT_THAT(reading(gzipped(claiming({3, 1000, 1000, 1000}))), is_unreadable("cannot hold"));
  EXPECT_THAT(reading(claiming({4, 32767, 32767, 32767, 32767})), is_unreadable("max_voxels"));
  EXPECT_THAT(reading(claiming({3}), {{"max_voxels", 5}}), is_unreadable("max_voxels"));
  EXPECT_EQ(read(claiming({3}), {{"max_voxels", 6}}).tensor.size(), 6);
  EXPECT_THAT(reading(claiming({3, 3, -2})), is_unreadable("damaged"));
  EXPECT_THAT(reading(claiming({3, 0})), is_unreadable("no voxels"));
  EXPECT_THAT(reading(claiming({9})), is_unreadable("damaged"));
  EXPECT_THAT(reading(claiming({5, 1, 1, 1, 2, 3})), is_unreadable("more than one axis"));
  EXPECT_THAT(reading(NiftiFile(small).set<short>(NiftiFile::datatype, {32}).bytes),
              is_unreadable("COMPLEX64"));
  EXPECT_THAT(reading(NiftiFile(small).set(NiftiFile::magic, {'n', 'i'}).bytes), is_unreadable(".hdr"));
  EXPECT_THAT(reading("not a volume"), is_unreadable("is not NIfTI"));
}

TEST_F(VolumeFiles, ReadOrRefuseAnyDamagedHeader) {
  int refused = 0;
  for (int round = 0; round < 300; ++round) {
    std::string bytes = NiftiFile(small).bytes;
    for (int i = 0; i < 12; ++i) bytes[draw(random, 0, 351)] = pick<char>(random, {0, 1, 127, -1});
    try {
      EXPECT_TRUE(is_sound(placement_of(read(bytes)).affine)) << round;
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 20);
  EXPECT_LT(refused, 280);
}

TEST_F(VolumeFiles, WriteEveryDtypeInEveryFormat) {
  FOVEAL_NEEDS_COMPONENT("hdf5");
  FOVEAL_NEEDS_COMPONENT("tiff");
  for (const std::string format : {"nii", "nii.gz", "h5", "tif"}) {
    for (const DType dtype : all_dtypes()) {
      if (format == "tif" && dtype == DType::bf16) continue;
      const Tensor voxels = random_tensor(random, dtype, {2, 3, 4, 5}, "CDHW");
      Sample sample = read(NiftiFile(random_tensor(random, DType::u8, {3, 4, 5})).bytes);
      sample.tensor = voxels;
      const fs::path file = write_volume(folder / "out", sample, {{"format", format}});
      const Sample back = read_scan(file)[0];
      EXPECT_EQ(values_of(back.tensor), values_of(voxels)) << file;
      EXPECT_EQ(back.tensor.shape, voxels.shape) << file;
      EXPECT_TRUE(back.tensor.dtype == dtype || (is_float(dtype) && size_of(dtype) == 2)) << file;
      EXPECT_THAT(*spacing_of(back.geometry),
                  testing::Pointwise(testing::DoubleNear(1e-6), {3.0, 2.5, 1.25}));
      EXPECT_EQ(placement_of(back).affine == oblique, format != "tif") << file;
      EXPECT_EQ(content_of(write_volume(folder / "again", sample, {{"format", format}})), content_of(file));
    }
  }
}

// tifffile and ImageJ read all of a hyperstack from its first page's place on.
TEST_F(VolumeFiles, WriteAStacksSlicesEndToEnd) {
  FOVEAL_NEEDS_COMPONENT("tiff");
  const Sample sample{random_tensor(random, DType::u8, {3, 501, 601}, "DHW"),
                      std::make_shared<Source>(Source{{}, "a.tif"})};
  const std::string bytes = content_of(write_volume(folder.path(), sample));
  EXPECT_TRUE(bytes.ends_with(std::string_view(sample.tensor.as<char>(), sample.tensor.bytes())));
}

TEST_F(VolumeFiles, WriteNifti2WhereASideIsLong) {
  const Sample sample{random_tensor(random, DType::i16, {1, 2, 40000}, "DHW"),
                      std::make_shared<Source>(Source{{}, "a.npy"})};
  const fs::path file = write_volume(folder.path(), sample, {{"format", "nii"}});
  EXPECT_EQ(content_of(file).substr(4, 3), "n+2");
  EXPECT_TRUE(is_close(read_scan(file)[0].tensor, sample.tensor));
}

TEST_F(VolumeFiles, NameResultsAfterADoubleExtension) {
  const auto name = [&](const char* op, const char* input, const Arguments& arguments = {}) {
    return make_writer(op, "out", arguments)->destination({{}, input})->string();
  };
  EXPECT_EQ(name("write_volumes", "a/b.1.NII.GZ"), "out/a/b.1.NII.GZ");
  EXPECT_EQ(name("write_volumes", "b.1.nii.gz", {{"format", "hdf5"}}), "out/b.1.h5");
  EXPECT_EQ(name("write_volumes", "b.1.npy"), "out/b.1.nii.gz");
  EXPECT_EQ(name("write_npy", "b.1.nii.gz"), "out/b.1.npy");
}

TEST_F(VolumeFiles, FindAnHdf5DatasetAndItsAxes) {
  FOVEAL_NEEDS_COMPONENT("hdf5");
  const Sample sample{tensor_of(DType::u8, {1, 1, 2, 3}, {1, 2, 3, 4, 5, 6}, "DHWC"),
                      std::make_shared<Source>(Source{{}, "a.h5"})};
  const fs::path file = write_volume(folder.path(), sample, {{"dataset", "scan/raw"}});
  EXPECT_TRUE(is_close(read_scan(file)[0].tensor, tensor_of(DType::u8, {3, 1, 1, 2}, {1, 4, 2, 5, 3, 6})));
  const auto samples = read_scan(file, {{"dataset", "/scan/raw"}, {"layout", "CDHW"}});
  EXPECT_TRUE(is_close(samples[0].tensor, sample.tensor));
  EXPECT_EQ(read_scan(file, {{"label_dataset", "scan/raw"}})[1].tensor.size(), 6);
  EXPECT_THAT([&] { read_scan(file, {{"dataset", "raw"}}); }, is_refused("its datasets are [scan/raw]"));
  EXPECT_THAT([&] { read_scan(file, {{"layout", "DHW"}}); }, is_refused("1x1x2x3"));
  EXPECT_THAT([&] { read_scan(file, {{"max_voxels", 5}}); }, is_unreadable("max_voxels"));
  const std::string bytes = content_of(file);
  EXPECT_THAT(reading(bytes.substr(0, bytes.size() - 1)), is_unreadable("truncated"));

  // As an archive's member, and on all threads at once.
  const Source member{folder.write("shard", "before" + bytes + "after"), "a.h5", {{6, std::ssize(bytes)}}};
  const auto reader = make_reader("read_volumes", file);
  Context& context = choose_context({});
  context.run_tasks({"test", "reads"}, 40, [&](Index i) {
    EXPECT_EQ(values_of(reader->read(i % 2 == 0 ? member : Source{file, "a.h5"}, context)[0].tensor)[1], 4);
  });
}

TEST_F(VolumeFiles, TakeASpacingOnlyWhereTheFileDoesNotContradictIt) {
  FOVEAL_NEEDS_COMPONENT("tiff");
  const Sample slices = placed(Placement::of({0, 0.5, 0.25}, "um"));
  const fs::path file = written(slices, "tif");
  const auto spacing = [&](const Arguments& arguments) {
    return spacing_of(read_scan(file, arguments)[0].geometry);
  };
  EXPECT_EQ(spacing({}), (Spacing{0, 0.5, 0.25}));
  EXPECT_EQ(spacing({{"spacing", Value::list({3, 0.5, 0.25})}}), (Spacing{3, 0.5, 0.25}));
  EXPECT_THAT([&] { spacing({{"spacing", 3}}); }, is_refused("[0.5, 0.25] um along H and W"));
  EXPECT_THAT([&] { written(slices, "nii"); }, is_refused("spacing along D"));

  const std::string bytes = NiftiFile(small).bytes;
  EXPECT_THAT(reading(bytes, {{"spacing", 5}}), is_refused("replace_spacing"));
  EXPECT_LT(largest_gap(placement_of(read(bytes, {{"spacing", 5}, {"replace_spacing", true}})).affine,
                        Affine{{{0, 0, -5, 10}, {4, -3, 0, -20}, {3, 4, 0, 30}}}),
            1e-12);
  EXPECT_THAT(reading(bytes, {{"layout", "WHD"}}), is_refused("only for HDF5"));
}

TEST_F(VolumeFiles, KeepOrConvertAnyUnit) {
  FOVEAL_NEEDS_COMPONENT("hdf5");
  FOVEAL_NEEDS_COMPONENT("tiff");
  for (const char* format : {"tif", "h5"}) {
    for (const char* unit : {"nm", "furlong"})
      EXPECT_EQ(placement_of(read_scan(written(placed(Placement::of({4, 2, 1}, unit)), format))[0]).unit,
                unit);
  }
  const fs::path file = written(placed(Placement::of({4000, 2000, 500}, "nm")), "nii");
  const Placement own = placement_of(read_scan(file)[0]);
  EXPECT_EQ(std::pair(own.unit, own.stated_spacing()), std::pair(std::string("um"), Spacing{4, 2, 0.5}));
  EXPECT_EQ(spacing_of(read_scan(file, {{"unit", "nm"}})[0].geometry), (Spacing{4000, 2000, 500}));
}

TEST_F(VolumeFiles, HaveAnHdf5SpacingInTheDatasetsOrder) {
  FOVEAL_NEEDS_COMPONENT("hdf5");
  const auto transposed = [&](const Placement& placement) {
    Sample sample = placed(placement);
    sample.tensor = random_tensor(random, DType::u8, {4, 3, 2}, "WHD");
    return written(sample, "h5");
  };
  const fs::path file = transposed(Placement::of({3, 2, 1}, ""));
  EXPECT_EQ(spacing_of(read_scan(file)[0].geometry), (Spacing{3, 2, 1}));
  EXPECT_EQ(spacing_of(read_scan(file, {{"layout", "DHW"}})[0].geometry), (Spacing{1, 2, 3}));
  EXPECT_EQ(spacing_of(read_scan(transposed(Placement::of({0, 2, 1}, "")))[0].geometry), (Spacing{0, 2, 1}));

  std::string bytes = content_of(transposed(Placement::of(oblique, Known::orientation, "")));
  bytes.replace(bytes.find("layout"), 6, "remark");
  EXPECT_THAT(reading(bytes), is_refused("NiBabel's array"));
  EXPECT_EQ(read(bytes, {{"layout", "WHD"}}).tensor.shape, (Dims{2, 3, 4}));
}

TEST_F(VolumeFiles, NeverPairAScanWithItself) {
  const std::string bytes = NiftiFile(small).bytes;
  const fs::path scan = folder.write("all/a_0000.nii", bytes);
  const Arguments beside{{"labels", (folder / "all/.").string()}};
  EXPECT_THAT([&] { read_scan(folder / "all", beside); }, is_refused("the scan itself"));
  EXPECT_THAT([&] { read_scan(scan, {{"labels", scan.string()}}); }, is_refused("the scan itself"));
  folder.write("all/a.nii", bytes);
  const auto reader = make_reader("read_volumes", folder / "all", beside);
  ASSERT_EQ(reader->list().size(), 1);
  EXPECT_EQ(reader->companion(reader->list()[0])->filename(), "a.nii");
}

TEST_F(VolumeFiles, TakeNoYearForAModality) {
  const std::string bytes = NiftiFile(small).bytes;
  folder.write("maps/a.nii", bytes);
  folder.write("scans/a_2021.nii", bytes);
  EXPECT_THAT([&] { read_scan(folder / "scans", {{"labels", (folder / "maps").string()}}); },
              is_refused("no label map called a_2021"));
}

TEST_F(VolumeFiles, RefuseAMapWithAnotherSpacing) {
  FOVEAL_NEEDS_COMPONENT("tiff");
  const fs::path scan = written(placed(Placement::of({2, 0.5, 0.5}, "um")), "tif");
  const auto with_map = [&](const Placement& placement) {
    return [scan, map = written(placed(placement), "tif")] { read_scan(scan, {{"labels", map.string()}}); };
  };
  EXPECT_THAT(with_map(Placement::of({9, 0.5, 0.5}, "um")), is_unreadable("[9, 0.5, 0.5] um, but the scan"));
  EXPECT_NO_THROW(with_map(Placement::of({2000, 500, 500}, "nm"))());
  EXPECT_NO_THROW(with_map(Placement::of({0, 0.5, 0.5}, "um"))());
  EXPECT_NO_THROW(with_map({})());
}

TEST_F(VolumeFiles, PairMapsByName) {
  const std::string bytes = NiftiFile(small).bytes;
  for (const char* name :
       {"scans/a.nii.gz", "scans/b_0001.nii", "scans/c.nii", "scans/d/img7.nii", "scans/e.nii", "maps/a.nii",
        "maps/b.nii.gz", "maps/d/label7.nii", "maps/e.tif", "maps/e.h5", "both/f_t1.nii", "both/f_seg.nii"}) {
    folder.write(name, bytes);
  }
  const Argument maps{"labels", (folder / "maps").string()};
  const auto reader = make_reader("read_volumes", folder / "scans", {maps});
  const Sources scans = reader->list();
  EXPECT_EQ(reader->companion(scans[0]), folder / "maps/a.nii");
  EXPECT_EQ(reader->companion(scans[1]), folder / "maps/b.nii.gz");
  Context& context = Context::of(Backend::serial);
  EXPECT_THAT([&] { reader->read(scans[2], context); }, is_unreadable("no label map called c"));
  EXPECT_THAT([&] { reader->read(scans[4], context); }, is_unreadable("several label maps"));
  const Argument renaming{"label_name", Value::list({"img", "label"})};
  EXPECT_EQ(make_reader("read_volumes", folder / "scans", {maps, renaming})->companion(scans[3]),
            folder / "maps/d/label7.nii");
  EXPECT_THAT([&] { read_scan(folder / "both", {maps}); }, is_refused("no scan has a label map"));
  const Arguments beside{{"labels", (folder / "both").string()},
                         {"label_name", Value::list({"_t1", "_seg"})}};
  EXPECT_EQ(make_reader("read_volumes", folder / "both", beside)->list().size(), 1);
}

TEST_F(VolumeFiles, RefuseAMapOnAnotherGrid) {
  const auto with_map = [&](const Tensor& map, double shift, bool check_affine = true) {
    Affine affine = oblique;
    affine[0][3] += shift;
    const Argument labels{"labels", file_of(NiftiFile(map, affine).bytes).string()};
    return reading(NiftiFile(small).bytes, {labels, {"check_affine", check_affine}});
  };
  EXPECT_THAT(with_map(random_tensor(random, DType::u8, {1, 3, 2}), 0), is_unreadable("1x3x2, but the scan"));
  EXPECT_THAT(with_map(small, 2.5), is_unreadable("2 voxels away"));
  EXPECT_NO_THROW(with_map(small, 0.01)());
  EXPECT_NO_THROW(with_map(small, 2.5, false)());
}

}  // namespace
}  // namespace foveal::test
