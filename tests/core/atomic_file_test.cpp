#include "core/atomic_file.hpp"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "tests/support/files.hpp"

namespace foveal::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

// While it lives, writes fail partway, as they do on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &before_);
    static_cast<void>(std::signal(SIGXFSZ, handler_));
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

auto entry_count(const fs::path& folder) { return std::distance(fs::directory_iterator(folder), {}); }

TEST(AtomicFile, MakesFoldersAndTakesTheLongestName) {
  const TemporaryFolder folder;
  const fs::path file = folder / "a/b" / std::string(255, 'n');
  write_file_atomically(file, {"one", "", "two"});
  EXPECT_EQ(content_of(file), "onetwo");
  EXPECT_EQ(entry_count(file.parent_path()), 1);
}

TEST(AtomicFile, FollowsTheUmask) {
  const TemporaryFolder folder;
  const mode_t before = umask(027);
  write_file_atomically(folder / "a", {"text"});
  umask(before);
  EXPECT_EQ(fs::status(folder / "a").permissions(), static_cast<fs::perms>(0640));
}

TEST(AtomicFile, KeepsTheOldFileAndNothingElseWhenWritingFails) {
  const TemporaryFolder folder;
  const fs::path file = folder.write("a", "old");
  const auto write_too_much = [&] {
    const FileSizeLimit limit(100);
    write_file_atomically(file, {std::string(1000, 'x')});
  };
  EXPECT_THAT(write_too_much, testing::ThrowsMessage<std::runtime_error>(
                                  testing::AllOf(HasSubstr(file.string()), HasSubstr("too large"))));
  EXPECT_EQ(content_of(file), "old");
  EXPECT_EQ(entry_count(folder.path()), 1);
}

TEST(AtomicFile, ReplacesALinkAndNotItsTarget) {
  const TemporaryFolder folder;
  fs::create_symlink(folder.write("target", "old"), folder / "link");
  write_file_atomically(folder / "link", {"new"});
  EXPECT_EQ(content_of(folder / "target"), "old");
  EXPECT_EQ(content_of(folder / "link"), "new");
}

TEST(AtomicFile, WritesIntoAPipe) {
  const TemporaryFolder folder;
  const fs::path pipe = folder / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  const int reader = open(pipe.c_str(), O_RDONLY | O_NONBLOCK);
  ASSERT_GE(reader, 0);
  write_file_atomically(pipe, {"text"});
  std::string received(4, '\0');
  EXPECT_EQ(read(reader, received.data(), received.size()), 4);
  close(reader);
  EXPECT_EQ(received, "text");
}

}  // namespace
}  // namespace foveal::test
