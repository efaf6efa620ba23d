#include "ops/io/npy.hpp"

#include "tests/support/backends.hpp"
#include "tests/support/files.hpp"

namespace foveal::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

std::string npy_bytes(const std::string& header, const std::string& data, char version = 1) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return "\x93NUMPY"s + version + '\0' + length + header + data;
}

std::string dictionary(const std::string& type, const std::string& shape, bool fortran = false) {
  return fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}\n", type,
                     fortran ? "True" : "False", shape);
}

class Npy : public testing::Test {
 protected:
  Tensor read(const std::string& bytes) const {
    std::filesystem::remove(folder / "read.npy");
    return read_npy_file(folder.write("read.npy", bytes), Context::of(Backend::serial));
  }
  void expect_refusal(const std::string& bytes, const std::string& words) const {
    EXPECT_THAT([&] { read(bytes); }, testing::ThrowsMessage<InputError>(testing::HasSubstr(words)));
  }

  TemporaryFolder folder;
};

TEST_F(Npy, RoundTripsEveryDtypeAndRank) {
  Random random(1);
  for (int trial = 0; trial < 180; ++trial) {
    Dims shape;
    for (int axis = 0; axis < trial % 9; ++axis) shape.push_back(draw(random, trial % 7 == 0 ? 0 : 1, 3));
    const Tensor tensor = random_tensor(random, all_dtypes()[trial % 10], shape);
    const std::filesystem::path file = folder / std::to_string(trial);
    write_npy_file(file, tensor);
    const std::string bytes = content_of(file);
    EXPECT_EQ((std::ssize(bytes) - tensor.bytes()) % 64, 0);
    ASSERT_TRUE(is_close(read(bytes), tensor)) << "trial " << trial;
  }
}

TEST_F(Npy, WritesTheHeaderThatNumpyDoes) {
  write_npy_file(folder / "a.npy", tensor_of(DType::bf16, {1}, {1}));
  std::string header = "{'descr': '<V2', 'fortran_order': False, 'shape': (1,), }";
  header.resize(117, ' ');
  EXPECT_EQ(content_of(folder / "a.npy"), npy_bytes(header + "\n", "\x80\x3f"));
}

TEST_F(Npy, WritesAStridedView) {
  Tensor view = tensor_of(DType::i32, {2, 3}, {1, 2, 3, 4, 5, 6});
  view.shape = {3, 2};
  view.strides = {1, 3};
  write_npy_file(folder / "a.npy", view);
  EXPECT_THAT(values_of(read(content_of(folder / "a.npy"))), ElementsAre(1, 4, 2, 5, 3, 6));
}

TEST_F(Npy, ReadsFortranOrderInEveryVersion) {
  for (const int version : {1, 2, 3}) {
    const Tensor tensor =
        read(npy_bytes(dictionary("'|u1'", "(2, 3)", true), "\1\4\2\5\3\6", static_cast<char>(version)));
    EXPECT_TRUE(tensor.is_dense());
    EXPECT_TRUE(is_close(tensor, tensor_of(DType::u8, {2, 3}, {1, 2, 3, 4, 5, 6})));
  }
}

TEST_F(Npy, ReadsBigEndianAndBooleans) {
  const auto values = [&](const std::string& type, const std::string& data) {
    return values_of(read(npy_bytes(dictionary(type, "(2,)"), data)));
  };
  EXPECT_THAT(values("'>u2'", "\1\2\3\4"), ElementsAre(0x102, 0x304));
  EXPECT_THAT(values("'>f4'", "\x3f\x80\0\0\xc0\0\0\0"s), ElementsAre(1, -2));
  EXPECT_THAT(values("'>i8'", "\0\0\0\0\0\0\1\2\0\0\0\1\0\0\0\0"s), ElementsAre(0x102, 0x100000000));
  EXPECT_THAT(values("'|b1'", "\1\0"s), ElementsAre(1, 0));
}

TEST_F(Npy, ReadsHeadersOfOtherWriters) {
  const Tensor tensor = read(npy_bytes(R"({"shape":(1L,2L),"fortran_order":False,"descr":"i1"})", "\1\xff"));
  EXPECT_TRUE(is_close(tensor, tensor_of(DType::i8, {1, 2}, {1, -1})));
}

TEST_F(Npy, NamesWhatItCannotRead) {
  expect_refusal("", "empty");
  expect_refusal("PK\3\4 and so on", ".npz");
  expect_refusal("1,2,3\n4,5,6\n", "not a .npy file");
  expect_refusal(npy_bytes(dictionary("'|u1'", "()"), "x", 4), "version 4");
  for (const std::string type : {"<u4", "<c8", "|O", "<U3"}) {
    expect_refusal(npy_bytes(dictionary("'" + type + "'", "()"), std::string(16, 'x')), type);
  }
  expect_refusal(npy_bytes(dictionary("[('a', '<f4')]", "()"), "xxxx"), "structured");
  expect_refusal(npy_bytes(dictionary("'|u1'", "(1,1,1,1,1,1,1,1,1)"), "x"), "more than 8 axes");
  expect_refusal(npy_bytes(dictionary("'|u1'", "(-1,)"), "x"), "damaged");
  expect_refusal(npy_bytes("{'descr': '|u1', 'shape': ()}", "x"), "damaged");
}

TEST_F(Npy, RefusesAHeaderThatClaimsMoreThanTheFileHolds) {
  expect_refusal(npy_bytes(dictionary("'<f8'", "(1000000, 1000000)"), "x"), "8000000000000 bytes");
  expect_refusal(npy_bytes(dictionary("'<f8'", "(4294967296, 4294967296)"), "x"), "too large");
}

TEST_F(Npy, RefusesEveryTruncation) {
  const std::string whole = npy_bytes(dictionary("'<i2'", "(2, 2)"), "12345678");
  for (std::size_t length = 0; length < whole.size(); ++length) expect_refusal(whole.substr(0, length), "");
}

}  // namespace
}  // namespace foveal::test
