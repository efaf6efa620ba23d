// Jobs of several processes, which are killed, stopped or run out of room.
#include <sys/resource.h>

#include <chrono>
#include <csignal>
#include <nlohmann/json.hpp>
#include <thread>

#include "ops/io/npy.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/command.hpp"
#include "tests/support/results.hpp"

namespace foveal::test {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;
using testing::HasSubstr;

class Resume : public testing::Test {
 protected:
  Resume() {
    Random random(1);
    for (int i = 0; i < 120; ++i) {
      const std::string name = fmt::format("in/caméra {}/{}.npy", i % 3, i);
      i % 50 == 7 ? void(folder.write(name, "damaged"))
                  : write_npy_file(folder / name, random_tensor(random, DType::f32, {6, 40}));
    }
    folder.write("p.yaml",
                 "vars: {out: out}\nbatch_size: 2\nbackend: serial\nsteps:\n"
                 "- {op: read_npy, path: in}\n- {op: yolo_decode, format: v8}\n- {op: nms}\n"
                 "- {op: write_npy, path: '${out}/arrays'}\n"
                 "- {op: write_detections, format: coco, path: '${out}/all.json'}\n");
  }

  std::vector<pid_t> start(Index ranks) const {
    std::vector<pid_t> children(ranks);
    for (Index rank = 0; rank < ranks; ++rank)
      children[rank] = start_foveal(folder, {"run", "p.yaml", "--shard", fmt::format("{}/{}", rank, ranks)},
                                    {"OMP_NUM_THREADS=1"});
    return children;
  }

  // Returns once a run has written an array that `out` did not have, or a moment after all are there.
  void await_progress() const {
    const std::size_t before = arrays();
    const auto limit = Clock::now() + std::chrono::seconds(before < 100 ? 20 : 0);
    while (arrays() == before && Clock::now() < limit)
      std::this_thread::sleep_for(std::chrono::microseconds(200));
  }

  std::size_t arrays() const {
    std::size_t count = 0;
    std::error_code absent;
    for (int camera = 0; camera < 3; ++camera) {
      for (const auto& entry :
           fs::directory_iterator(folder / fmt::format("out/arrays/caméra {}", camera), absent))
        count += entry.path().extension() == ".npy" ? 1 : 0;
    }
    return count;
  }

  void expect_resumes_as_unbroken() const {
    const Outcome last = run_foveal(folder, {"run", "p.yaml"});
    EXPECT_EQ(last.exit, 3) << last.err;
    if (!fs::exists(folder / "unbroken")) run_foveal(folder, {"run", "p.yaml", "out=unbroken"});
    EXPECT_EQ(files_in(folder / "out").size(), 118U);
    EXPECT_TRUE(files_in(folder / "out") == files_in(folder / "unbroken"));
  }

  TemporaryFolder folder;
};

TEST_F(Resume, GivesTheSameBytesAfterKillsAtFiftyMoments) {
  if (built_backends().back() != Backend::emulated) GTEST_SKIP() << "starting a GPU so often takes minutes";
  Random random(2);
  for (int kills = 0; kills < 50 && !HasFailure();) {
    fs::remove_all(folder / "out");
    for (Index tries = draw(random, 1, 4); tries > 0; --tries) {
      const std::vector<pid_t> children = start(draw(random, 1, 4));
      await_progress();
      std::this_thread::sleep_for(std::chrono::microseconds(draw(random, 0, 1 << draw(random, 8, 15))));
      for (const pid_t child : children) kill(child, SIGKILL);
      bool was_killed = false;
      for (const pid_t child : children) {
        const Outcome outcome = outcome_of(folder, child);
        EXPECT_THAT(outcome.exit, testing::AnyOf(-1, 0, 3)) << outcome.err;
        was_killed = was_killed || outcome.exit == -1;
      }
      kills += was_killed ? 1 : 0;
    }
    expect_resumes_as_unbroken();
  }
}

TEST_F(Resume, RanksThatRunAtOnceEndWithOneFileUnlessOneIsLost) {
  for (const pid_t child : start(4)) outcome_of(folder, child);
  const std::string together = content_of(folder / "out/all.json");
  fs::remove_all(folder / "out");
  EXPECT_THAT(run_foveal(folder, {"run", "p.yaml", "--shard=1/2"}).out, HasSubstr("awaits 60 inputs"));
  EXPECT_FALSE(fs::exists(folder / "out/all.json"));
  expect_resumes_as_unbroken();
  EXPECT_EQ(together, content_of(folder / "unbroken/all.json"));
}

TEST_F(Resume, ASignalEndsTheRunWithFour) {
  for (const int number : {SIGTERM, SIGINT, SIGUSR1}) {
    fs::remove_all(folder / "out");
    const pid_t child = start(1)[0];
    await_progress();
    kill(child, SIGSTOP);
    const bool has_batches_left = arrays() < 110;
    kill(child, number);
    kill(child, SIGCONT);
    EXPECT_THAT(outcome_of(folder, child).exit, testing::AnyOf(4, has_batches_left ? 4 : 3));
    expect_resumes_as_unbroken();
  }
}

// A limit on the size of files fails a write as a full disk does.
TEST_F(Resume, AWriteThatFailsEndsTheRunWithOne) {
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  for (const rlim_t bytes : {500, 30'000}) {
    fs::remove_all(folder / "out");
    const rlimit tight{bytes, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &tight);
    const pid_t child = start(1)[0];
    setrlimit(RLIMIT_FSIZE, &usual);
    const Outcome outcome = outcome_of(folder, child);
    EXPECT_EQ(outcome.exit, 1);
    EXPECT_THAT(outcome.err, HasSubstr("cannot write"));
    expect_resumes_as_unbroken();
  }
}

TEST_F(Resume, TakesItsRankFromTheLauncher) {
  const auto shard = [&](const Words& variables, const std::string& option = "--no-fuse") {
    const Outcome outcome =
        run_foveal(folder, {"run", "p.yaml", "--limit=0", "--report=/dev/stdout", option}, variables);
    if (outcome.exit != 0) return outcome.err;
    const auto report = nlohmann::json::parse(outcome.out);
    return report["shard"].dump() + "/" + report["shard_count"].dump();
  };
  const Words array{"SLURM_ARRAY_TASK_ID=5",  "SLURM_ARRAY_TASK_COUNT=3", "SLURM_ARRAY_TASK_MIN=1",
                    "SLURM_ARRAY_TASK_MAX=5", "SLURM_ARRAY_TASK_STEP=2",  "SLURM_PROCID=1",
                    "SLURM_STEP_NUM_TASKS=2"};
  EXPECT_EQ(shard(array), "5/6");
  EXPECT_EQ(shard(array, "--shard=0/1"), "0/1");
  EXPECT_THAT(shard({array.begin(), array.begin() + 4}), HasSubstr("gaps"));
  EXPECT_EQ(shard({"SLURM_PROCID=0", "SLURM_NTASKS=8"}), "0/1");
  EXPECT_EQ(shard({"OMPI_COMM_WORLD_RANK=2", "OMPI_COMM_WORLD_SIZE=4", array[5], array[6]}), "2/4");
}

}  // namespace
}  // namespace foveal::test
