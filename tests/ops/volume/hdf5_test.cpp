// Datasets that HDF5 itself has stored, in each of the ways that Foveal reads without its help, and some
// others.
#include <numeric>

#include "ops/volume/hdf5_support.hpp"
#include "tests/ops/volume/volume_files.hpp"

namespace foveal::test {
namespace {

using hdf5::checked;
using hdf5::Id;

struct Storage {
  std::vector<hsize_t> chunk{};
  bool shuffles = false;
  bool is_big_endian = false;
  hsize_t user_block = 0;
  bool has_only_first = false;  // value; the others were never written
  bool never_fills = false;
};

// `values` is u8, i16, i32 or i64.
void store(const std::filesystem::path& name, const Tensor& values, const Storage& storage) {
  const hdf5::Session session;
  const Id file_creation(H5Pcreate(H5P_FILE_CREATE));
  checked(H5Pset_userblock(file_creation, storage.user_block));
  const Id file(H5Fcreate(name.c_str(), H5F_ACC_EXCL, file_creation, H5P_DEFAULT));
  const Id creation(H5Pcreate(H5P_DATASET_CREATE));
  if (!storage.chunk.empty()) {
    checked(H5Pset_chunk(creation, values.rank(), storage.chunk.data()));
    if (storage.shuffles) checked(H5Pset_shuffle(creation));
    checked(H5Pset_deflate(creation, 1));
  }
  if (storage.never_fills) checked(H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER));
  const std::array types{H5T_NATIVE_UINT8, H5T_NATIVE_INT16, H5T_NATIVE_INT32, H5T_NATIVE_INT64};
  const hid_t native = types.at(std::countr_zero<unsigned>(size_of(values.dtype)));
  const Id type(H5Tcopy(native));
  if (storage.is_big_endian) checked(H5Tset_order(type, H5T_ORDER_BE));
  const std::vector<hsize_t> shape(values.shape.begin(), values.shape.end());
  const Id space(H5Screate_simple(values.rank(), shape.data(), nullptr));
  const Id dataset(H5Dcreate2(file, "data", type, space, H5P_DEFAULT, creation, H5P_DEFAULT));
  if (storage.has_only_first)
    checked(H5Sselect_elements(space, H5S_SELECT_SET, 1, std::vector<hsize_t>(4).data()));
  checked(H5Dwrite(dataset, native, space, space, H5P_DEFAULT, values.data));
}

TEST(Hdf5Files, GiveTheSameValuesHoweverTheyAreStored) {
  const TemporaryFolder folder;
  Random random(1);
  for (int round = 0; round < 80; ++round) {
    Dims shape;
    for (Index rank = draw(random, 2, 4); rank > 0; --rank) shape.push_back(draw(random, 1, 7));
    const Tensor values =
        random_tensor(random, pick<DType>(random, {DType::u8, DType::i16, DType::i32, DType::i64}), shape);
    Storage storage{{}, round % 2 == 0, round % 7 == 0, round % 3 == 0 ? 512U : 0U, round % 10 == 1};
    for (int axis = 0; round % 5 != 0 && axis < shape.size(); ++axis)
      storage.chunk.push_back(draw(random, 1, shape[axis]));
    const std::filesystem::path file = folder / fmt::format("{}.h5", round);
    store(file, values, storage);
    std::vector<double> expected = values_of(values);
    if (storage.has_only_first) std::fill(expected.begin() + 1, expected.end(), 0);
    ASSERT_EQ(values_of(read_scan(file)[0].tensor), expected) << round;
  }
}

TEST(Hdf5Files, HaveZerosForChunksThatWereNeverWritten) {
  const TemporaryFolder folder;
  const Tensor sevens = tensor_of(DType::u8, {2, 2}, {7, 7, 7, 7});
  store(folder / "full.h5", sevens, {});
  for (const bool never_fills : {false, true}) {
    const std::filesystem::path file = folder / fmt::format("{}.h5", never_fills);
    store(file, sevens, {.chunk = {1, 1}, .has_only_first = true, .never_fills = never_fills});
    read_scan(folder / "full.h5");  // leaves its values in the pool
    EXPECT_THAT(values_of(read_scan(file)[0].tensor), testing::ElementsAre(7, 0, 0, 0));
  }
}

TEST(Hdf5Files, HaveTheirAttributesUsedOrAreRefused) {
  const TemporaryFolder folder;
  Random random(3);
  int files = 0;
  const auto read = [&](const char* layout, const char* name, const std::vector<double>& numbers,
                        const Arguments& arguments = {}) {
    const std::filesystem::path path = folder / fmt::format("{}.h5", ++files);
    store(path, random_tensor(random, DType::u8, {2, 4, 5, 6}), {});
    {
      const hdf5::Session session;
      const Id file(H5Fopen(path.c_str(), H5F_ACC_RDWR, H5P_DEFAULT));
      const Id dataset(H5Dopen2(file, "data", H5P_DEFAULT));
      hdf5::write_text(dataset, "layout", layout);
      hdf5::write_numbers(dataset, name, {numbers.size()}, numbers.data());
    }
    return read_scan(path, arguments)[0];
  };
  EXPECT_EQ(read("dhwc", "other", {1}).tensor.shape, (Dims{6, 2, 4, 5}));
  EXPECT_THAT([&] { read("zyxc", "other", {1}); }, is_refused("attribute layout, 'zyxc'"));
  EXPECT_EQ(read("zyxc", "other", {1}, {{"layout", "DHWC"}}).tensor.shape, (Dims{6, 2, 4, 5}));
  EXPECT_EQ(spacing_of(read("CDHW", "spacing", {2}).geometry), (Spacing{2, 2, 2}));
  EXPECT_EQ(spacing_of(read("WHCD", "spacing", {2, 3, 1, 4}).geometry), (Spacing{4, 3, 2}));
  EXPECT_EQ(spacing_of(read("WHCD", "element_size_um", {2, 3}).geometry), (Spacing{0, 2, 3}));
  const Arguments replacing{{"spacing", 7}, {"replace_spacing", true}};
  for (const char* name : {"spacing", "element_size_um", "affine"}) {
    EXPECT_THAT([&] { read("CDHW", name, {1, 2, 3, 4, 5}); }, is_refused(name));
    EXPECT_EQ(spacing_of(read("CDHW", name, {1, 2, 3, 4, 5}, replacing).geometry), (Spacing{7, 7, 7}));
  }
}

TEST(Hdf5Files, AreRefusedWithADamagedChunk) {
  const TemporaryFolder folder;
  Random random(2);
  store(folder / "sound.h5", random_tensor(random, DType::u8, {40, 50}), {{20, 50}});
  std::string bytes = content_of(folder / "sound.h5");
  ++bytes[bytes.size() - 100];
  EXPECT_THAT([&] { read_scan(folder.write("damaged.h5", bytes)); }, is_unreadable("checksum"));
}

TEST(LoneFiles, AreReadInPartsOnAllThreads) {
  FOVEAL_NEEDS_COMPONENT("nifti");
  FOVEAL_NEEDS_COMPONENT("tiff");
  const TemporaryFolder folder;
  Context& team = Context::of(Backend::openmp);
  Tensor values = Tensor::allocate(team, Memory::host, DType::i32, {7, 501, 499}, Layout("DHW"));
  std::iota(values.as<std::int32_t>(), values.as<std::int32_t>() + values.size(), 0);
  const auto expect_values = [&](const char* op, const std::filesystem::path& file,
                                 const Arguments& arguments = {}) {
    const auto reader = make_reader(op, file, arguments);
    const Tensor found = reader->read(reader->list()[0], team)[0].tensor;
    ASSERT_EQ(found.bytes(), values.bytes()) << file;
    EXPECT_EQ(std::memcmp(found.data, values.data, values.bytes()), 0) << file;
  };
  const auto source = std::make_shared<const Source>(Source{"a", "a"});
  for (const char* format : {"nii", "tiff", "hdf5"})
    expect_values("read_volumes", write_volume(folder.path(), {values, source}, {{"format", format}}));
  store(folder / "chunks.h5", values, {{2, 100, 200}, true});
  expect_values("read_volumes", folder / "chunks.h5");
  Tensor image = Tensor::describe(DType::i32, {Index{7} * 501, 499}, Layout("HW"));
  image.data = values.data;
  const Batches inputs{{{image, source}}};
  make_writer("write_images", folder / "image", {{"format", "tiff"}})->write({inputs, 0});
  expect_values("read_images", folder / "image/a.tif", {{"color", "unchanged"}});
}

}  // namespace
}  // namespace foveal::test
