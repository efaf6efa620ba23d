// What a job takes from the cluster around it: ranks, cores, tar shards and profilers.
#include "core/component.hpp"
#include "ops/io/npy.hpp"
#include "tests/ops/io/steps.hpp"
#include "tests/support/command.hpp"

namespace foveal::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class Cluster : public testing::Test {
 protected:
  Cluster() {
    Random random(1);
    for (const std::string& name : names)
      write_npy_file(folder / "in" / name, random_tensor(random, DType::u8, {3, draw(random, 1, 400)}));
    folder.write("p.yaml",
                 "vars: {in: in, out: out}\nsteps: [{op: read_npy, path: '${in}', layout: HW}, {op: flip, "
                 "axes: W}, {op: cast, dtype: f32}, {op: write_npy, path: '${out}'}]");
  }

  bool shell(const std::string& command) const {
    // NOLINTNEXTLINE(bugprone-command-processor): the tests type what a user would
    return std::system(fmt::format("cd '{}' && {}", folder.path().string(), command).c_str()) == 0;
  }

  const Words names{"a.npy", "é/b c.npy", "é/" + std::string(120, 'x') + ".npy", "z.npy"};
  TemporaryFolder folder;
};

TEST_F(Cluster, TarShardsGiveWhatTheirFilesWould) {
  if (find_component("tar") == nullptr) GTEST_SKIP() << "this build has no libarchive";
  ASSERT_TRUE(
      shell("mkdir shards && echo 7 > in/a.cls && echo x > in/._a.npy && ln in/a.npy in/same.npy && "
            "tar --format=gnu -C in -cf shards/0.tar . && tar --format=pax -C in -cf shards/1.tar ."));
  ASSERT_EQ(run_foveal(folder, {"run", "p.yaml"}).exit, 0);
  EXPECT_THAT(run_foveal(folder, {"run", "p.yaml", "in=shards", "out=all"}).out, HasSubstr("10 of 10"));
  EXPECT_THAT(run_foveal(folder, {"run", "p.yaml", "in=shards", "out=all"}).out,
              HasSubstr("10 by earlier runs"));
  EXPECT_THAT(run_foveal(folder, {"run", "p.yaml", "in=shards/1.tar", "out=one"}).out, HasSubstr("5 of 5"));
  for (const char* output : {"all/0", "all/1", "one"}) {
    for (const std::string& name : names)
      EXPECT_EQ(content_of(folder / output / name), content_of(folder / "out" / name)) << output;
    EXPECT_EQ(content_of(folder / output / "same.npy"), content_of(folder / "out/a.npy"));
  }
}

TEST_F(Cluster, NamesWhatIsWrongWithATarFile) {
  if (find_component("tar") == nullptr) GTEST_SKIP() << "this build has no libarchive";
  ASSERT_TRUE(
      shell("tar -C in -cf good.tar . && head -c 1100 good.tar > cut.tar && gzip -k good.tar && cp "
            "good.tar.gz zipped.tar && "
            "tar -C in/é -Pcf up.tar ../a.npy && tar -cf none.tar p.yaml && ln -s a.npy in/link.npy && tar "
            "-C in -cf link.tar ."));
  ASSERT_TRUE(
      shell("tar -C in -cf one.tar a.npy && cat one.tar one.tar > twice.tar && tar -b1 -C in -c a.npy | head "
            "-c -1024 > open.tar"));
  ASSERT_TRUE(shell("mkdir both && cp one.tar in/z.npy both && echo gone.tar > gone.txt"));
  for (const auto& [file, words] : {std::pair("cut.tar", "cut short"),
                                    {"open.tar", "no end mark"},
                                    {"twice.tar", "joined"},
                                    {"both", "both loose and in"},
                                    {"gone.txt", "No such file"},
                                    {"good.tar.gz", "decompress it"},
                                    {"zipped.tar", "compressed"},
                                    {"up.tar", "outside its folder"},
                                    {"none.tar", "holds no .npy"}}) {
    const Outcome outcome = run_foveal(folder, {"run", "p.yaml", fmt::format("in={}", file)});
    EXPECT_EQ(outcome.exit, 2) << file;
    EXPECT_THAT(outcome.err, HasSubstr(words));
  }
  const Outcome outcome = run_foveal(folder, {"run", "p.yaml", "in=link.tar"});
  EXPECT_EQ(outcome.exit, 3);
  EXPECT_THAT(outcome.err, HasSubstr("link.npy: is a link"));
}

