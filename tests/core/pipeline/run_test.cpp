// Running and explaining a plan over files.
#include "core/pipeline/run.hpp"

#include <mutex>
#include <set>

#include "core/pipeline/explain.hpp"
#include "core/registry.hpp"
#include "ops/io/npy.hpp"
#include "tests/core/toy_ops.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/files.hpp"

namespace foveal::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const std::string add_ten = "- {op: test_add, amount: 10}\n";

// Lists each input's first value in a common file.
struct ListValues : Writer {
  explicit ListValues(const Parameters& parameters) : path(parameters.text("path")) {}

  std::optional<fs::path> destination(const Source& /*source*/) const override { return {}; }

  std::optional<CommonFile> common_file() const override {
    ++times_asked;
    return CommonFile{.path = path, .summarise = [](FunctionRef<FunctionRef<std::string_view>> for_each) {
                        std::string text;
                        for_each([&](std::string_view entry) { text += entry; });
                        if (const auto work = std::exchange(meanwhile, {})) work();
                        return text;
                      }};
  }

  std::string write(Inputs inputs) const override {
    const std::scoped_lock lock(mutex);
    if (seen != nullptr) seen->push_back(inputs[0].tensor);
    return fmt::format("{} ", *inputs[0].tensor.as<float>());
  }

  fs::path path;
  static inline std::atomic<int> times_asked = 0;
  static inline std::function<void()> meanwhile;  // runs once, when a file's text is ready but not in place
  static inline std::vector<Tensor>* seen = nullptr;
  static inline std::mutex mutex;
};

const bool registered = register_op<ListValues>(
    {.name = "test_list",
     .summary = "A toy writer.",
     .inputs = {{"values", "f32"}},
     .parameters = {{.name = "path", .kind = Kind::text, .help = "the file", .required = true}}});

class Runner : public testing::Test {
 protected:
  // in/0.npy holds 0, and so on.
  void make_inputs(int count) const {
    for (int i = 0; i < count; ++i) {
      write_npy_file(folder / fmt::format("in/{}.npy", i),
                     tensor_of(DType::f32, {1}, {static_cast<double>(i)}));
    }
  }

  std::string writer(const std::string& output) const {
    return fmt::format("- {{op: write_npy, path: '{}'}}\n", (folder / output).string());
  }

  std::string lister(const std::string& file) const {
    return fmt::format("- {{op: test_list, path: '{}'}}\n", (folder / file).string());
  }

  PipelineDescription job(const std::string& output = "out", const std::string& steps = add_ten) const {
    PipelineDescription pipeline = toy_pipeline(
        fmt::format("- {{op: read_npy, path: '{}'}}\n{}{}", (folder / "in").string(), steps, writer(output)));
    pipeline.batch_size = 2;
    return pipeline;
  }

  void run(const PipelineDescription& pipeline, const RunOptions& options = {}) {
    report = {};
    run_pipeline(Plan(pipeline), options, report);
  }

  Tensor load(const fs::path& name) const {
    return read_npy_file(folder / name, Context::of(Backend::serial));
  }

  // The first value of every file in the folder, sorted.
  std::vector<double> written(const std::string& output = "out") const {
    std::vector<double> values;
    if (!fs::exists(folder / output)) return values;
    for (const auto& entry : fs::directory_iterator(folder / output)) {
      if (entry.path().filename() != ".foveal") values.push_back(values_of(load(entry))[0]);
    }
    std::ranges::sort(values);
    return values;
  }

  TemporaryFolder folder;
  RunReport report;
};

TEST_F(Runner, GivesEachFileToExactlyOneShard) {
  make_inputs(5);
  std::vector<Index> done;
  for (Index shard = 0; shard < 3; ++shard) {
    run(job(), {.shard = shard, .shard_count = 3});
    done.push_back(report.done);
  }
  EXPECT_THAT(done, ElementsAre(2, 2, 1));
  EXPECT_THAT(written(), ElementsAre(10, 11, 12, 13, 14));
  EXPECT_THAT([&] { run(job(), {.shard = 3, .shard_count = 3}); }, is_refused("shards count from 0"));
  run(job("one"), {.shard = 1, .shard_count = std::numeric_limits<Index>::max()});
  EXPECT_THAT(written("one"), ElementsAre(11));
}

