// Files for tests: scratch folders, and the optional real data.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

namespace foveal::test {

/// An empty folder that is removed with all it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

  /// Makes the file, and any folders above it.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

std::string content_of(const std::filesystem::path& file);

/// The folder that FOVEAL_TEST_DATA names; empty if it is unset.
std::filesystem::path test_data();

#define FOVEAL_NEEDS_TEST_DATA() \
  if (::foveal::test::test_data().empty()) GTEST_SKIP() << "FOVEAL_TEST_DATA is not set"

}  // namespace foveal::test