TEST_F(Cluster, RefusesTheMembersOfAShardThatWasReplacedAfterListing) {
  if (find_component("tar") == nullptr) GTEST_SKIP() << "this build has no libarchive";
  ASSERT_TRUE(shell("tar -C in -cf s.tar a.npy z.npy"));
  const auto reader = make_reader("read_npy", folder / "s.tar");
  const Source first = reader->list()[0];
  ASSERT_TRUE(shell("tar -C in -cf new.tar z.npy a.npy && mv new.tar s.tar"));
  EXPECT_THAT([&] { reader->read(first, Context::of(Backend::serial)); }, is_unreadable("has changed"));
}

TEST_F(Cluster, UnderMpirunAllRanksEndWithTheGravestExit) {
  if (find_component("mpi") == nullptr || !shell("mpirun --version 2>&1 | grep -q 'Open MPI'"))
    GTEST_SKIP() << "there is no Open MPI";
  folder.write("in/b.npy", "damaged");
  // Open MPI leaks, in modules that it unloads, which no suppression can name.
  folder.write("rank.sh", fmt::format("'{0}/bin/foveal' run p.yaml --report r.json; echo exit $?; "
                                      "'{0}/bin/foveal' run p.yaml out=again; true",
                                      build_folder().string()));
  ASSERT_TRUE(
      shell("ASAN_OPTIONS=detect_leaks=0 mpirun --allow-run-as-root --oversubscribe -n 3 sh rank.sh 2> "
            "errors | grep exit > exits"))
      << content_of(folder / "errors");
  EXPECT_EQ(content_of(folder / "exits"), "exit 3\nexit 3\nexit 3\n");
  for (const std::string& name : names)
    EXPECT_TRUE(fs::exists(folder / "out" / name) && fs::exists(folder / "again" / name));
  EXPECT_THAT(content_of(folder / "r.1.json"), HasSubstr("b.npy"));
}

TEST_F(Cluster, TakesOnlyTheCoresThatItIsGranted) {
  if (!std::ranges::contains(built_backends(), Backend::openmp)) GTEST_SKIP() << "this build has no OpenMP";
  const auto threads = [&](const std::string& prefix) {
    EXPECT_TRUE(shell(fmt::format("env -u OMP_NUM_THREADS {} '{}/bin/foveal' info | grep ^host > host",
                                  prefix, build_folder().string())));
    return content_of(folder / "host");
  };
  for (const char* prefix :
       {"SLURM_CPUS_PER_TASK=1", "SLURM_CPUS_ON_NODE=4 'SLURM_STEP_TASKS_PER_NODE=4(x2)'",
        "OMPI_COMM_WORLD_LOCAL_SIZE=9999"})
    EXPECT_THAT(threads(prefix), HasSubstr(" 1 thread")) << prefix;
  EXPECT_THAT(threads(fmt::format("taskset -c {}", sched_getcpu())), HasSubstr(" 1 thread"));
  EXPECT_THAT(threads("SLURM_CPUS_PER_TASK=1 OMP_NUM_THREADS=3"), HasSubstr(" 3 threads"));
}

TEST_F(Cluster, StepsAreRegionsForKokkosTools) {
  const std::string tool = build_folder() / "test-plugins/libfoveal_region_tool.so";
  EXPECT_THAT(run_foveal(folder, {"run", "p.yaml"}, {"KOKKOS_PROFILE_LIBRARY=" + tool}).out,
              HasSubstr("<read_npy><flip+cast><write>"));
}

}  // namespace
}  // namespace foveal::test