TEST_F(Runner, LetsIdleShardsSucceed) {
  make_inputs(2);
  for (Index shard = 0; shard < 4; ++shard) run(job(), {.shard = shard, .shard_count = 4});
  EXPECT_EQ(report.inputs, 0);
  EXPECT_THAT(written(), ElementsAre(10, 11));
}

TEST_F(Runner, LimitsTheWholeJobBeforeSharding) {
  make_inputs(7);
  run(job(), {.shard = 1, .shard_count = 2, .limit = 5});
  EXPECT_THAT(written(), ElementsAre(11, 13));
}

TEST_F(Runner, SkipsOrStopsAtABadInput) {
  make_inputs(5);
  folder.write("in/2.npy", "not an array");
  write_npy_file(folder / "in/3.npy", tensor_of(DType::u8, {1}, {3}));
  std::vector<std::string> told;
  run(job(), {.on_failure = [&](const Failure& failure) { told.push_back(failure.name); }});
  EXPECT_THAT(told, ElementsAre("2.npy", "3.npy"));
  EXPECT_THAT(report.skipped.at(1).reason, HasSubstr("p.yaml:4:3: step 2 (test_add): 3.npy is not f32"));
  EXPECT_THAT(written(), ElementsAre(10, 11, 14));

  PipelineDescription strict = job("strict");
  strict.on_error = OnError::stop;
  EXPECT_THAT([&] { run(strict); }, testing::ThrowsMessage<std::runtime_error>(HasSubstr("2.npy")));
  EXPECT_EQ(report.done, 2);
  EXPECT_THAT(written("strict"), ElementsAre(10, 11));
}

TEST_F(Runner, BlamesAPipelineThatFitsNoInput) {
  make_inputs(2);
  const PipelineDescription wrong = job("out", "- {op: flip, axes: 3}\n");
  EXPECT_THAT([&] { run(wrong); }, is_refused("fits none of its inputs"));
  EXPECT_THAT([&] { explain_plan(Plan(wrong)); }, is_refused("fits none of its inputs"));
  EXPECT_FALSE(fs::exists(folder / "out"));
  EXPECT_THAT([&] { run(toy_pipeline(add_ten)); }, is_refused("must start with a reader"));
}

TEST_F(Runner, TreatsEachFileOfAMixedFolderAsItWouldAlone) {
  Random random(4);
  std::vector<Tensor> expected;
  for (int i = 0; i < 12; ++i) {
    Dims shape{draw(random, 0, 9)};
    if (i % 3 == 0) shape.push_back(draw(random, 1, 5));
    const Tensor input = random_tensor(random, i % 2 == 0 ? DType::u8 : DType::f16, shape);
    write_npy_file(folder / fmt::format("in/{}/x.npy", i), input);
    expected.push_back(call("flip", {input}, {{"axes", 0}})[0]);
  }
  for (const Backend backend : built_backends()) {
    const std::string output(name_of(backend));
    PipelineDescription pipeline = job(output, "- {op: flip, axes: 0}\n");
    pipeline.batch_size = 7;
    pipeline.backend = backend;
    run(pipeline);
    for (int i = 0; i < 12; ++i)
      EXPECT_TRUE(is_close(load(fmt::format("{}/{}/x.npy", output, i)), expected[i]));
  }
}

TEST_F(Runner, WritesOnTheWayAndPassesItsInputOn) {
  make_inputs(2);
  run(job("out", add_ten + writer("middle") + add_ten));
  EXPECT_THAT(written("middle"), ElementsAre(10, 11));
  EXPECT_THAT(written(), ElementsAre(20, 21));
}

TEST_F(Runner, ReplacesResultsOnlyWhenToldTo) {
  make_inputs(3);
  run(job(), {.shard = 2, .shard_count = 3});
  const PipelineDescription changed = job("out", add_ten + add_ten);
  EXPECT_THAT([&] { run(changed); }, is_refused("--overwrite"));
  EXPECT_THAT(written(), ElementsAre(12));
  run(changed, {.overwrite = true});
  EXPECT_THAT(written(), ElementsAre(20, 21, 22));
}

