// The foveal command, end to end. Starting a GPU takes a second, so few of these commands get that far.
#include <nlohmann/json.hpp>
#include <sstream>

#include "ops/io/npy.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/command.hpp"

namespace foveal::test {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;

class Command : public testing::Test {
 protected:
  Command() {
    write_npy_file(folder / "in/a.npy", tensor_of(DType::f32, {2, 3}, {1, 2, 3, 4, 5, 6}));
    folder.write("p.yaml",
                 "vars: {input: in, output: out, axes: 0, policy: skip}\n"
                 "on_error: ${policy}\n"
                 "batch_size: 1\n"
                 "steps:\n"
                 "- {op: read_npy, path: '${input}', layout: HW}\n"
                 "- {op: flip, axes: '${axes}'}\n"
                 "- {op: write_npy, path: '${output}'}\n");
  }

  Outcome foveal(const Words& words) const { return run_foveal(folder, words); }

  Tensor load(const fs::path& name) const {
    return read_npy_file(folder / name, Context::of(Backend::serial));
  }
  Json json(const fs::path& name) const { return Json::parse(content_of(folder / name)); }

  TemporaryFolder folder;
};

TEST_F(Command, RunsAPipelineQuietly) {
  const Outcome outcome =
      foveal({"run", "p.yaml", "axes=[H, W]", "--shard", "0/2", "output=[no]: #1", "--limit=5"});
  EXPECT_EQ(outcome.exit, 0);
  EXPECT_EQ(outcome.err, "");
  EXPECT_THAT(outcome.out, HasSubstr("1 of 1 input done"));
  EXPECT_THAT(values_of(load("[no]: #1/a.npy")), ElementsAre(6, 5, 4, 3, 2, 1));
}

TEST_F(Command, NamesEachSkippedInputOnALineAndInTheReport) {
  folder.write("in/0\"\n\xff.npy", "damaged");
  for (int i = 1; i <= 20; ++i) folder.write(fmt::format("in/{}.npy", i), "damaged");
  const Outcome outcome = foveal({"run", "p.yaml", "--report", "logs/r.json"});
  EXPECT_EQ(outcome.exit, 3);
  EXPECT_THAT(outcome.err, HasSubstr("skipped 0\"\\x0a\xff.npy: "));
  EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 21);
  const Json report = json("logs/r.json");
  EXPECT_EQ(report["done"].get<int>(), 1);
  EXPECT_EQ(report["skipped"].size(), 21U);
  EXPECT_EQ(report["skipped"][0]["name"].get<std::string>(), "0\"\n\uFFFD.npy");
}

TEST_F(Command, CountsCutImagesAndKeepsStandardOutputForResults) {
  write_npy_file(folder / "head.npy", tensor_of(DType::f32, {2, 6}, {0, 0, 1, 1, 1, 0, 2, 2, 3, 3, 1, 0}));
  folder.write("d.yaml",
               "vars: {output: d.json}\n"
               "steps:\n"
               "- {op: read_npy, path: head.npy}\n"
               "- {op: yolo_decode, format: end2end}\n"
               "- {op: nms, max_detections: 1}\n"
               "- {op: write_detections, format: coco, path: '${output}'}\n");
  EXPECT_THAT(foveal({"run", "d.yaml", "--report", "r.json"}).out,
              HasSubstr("; 1 image cut by max_detections"));
  EXPECT_EQ(json("r.json")["images_cut"].get<int>(), 1);
  EXPECT_EQ(foveal({"run", "d.yaml", "output=/dev/stdout"}).out, content_of(folder / "d.json"));
}

TEST_F(Command, ReportsAFailedRunAndKeepsWhatWasFinished) {
  folder.write("in/b.npy", "damaged");
  EXPECT_EQ(foveal({"run", "p.yaml", "policy=stop", "--report", "r.json"}).exit, 1);
  EXPECT_THAT(json("r.json")["error"].get<std::string>(), HasSubstr("b.npy"));
  EXPECT_THAT(values_of(load("out/a.npy")), ElementsAre(4, 5, 6, 1, 2, 3));
}

TEST_F(Command, RefusesBadUsageWithExit2AndWritesNothing) {
  const std::vector<std::pair<Words, std::string>> cases{
      {{}, "Usage"},
      {{"explian"}, "did you mean 'explain'?"},
      {{"run"}, "PIPELINE is required"},
      {{"run", "p.yaml", "--overwite"}, "did you mean '--overwrite'?"},
      {{"run", "p.yaml", "ouput=out"}, "did you mean 'output'?"},
      {{"run", "p.yaml", "axes=up", "--report", "out"}, "p.yaml:6:20: step 2 (flip): axes must be"},
      {{"run", "p.yaml", "--shard", "1"}, "--shard takes I/N"},
      {{"run", "p.yaml", "--limit", "-1"}, "--limit must be"},
      {{"run", "p.yaml", "--report", "./p.yaml"}, "would replace the pipeline"},
      {{"run", "p.yaml", "--backend", "gpu"}, "unknown backend"},
      {{"info", "--plugin", "libmine.so"}, "there is no plugin file libmine.so"},
      {{"ops", "filp"}, "did you mean 'flip'?"},
      {{"op", "flip", "in/a.npy", "axes=0"}, "-o OUT.npy"},
      {{"op", "flip", "in/b.npy", "axes=0", "-o", "out"}, "there is no file in/b.npy"},
      {{"op", "flip", "in/a.npy", "axes=0", "-o", "out/../in/a.npy"}, "would replace the input"},
      {{"op", "flip", "--in", "inputs=in/a.npy", "axes=0", "-o", "out"}, "did you mean 'input'?"},
      {{"op", "flip", "in/a.npy", "axes=W", "-o", "out"}, "--layout"},
      {{"op", "flip", "in/a.npy", "axes=W", "layout=HW", "-o", "out"}, "--layout HW"},
      {{"bench", "flip", "axes=0", "--shape", "2,3"}, "--shape"}};
  for (const auto& [words, message] : cases) {
    const Outcome outcome = foveal(words);
    EXPECT_EQ(outcome.exit, 2) << message;
    EXPECT_THAT(outcome.err, HasSubstr(message));
    EXPECT_FALSE(fs::exists(folder / "out")) << message;
  }
}

