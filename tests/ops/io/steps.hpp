// Calls readers and writers by name, on files in a scratch folder.
#pragma once

#include "core/registry.hpp"
#include "core/sources.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/files.hpp"

namespace foveal::test {

inline Parameters with_path(std::string_view op, const std::filesystem::path& path, Arguments arguments) {
  arguments.push_back({"path", path.string()});
  return {Registry::find(op).schema, arguments};
}

inline auto make_reader(std::string_view op, const std::filesystem::path& path,
                        const Arguments& arguments = {}) {
  return Registry::find(op).make_reader(with_path(op, path, arguments));
}

inline auto make_writer(std::string_view op, const std::filesystem::path& path,
                        const Arguments& arguments = {}) {
  return Registry::find(op).make_writer(with_path(op, path, arguments));
}

/// The image and its size.
inline std::vector<Sample> read_outputs(const std::filesystem::path& file, const Arguments& arguments = {}) {
  const auto reader = make_reader("read_images", file, arguments);
  return reader->read(reader->list()[0], Context::of(Backend::serial));
}

inline Tensor read_image(const std::filesystem::path& file, const Arguments& arguments = {}) {
  return read_outputs(file, arguments).at(0).tensor;
}

inline auto is_unreadable(const std::string& words) {
  return testing::ThrowsMessage<InputError>(testing::HasSubstr(words));
}

/// Fails the test if a library prints anything.
class ImageFiles : public testing::Test {
 protected:
  void SetUp() override { testing::internal::CaptureStderr(); }
  void TearDown() override { EXPECT_EQ(testing::internal::GetCapturedStderr(), ""); }

  /// The file has no extension: its content alone tells its format.
  Tensor read(const std::string& bytes, const Arguments& arguments = {}) const {
    std::filesystem::remove(folder / "image");  // rewriting a file in place makes ext4 wait for the disk
    return read_image(folder.write("image", bytes), arguments);
  }

  TemporaryFolder folder;
};

}  // namespace foveal::test