TEST_F(Runner, DoesAgainOnlyWhatIsMissingFailedOrChanged) {
  make_inputs(6);
  folder.write("in/1.npy", "not an array");
  run(job(), {.limit = 5});
  fs::remove(folder / "out/0.npy");
  for (const char* name : {"in/1.npy", "in/2.npy"})
    write_npy_file(folder / name, tensor_of(DType::f32, {2}, {20, 0}));
  run(job());
  EXPECT_EQ(std::pair(report.done, report.done_earlier), (std::pair<Index, Index>(6, 2)));
  EXPECT_THAT(written(), ElementsAre(10, 13, 14, 15, 30, 30));
  run(job(), {.shard = 1, .shard_count = 2});
  EXPECT_EQ(report.done_earlier, 3);

  fs::remove(folder / "in/4.npy");
  fs::create_symlink("unmounted", folder / "in/4.npy");
  run(job());
  EXPECT_EQ(report.done_earlier, 6);
  EXPECT_THAT(written(), ElementsAre(10, 13, 14, 15, 30, 30));
}

TEST_F(Runner, TellsApartFilesOfOneNameSizeAndTime) {
  for (const int site : {1, 2}) {
    const fs::path file = folder / fmt::format("site{}/a.npy", site);
    write_npy_file(file, tensor_of(DType::f32, {1}, {static_cast<double>(site)}));
    fs::last_write_time(file, fs::last_write_time(folder / "site1/a.npy"));
  }
  for (const int site : {1, 2}) {
    fs::remove(folder / "in");
    fs::create_directory_symlink(folder / fmt::format("site{}", site), folder / "in");
    run(job());
    EXPECT_THAT(written(), ElementsAre(10 + site));
  }
  fs::remove(folder / "in");
  fs::create_directory(folder / "in");
  fs::create_symlink(folder / "site1/a.npy", folder / "in/a.npy");
  run(job());
  EXPECT_THAT(written(), ElementsAre(11));
}

TEST_F(Runner, GoesOnAfterItsResultsMovedWithItsInputsOrWithout) {
  make_inputs(2);
  run(job());
  fs::create_directory(folder / "deeper");
  fs::rename(folder / "out", folder / "deeper/out");
  run(job("deeper/out"));
  EXPECT_EQ(report.done_earlier, 2);

  fs::rename(folder / "in", folder / "deeper/in");
  fs::create_directory_symlink(folder / "deeper/in", folder / "in");
  run(job("deeper/out"));
  EXPECT_EQ(report.done_earlier, 2);
}

TEST_F(Runner, EndsAJobWhoseRanksReadCopiesOfTheirOwn) {
  make_inputs(4);
  fs::rename(folder / "in", folder / "node0");
  fs::copy(folder / "node0", folder / "node1");
  for (const fs::path& file : fs::directory_iterator(folder / "node0"))
    fs::last_write_time(folder / "node1" / file.filename(), fs::last_write_time(file));
  for (const Index shard : {0, 1}) {
    fs::remove(folder / "in");
    fs::create_directory_symlink(folder / fmt::format("node{}", shard), folder / "in");
    run(job("out", lister("all.txt")), {.shard = shard, .shard_count = 2});
  }
  EXPECT_EQ(content_of(folder / "all.txt"), "0 1 2 3 ");
}

TEST_F(Runner, RefusesToGiveAnInputResultsUnderTwoNames) {
  make_inputs(2);
  const auto listing = [&](const std::string& second) {
    const fs::path list = folder.write(
        "list.txt",
        fmt::format("# inputs\n{}\n{}\n", (folder / "in/0.npy").string(), (folder / second).string()));
    return toy_pipeline(fmt::format("- {{op: read_npy, path: '{}'}}\n{}", list.string(), writer("out")));
  };
  run(listing("typo/1.npy"));
  EXPECT_EQ(report.skipped.size(), 1);
  ASSERT_TRUE(fs::exists(folder / "out/in/0.npy"));
  EXPECT_THAT([&] { run(listing("in/1.npy")); }, is_refused("under another name"));
  fs::remove_all(folder / "out/in");
  run(listing("in/1.npy"));
  EXPECT_THAT(written(), ElementsAre(0, 1));
}

