#include "ops/io/list_sources.hpp"

#include "tests/support/backends.hpp"
#include "tests/support/files.hpp"

namespace foveal::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::ElementsAre;

// Runs inside the scratch folder, so that paths are relative, as users type them.
class ListSources : public testing::Test {
 protected:
  void SetUp() override {
    fs::current_path(folder.path());
    make({"in/b.jpg", "in/A.JPG", "in/notes.md", "in/._b.jpg", "in/.cache/c.jpg", "in/x/c.png",
          "in/x/y/d é.jpg"});
  }
  void TearDown() override { fs::current_path(before_); }

  void make(std::initializer_list<const char*> files) const {
    for (const char* file : files) folder.write(file, file);
  }

  static Sources list(const fs::path& path) {
    constexpr std::array<std::string_view, 2> extensions{".jpg", ".png"};
    return list_sources(path, extensions);
  }

  static std::vector<std::string> names(const fs::path& path) {
    std::vector<std::string> result;
    for (const Source& source : list(path)) result.push_back(source.name);
    return result;
  }

  TemporaryFolder folder;

 private:
  fs::path before_ = fs::current_path();
};

TEST_F(ListSources, SearchesAFolderInDepthWithoutHiddenFiles) {
  for (const fs::path& path :
       {fs::path("in"), fs::path("in/"), fs::path("in/x/.."), fs::path("in/**"), folder / "in"}) {
    EXPECT_THAT(names(path), ElementsAre("A.JPG", "b.jpg", "x/c.png", "x/y/d é.jpg"));
    for (const Source& source : list(path)) EXPECT_EQ(content_of(source.file), "in/" + source.name);
  }
  EXPECT_THAT(names("in/.cache"), ElementsAre("c.jpg"));
}

TEST_F(ListSources, TakesANamedFileOfAnyKind) { EXPECT_THAT(names("in/notes.md"), ElementsAre("notes.md")); }

TEST_F(ListSources, CountsThePicturesThatItPassesOver) {
  EXPECT_EQ(list("in").notice, "");
  make({"in/x/e.BMP", "in/f.webp", "in/.g.gif"});
  EXPECT_THAT(list("in").notice,
              testing::HasSubstr("2 files in formats that it cannot read, such as in/f.webp"));
  EXPECT_EQ(list("in/*.jpg").notice, "");
}

TEST_F(ListSources, FollowsLinksButNoLoops) {
  make({"store/e.jpg", "beside/f.jpg"});
  fs::create_directory_symlink("../store", "in/more");
  fs::create_directory_symlink("../in", "store/back");
  fs::create_directory_symlink("..", "in/up");
  fs::create_directory_symlink("x", "in/latest");
  fs::create_symlink("b.jpg", "in/link.jpg");
  fs::create_symlink("nowhere", "in/dangling.jpg");
  EXPECT_THAT(names("in"), ElementsAre("A.JPG", "b.jpg", "dangling.jpg", "link.jpg", "more/e.jpg", "x/c.png",
                                       "x/y/d é.jpg"));
}

TEST_F(ListSources, NamesAGlobsFilesFromItsFixedPart) {
  EXPECT_THAT(names("in/*.jpg"), ElementsAre("b.jpg"));
  EXPECT_THAT(names("in/*"), ElementsAre("A.JPG", "b.jpg"));
  EXPECT_THAT(names("in/*.md"), ElementsAre("notes.md"));
  EXPECT_THAT(names("in/?/c.png"), ElementsAre("x/c.png"));
  EXPECT_THAT(names("i[mn]/x/*"), ElementsAre("in/x/c.png"));
  EXPECT_THAT(names("in/**/*.jpg"), ElementsAre("b.jpg", "x/y/d é.jpg"));
  EXPECT_THAT(names("**/**/y/**/*.jpg"), ElementsAre("in/x/y/d é.jpg"));
  EXPECT_THAT(names("in/**/*/**/*.jpg"), ElementsAre("x/y/d é.jpg"));
  EXPECT_THAT([] { names("in/*/../../in/b.jpg"); }, is_refused("match"));
}

TEST_F(ListSources, PrefersAPathThatExistsToAGlob) {
  make({"a[1].jpg", "a1.jpg", "trip [2]/b.jpg", "trip 2/c.jpg"});
  EXPECT_THAT(names("a[1].jpg"), ElementsAre("a[1].jpg"));
  EXPECT_THAT(names("trip [2]/*.jpg"), ElementsAre("b.jpg"));
}

TEST_F(ListSources, ReadsAListHoweverItWasSaved) {
  for (const std::string& text :
       {"in/x/c.png\nin/b.jpg\n"s, "\xEF\xBB\xBFin/x/c.png\r\n\r\n  in/b.jpg \t\r\n\r\n"s,
        "in/b.jpg\rin/x/c.png"s,
        "\"in/x/c.png\"\n./in/b.jpg\nin/x/../b.jpg\n" + (folder / "in/b.jpg").string()}) {
    const fs::path file = folder.write("lists/all.TXT", text);
    EXPECT_THAT(names(file), ElementsAre("b.jpg", "x/c.png"));
    for (const Source& source : list(file)) EXPECT_EQ(content_of(source.file), "in/" + source.name);
  }
}

TEST_F(ListSources, NamesListedFilesFromTheirCommonParentEvenIfMissing) {
  EXPECT_THAT(names(folder.write("l.txt", "cam1/a.jpg\ncam10/a.jpg")),
              ElementsAre("cam1/a.jpg", "cam10/a.jpg"));
  EXPECT_THAT(names(folder.write("l.txt", "in/x/c.png")), ElementsAre("c.png"));
  fs::current_path("in/x");
  EXPECT_THAT(names(folder.write("l.txt", "../b.jpg\nc.png")), ElementsAre("b.jpg", "x/c.png"));
}

TEST_F(ListSources, SaysWhyThereAreNoInputs) {
  make({"other/a.gif"});
  EXPECT_THAT([] { names(""); }, is_refused("empty"));
  EXPECT_THAT([] { names("absent"); }, is_refused("absent does not exist"));
  EXPECT_THAT([] { names("~/photos"); }, is_refused("HOME"));
  EXPECT_THAT([] { names("other"); }, is_refused("no .jpg, .png files"));
  EXPECT_THAT([] { names("absent/*.jpg"); }, is_refused("no files match"));
  EXPECT_THAT([&] { names(folder.write("l.txt", "\r\n")); }, is_refused("names no files"));
  EXPECT_THAT([&] { names(folder.write("l.txt", "\xFF\xFEi\0n\0"s)); }, is_refused("UTF-16"));
}

}  // namespace
}  // namespace foveal::test