TEST_F(Command, RunsOneOpOnFiles) {
  fs::copy_file(folder / "in/a.npy", folder / "lr=1.npy");
  EXPECT_EQ(foveal({"op", "flip", "-o", "b.npy", "lr=1.npy", "axes=[W]", "--layout", "HW"}).exit, 0);
  EXPECT_THAT(values_of(load("b.npy")), ElementsAre(3, 2, 1, 6, 5, 4));

  const Outcome damaged = foveal({"op", "flip", "--in", "input=p.yaml", "axes=0", "-o", "c.npy"});
  EXPECT_EQ(damaged.exit, 3);
  EXPECT_THAT(damaged.err, HasSubstr("p.yaml: "));
}

TEST_F(Command, SavesNoResultOfABenchOverItsInput) {
  fs::copy_file(folder / "in/a.npy", folder / "output0.npy");
  EXPECT_THAT(
      foveal({"bench", "flip", "axes=0", "--input", "output0.npy", "--save", ".", "--copy-bandwidth", "0"})
          .err,
      HasSubstr("would replace the input"));
  EXPECT_EQ(content_of(folder / "output0.npy"), content_of(folder / "in/a.npy"));
}

TEST_F(Command, BenchesEachCaseOfAFile) {
  folder.write("cases",
               "# a comment\n"
               "flip --shape 1x7 --dtype f16 axes=-1 --save saved --copy-bandwidth 2\r\n"
               "flip --shape 3x3 axes=5\n"
               "\n"
               "foveal bench p.yaml --shape 4x40x40 --dtype u8 --layout NHW --ragged 'axes=[H, W]'\n"
               "flip --shape 4 axes=0 --back-to-back\n");
  const Outcome outcome =
      foveal({"bench", "--cases", "cases", "--json", "--check", "--repeat", "2", "--copy-bandwidth", "0"});
  EXPECT_EQ(outcome.exit, 2);
  EXPECT_THAT(outcome.err, HasSubstr("cases:3: "));
  std::vector<Json> results;
  std::istringstream lines(outcome.out);
  for (std::string line; std::getline(lines, line);) results.push_back(Json::parse(line));
  ASSERT_EQ(results.size(), 4U);
  EXPECT_TRUE(results[1].contains("error"));
  for (const int i : {0, 2, 3}) {
    EXPECT_GT(results[i]["seconds"].get<double>(), 0);
    EXPECT_TRUE(results[i]["check"]["passed"].get<bool>());
    EXPECT_EQ(results[i]["launches"].size(), 1U);
  }
  EXPECT_EQ(results[0]["bytes"].get<int>(), 28);
  EXPECT_EQ(results[0]["copy_bytes_per_second"].get<double>(), 2e9);
  EXPECT_THAT(results[2]["inputs"][0].get<std::string>(), HasSubstr("4 ragged samples like u8 HW"));
  std::vector<double> input = values_of(load("saved/input0.npy"));
  EXPECT_NE(values_of(load("saved/output0.npy")), input);
  std::ranges::reverse(input);
  EXPECT_EQ(values_of(load("saved/output0.npy")), input);
}

TEST_F(Command, DescribesItselfAndAPipeline) {
  EXPECT_EQ(foveal({"--version"}).out, "foveal " FOVEAL_VERSION "\n");
  EXPECT_THAT(foveal({"run", "--help"}).out, HasSubstr("--shard I/N"));
  EXPECT_THAT(foveal({"ops"}).out, HasSubstr("\nread_npy "));
  EXPECT_THAT(foveal({"ops", "flip"}).out, HasSubstr("axes [required]"));
  EXPECT_THAT(foveal({"info"}).out, HasSubstr("Kokkos " + runtime_info().kokkos_version));
  EXPECT_THAT(foveal({"explain", "p.yaml", "--backend", "serial"}).out, HasSubstr("flip on serial"));
}

TEST_F(Command, WroteTheTypedFunctions) {
  if (!fs::exists(FOVEAL_SOURCE_DIR "/ops")) GTEST_SKIP() << "the sources are not on this machine";
  EXPECT_TRUE(foveal({"ops", "--cpp"}).out == content_of(FOVEAL_SOURCE_DIR "/ops/api/functions.hpp"))
      << "a header is stale: run `build/bin/foveal ops --cpp > ops/api/functions.hpp`";
}

TEST_F(Command, WroteTheOpReferenceInDocs) {
  if (!fs::exists(FOVEAL_SOURCE_DIR "/docs")) GTEST_SKIP() << "the sources are not on this machine";
  EXPECT_TRUE(foveal({"ops", "--markdown"}).out == content_of(FOVEAL_SOURCE_DIR "/docs/ops.md"))
      << "docs/ops.md is stale: run `build/bin/foveal ops --markdown > docs/ops.md`";
}

}  // namespace
}  // namespace foveal::test