TEST_F(Runner, ReplacesOrOverwritesWhatAnUnlistedInputLeft) {
  make_inputs(3);
  run(job());
  fs::remove(folder / "in/0.npy");
  write_npy_file(folder / "in/0.NPY", tensor_of(DType::f32, {1}, {5}));
  run(job());
  EXPECT_THAT(written(), ElementsAre(11, 12, 15));

  fs::remove(folder / "in/1.npy");
  for (const Index shard : {0, 1}) run(job(), {.shard = shard, .shard_count = 2, .overwrite = true});
  EXPECT_THAT(written(), ElementsAre(12, 15));
  fs::remove_all(folder / "out/.foveal");
  EXPECT_THAT([&] { run(job()); }, is_refused("no journal"));
}

TEST_F(Runner, OverwritesAKilledJobWholeAndSurvivesALostRank) {
  make_inputs(4);
  run(job());
  const fs::path log = fs::directory_iterator(folder / "out/.foveal")->path();
  fs::resize_file(log, content_of(log).find("4:done"));  // as if killed before any commit
  const PipelineDescription changed = job("out", add_ten + add_ten);
  run(changed, {.shard = 0, .shard_count = 2, .limit = 3, .overwrite = true});
  EXPECT_THAT(written(), ElementsAre(11, 20, 22));
  run(changed);
  EXPECT_EQ(report.done_earlier, 2);
  EXPECT_THAT(written(), ElementsAre(20, 21, 22, 23));
}

TEST_F(Runner, GuardsAnUnfinishedJobsEntriesAfterAnEarlierJobHasFinished) {
  for (const char* name : {"in/0.npy", "in/1.npy"})
    write_npy_file(folder / name, tensor_of(DType::f32, {5, 1}, {5, 5, 2, 2, 0.9}));
  const auto detect = [&](double threshold) {
    return toy_pipeline(
        fmt::format("- {{op: read_npy, path: '{0}/in'}}\n- {{op: yolo_decode, format: v8}}\n- {{op: nms, "
                    "iou_threshold: {1}}}\n"
                    "- {{op: write_detections, format: csv, path: '{0}/all.csv'}}\n",
                    folder.path().string(), threshold));
  };
  run(detect(0.1));
  fs::remove(folder / "all.csv");
  run(detect(0.2), {.shard = 0, .shard_count = 2});
  EXPECT_THAT([&] { run(detect(0.3)); }, is_refused("--overwrite"));
}

TEST_F(Runner, LetsNoSlowRankLeaveAnOlderCommonFile) {
  make_inputs(3);
  folder.write("in/1.npy", "not an array");
  const PipelineDescription pipeline = job("out", lister("all.txt"));
  run(pipeline, {.shard = 1, .shard_count = 2});
  ListValues::meanwhile = [&] {
    write_npy_file(folder / "in/1.npy", tensor_of(DType::f32, {1}, {7}));
    RunReport other;
    run_pipeline(Plan(pipeline), {.shard = 1, .shard_count = 2}, other);
    EXPECT_EQ(content_of(folder / "all.txt"), "0 7 2 ");
  };
  run(pipeline, {.shard = 0, .shard_count = 2});
  EXPECT_EQ(content_of(folder / "all.txt"), "0 7 2 ");
}

TEST_F(Runner, FetchesAValueOnceForAllWritersAndAsksForCommonFilesOnceAJob) {
  for (const Backend backend : built_backends()) {
    std::set<int> times_asked;
    for (const int count : {2, 6}) {
      fs::remove_all(folder.path());
      make_inputs(count);
      PipelineDescription pipeline = job("out", "- {op: flip, axes: 0}\n" + lister("a") + lister("b"));
      pipeline.backend = backend;
      std::vector<Tensor> seen;  // which keeps their memory from being used again
      ListValues::seen = &seen;
      ListValues::times_asked = 0;
      run(pipeline);
      ListValues::seen = nullptr;
      times_asked.insert(ListValues::times_asked);
      std::set<const void*> copies;
      for (const Tensor& tensor : seen) copies.insert(tensor.data);
      EXPECT_EQ(std::ssize(seen), 2 * count);
      EXPECT_EQ(std::ssize(copies), count);
    }
    EXPECT_EQ(times_asked.size(), 1U);
  }
}

TEST_F(Runner, ResumesWithItsResultsAmongItsInputs) {
  make_inputs(3);
  run(job("in/new"), {.limit = 2});
  run(job("in/new"));
  EXPECT_EQ(report.inputs, 3);
  EXPECT_THAT(written("in/new"), ElementsAre(10, 11, 12));
}

TEST_F(Runner, EndsABatchAtItsLimitOfBytes) {
  make_inputs(6);
  Random random(1);
  write_npy_file(folder / "in/1.npy", random_tensor(random, DType::f32, {150'000}));
  PipelineDescription pipeline = job();
  pipeline.batch_size = 100;
  pipeline.batch_mib = 1;
  std::vector<Index> done;
  run(pipeline, {.on_batch = [&] { done.push_back(report.done); }});
  EXPECT_THAT(done, ElementsAre(2, 6));
}

TEST_F(Runner, StopsAfterTheBatchInHand) {
  make_inputs(5);
  std::atomic<bool> stop = false;
  run(job(), {.on_batch = [&] { stop = true; }, .stop = &stop});
  EXPECT_TRUE(report.stopped);
  EXPECT_THAT(written(), ElementsAre(10, 11));
  folder.write("out/4.npy", "mine");
  EXPECT_THAT([&] { run(job()); }, is_refused("4.npy exists already"));
  fs::remove(folder / "out/4.npy");
  run(job());
  EXPECT_EQ(report.done_earlier, 2);
  EXPECT_THAT(written(), ElementsAre(10, 11, 12, 13, 14));
}

const std::string doubling = "- {op: cast, dtype: f32, scale: 2}\n";

// Enough for each thread of a large machine to take inputs by itself.
int many() { return 8 * runtime_info().host_threads + 5; }

TEST_F(Runner, FinishesInputsOnTheThreadsThatReadThem) {
  make_inputs(many());
  folder.write("in/1.npy", "not an array");
  write_npy_file(folder / "in/12.npy", tensor_of(DType::f32, {200'000}, std::vector<double>(200'000, 12)));
  std::vector<double> expected{0};
  for (int i = 2; i < many(); ++i) expected.push_back(2 * i);
  for (const Backend backend : {Backend::serial, Backend::openmp}) {
    const std::string output(name_of(backend));
    PipelineDescription pipeline = job(output, doubling);
    pipeline.backend = backend;
    pipeline.batch_size = 1;
    pipeline.batch_mib = 1;  // which 12.npy exceeds
    int rounds = 0;
    run(pipeline, {.on_batch = [&] { ++rounds; }});
    EXPECT_LT(rounds, many());
    EXPECT_EQ(report.done, many() - 1);
    ASSERT_EQ(report.skipped.size(), 1);
    EXPECT_EQ(report.skipped[0].name, "1.npy");
    EXPECT_EQ(written(output), expected);
    run(pipeline);
    EXPECT_EQ(report.done_earlier, many() - 1);
  }
}

TEST_F(Runner, KeepsWhatTheThreadsFinishedBeforeOneFailed) {
  make_inputs(many());
  write_npy_file(folder / "in/z/last.npy", tensor_of(DType::f32, {1}, {-1}));
  PipelineDescription pipeline = job("out", doubling);
  pipeline.backend = Backend::openmp;
  folder.write("out/z", "a file where a folder is needed");
  EXPECT_THAT([&] { run(pipeline); }, testing::ThrowsMessage<std::runtime_error>(HasSubstr("cannot write")));
  EXPECT_EQ(report.done, many());
  fs::remove(folder / "out/z");
  run(pipeline);
  EXPECT_EQ(std::pair(report.done, report.done_earlier), (std::pair<Index, Index>(many() + 1, many())));

  EXPECT_THAT([&] { run(job("none", "- {op: flip, axes: 3}\n")); }, is_refused("fits none of its inputs"));
  EXPECT_FALSE(fs::exists(folder / "none"));
}

TEST_F(Runner, RemovesAndReplacesOnlyWhatItWrote) {
  make_inputs(4);
  run(job(), {.limit = 3});
  const Tensor own = tensor_of(DType::f32, {2}, {-1, 0});
  write_npy_file(folder / "out/3.npy", own);
  EXPECT_THAT([&] { run(job()); }, is_refused("3.npy exists already"));
  write_npy_file(folder / "out/2.npy", own);

  EXPECT_THAT([&] { run(job(), {.limit = 3}); }, is_refused("2.npy exists already"));
  run(job("out", add_ten + add_ten), {.limit = 1, .overwrite = true});
  EXPECT_THAT(written(), ElementsAre(-1, -1, 20));
}

TEST_F(Runner, ResumesFromAJournalCutOrDamagedAnywhere) {
  make_inputs(3);
  Random random(1);
  for (int round = 0; round < 30; ++round) {
    fs::remove_all(folder / "out");
    run(job());
    const fs::path file = fs::directory_iterator(folder / "out/.foveal")->path();
    std::string bytes = content_of(file);
    const auto at = draw(random, static_cast<Index>(bytes.find("4:done")), std::ssize(bytes) - 1);
    round % 2 == 0 ? bytes.resize(at) : void(++bytes[at]);
    folder.write(file, bytes);
    run(job());
    EXPECT_LT(report.done_earlier, 3);
    EXPECT_EQ(report.done, 3);
    EXPECT_THAT(written(), ElementsAre(10, 11, 12));
  }
}

TEST_F(Runner, NeverReplacesAnInput) {
  make_inputs(2);
  fs::create_directory_symlink(folder / "in", folder / "link");
  for (const char* output : {"in", "in/../in/", "link", "new/../in", "new/../link"}) {
    EXPECT_THAT([&] { run(job(output), {.overwrite = true}); }, is_refused("would replace an input"))
        << output;
  }
  EXPECT_THAT([&] { run(job(), {.other_outputs = {folder / "link/1.npy"}}); },
              is_refused("would replace an input"));
  EXPECT_THAT(written("in"), ElementsAre(0, 1));
}

TEST_F(Runner, RefusesResultsThatCollideEvenAcrossShards) {
  make_inputs(1);
  EXPECT_THAT([&] { run(job("out", writer("out"))); }, is_refused("an earlier step also writes"));
  fs::copy_file(folder / "in/0.npy", folder / "in/0.NPY");
  EXPECT_THAT([&] { run(job(), {.shard_count = 2}); }, is_refused("0.NPY and 0.npy would both be written"));
  EXPECT_THAT(written(), IsEmpty());
}

TEST_F(Runner, ExplainsFromTheFirstBatchWithoutWriting) {
  make_inputs(3);
  EXPECT_THAT(explain_plan(Plan(job("out", add_ten + add_ten + "- {op: flip, axes: 0}\n"))),
              testing::AllOf(HasSubstr("3 found"), HasSubstr("3.output -> 4.output (f32 1)"),
                             HasSubstr("test_add + test_add, fused, on serial"),
                             HasSubstr("test::add (serial, loop of 2): the only variant"),
                             HasSubstr("no rule merges it with flip"), HasSubstr("peak at 16 B")));
  EXPECT_FALSE(fs::exists(folder / "out"));
}

TEST_F(Runner, ExplainsWithoutInputs) {
  const std::string steps = fmt::format("- {{op: read_images, path: '{}'}}\n- {{op: flip, axes: W}}\n",
                                        (folder / "absent").string());
  EXPECT_THAT(explain_plan(Plan(toy_pipeline(steps))),
              testing::AllOf(HasSubstr("made-up input"), HasSubstr("HWC"), HasSubstr("foveal::flip")));
  EXPECT_THAT(explain_plan(Plan(toy_pipeline(add_ten))), HasSubstr("unknown without an input"));
}

}  // namespace
}  // namespace foveal::test
