// Plugins stay loaded, so most of these tests run the command. tests/plugins has the plugins.
#include "core/plugin_loader.hpp"

#include "core/variant.hpp"
#include "ops/io/npy.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/command.hpp"

namespace foveal::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class Plugins : public testing::Test {
 protected:
  Plugins() { write_npy_file(folder / "in/a.npy", tensor_of(DType::f32, {3}, {1, -2, 3})); }

  Outcome foveal(const Words& words, const std::string& path = "") const {
    return run_foveal(folder, words, {"FOVEAL_PLUGIN_PATH=" + path});
  }

  Outcome run(const std::string& plugins, const std::string& op, const std::string& path = "") const {
    folder.write("p.yaml", fmt::format("plugins: [{}]\nsteps:\n- {{op: read_npy, path: in}}\n- op: {}\n"
                                       "- {{op: write_npy, path: out}}\n",
                                       plugins, op));
    fs::remove_all(folder / "out");
    return foveal({"run", "p.yaml"}, path);
  }

  std::vector<double> result() const {
    return values_of(read_npy_file(folder / "out/a.npy", Context::of(Backend::serial)));
  }

  TemporaryFolder folder;
  std::string good = build_folder() / "test-plugins/good";
  std::string bad = build_folder() / "test-plugins/bad";
  std::string negative = good + "/libfoveal_negative.so";
};

TEST_F(Plugins, LoadByFileAndRunOnEveryBackend) {
  fs::create_symlink(negative, folder / "mine.so");
  for (const Backend backend : built_backends()) {
    fs::remove_all(folder / "out");
    const Outcome outcome = foveal({"op", "negate", "in/a.npy", "-o", "out/a.npy", "--plugin", "mine.so",
                                    "--plugin", negative, "--backend", std::string(name_of(backend))});
    ASSERT_EQ(outcome.exit, 0) << outcome.err;
    EXPECT_THAT(result(), ElementsAre(-1, 2, -3));
  }
}

TEST_F(Plugins, LoadFromTheSearchPathWhetherNamedOrNot) {
  for (const char* named : {"negative", ""}) {
    const Outcome outcome = run(named, "negate", "nowhere:" + bad + ":" + good);
    EXPECT_EQ(outcome.err, "");
    EXPECT_THAT(result(), ElementsAre(-1, 2, -3));
  }
  EXPECT_THAT(run("", "negate").err, HasSubstr("unknown op 'negate'"));
  EXPECT_THAT(run("", "negat", good).err, HasSubstr("did you mean 'negate'?"));
  EXPECT_THAT(run("negativ", "negate", good).err, HasSubstr("did you mean 'negative'?"));
  EXPECT_THAT(foveal({"ops", "negate", "--plugin", "negative"}, good).out, HasSubstr("Changes the sign"));
}

TEST_F(Plugins, AddReadersWritersAndVariants) {
  const auto through = [&](const std::string& content, const std::string& steps, Backend backend) {
    folder.write("bytes/a.bin", content);
    folder.write("p.yaml", "plugins: extras\nsteps: [{op: read_bytes, path: bytes}, " + steps +
                               ", {op: write_bytes, path: out}]");
    const Outcome outcome =
        foveal({"run", "p.yaml", "--overwrite", "--backend", std::string(name_of(backend))},
               build_folder() / "test-plugins/more");
    EXPECT_EQ(outcome.exit, 0) << outcome.err;
    return content_of(folder / "out/a.bin");
  };
  const std::string flip = "{op: flip, axes: W}";
  EXPECT_EQ(through("abc", flip, Backend::serial), "***");
  EXPECT_EQ(through("abcd", flip, Backend::serial), "dcba") << "the variant declines";
  EXPECT_EQ(through("abc", flip, choose_context({}, Memory::device).backend()), "cba");
  EXPECT_EQ(through("abc", flip + ", {op: cast, dtype: u8}", Backend::serial), "cba")
      << "the steps still fuse";
}

TEST(PluginGuide, ShowsTheWholeExampleInUnder60Lines) {
  if (!fs::exists(FOVEAL_SOURCE_DIR "/docs")) GTEST_SKIP() << "the sources are not on this machine";
  const std::string example = content_of(FOVEAL_SOURCE_DIR "/apps/plugin/solarize.kokkos.cpp");
  EXPECT_THAT(std::ranges::count(example, '\n'), testing::AllOf(testing::Gt(0), testing::Lt(60)));
  EXPECT_THAT(content_of(FOVEAL_SOURCE_DIR "/docs/plugins.md"), HasSubstr(example));
}

TEST(Variants, NeedAnOpAndAFreeBackend) {
  const auto add = [](const std::vector<std::string>& ops) {
    return [=] {
      std::vector<std::string> names;
      Registry::add_all_or_none(
          [&] {
            for (const std::string& op : ops) add_variant({op, Backend::serial, {}});
          },
          names);
    };
  };
  EXPECT_THAT(add({"flop"}), is_refused("no op named 'flop'"));
  EXPECT_THAT(add({"read_npy"}), is_refused("no op named 'read_npy'"));
  EXPECT_THAT(add({"flip", "flip"}), is_refused("flip already has a variant on serial"));
  EXPECT_THAT(
      values_of(call("flip", {tensor_of(DType::u8, {2}, {1, 2})}, {{"axes", 0}}, {Backend::serial})[0]),
      ElementsAre(2, 1));
}

TEST_F(Plugins, AreListed) {
  const Outcome ops = foveal({"ops"}, good + ":" + bad);
  EXPECT_EQ(ops.exit, 0);
  EXPECT_THAT(ops.out, HasSubstr("\nnegate "));
  EXPECT_THAT(ops.err, HasSubstr("libfoveal_clash.so"));
  const Outcome info = foveal({"info"}, good + ":" + bad);
  EXPECT_THAT(info.out, HasSubstr("negative: an example (" + negative + ")"));
  EXPECT_THAT(info.out, HasSubstr("old_foveal: cannot use"));
  EXPECT_THAT(foveal({"ops", "--markdown"}, good).out, Not(HasSubstr("## negate")));
}

TEST_F(Plugins, AreNotOpenedForAJobThatNeedsNone) {
  folder.write("p.yaml", "steps:\n- {op: read_npy, path: in}\n- {op: flip, axes: 0}\n");
  const Words variables{"LD_DEBUG=files", "FOVEAL_PLUGIN_PATH=" + good};
  const Outcome plain = run_foveal(folder, {"run", "p.yaml"}, variables);
  EXPECT_EQ(plain.exit, 0);
  EXPECT_THAT(plain.err, Not(HasSubstr("libfoveal_")));
  EXPECT_THAT(run_foveal(folder, {"ops", "negate"}, variables).err, HasSubstr("libfoveal_negative"));
}

TEST_F(Plugins, AreNeverLoadedFromWhereAPipelineSays) {
  fs::create_symlink(negative, folder / "libfoveal_negative.so");
  for (const std::string& place :
       {negative, std::string("libfoveal_negative.so"), std::string("../good/x")}) {
    const Outcome listed = run(place, "negate", bad);
    EXPECT_EQ(listed.exit, 2);
    EXPECT_THAT(listed.err, HasSubstr("p.yaml:1:10: '" + place + "' is not a plugin's name"));
    EXPECT_THAT(run("", place).err, HasSubstr("unknown op"));
  }
  // Neither the pipeline's folder nor the current one is searched, whatever empty entries the path has.
  EXPECT_THAT(run("negative", "negate", "::").err, HasSubstr("there is no plugin 'negative'"));
}

TEST_F(Plugins, ThatDoNotFitAreRefusedWithTheReason) {
  folder.write("text.so", "not a library");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"old_foveal", "built for Foveal 0.0.1 (plugin interface 1), and this is Foveal " FOVEAL_VERSION},
      {"other_kokkos", "built for Kokkos 2.9, and this Foveal has Kokkos "},
      {"clash", "an op named 'flip' is already registered"},
      {build_folder() / "lib/libfoveal.so", "without a FOVEAL_PLUGIN entry point"},
      {"text.so", "cannot use the plugin"}};
  for (const auto& [plugin, message] : cases) {
    const Outcome outcome = foveal({"ops", "--plugin", plugin}, bad);
    EXPECT_EQ(outcome.exit, 2) << plugin;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST_F(Plugins, ThatShareAnOpsNameAreAnError) {
  fs::create_directory(folder / "more");
  fs::copy_file(negative, folder / "more/libfoveal_twin.so");
  const Outcome outcome = run("", "negate", good + ":more");
  EXPECT_EQ(outcome.exit, 2);
  EXPECT_THAT(outcome.err, HasSubstr("libfoveal_twin.so: an op named 'negate' is already registered"));
}

TEST_F(Plugins, ExplainWhyTheirOpIsMissing) {
  const Outcome outcome = run("", "no_runtime", bad);
  EXPECT_EQ(outcome.exit, 2);
  EXPECT_THAT(outcome.err, HasSubstr("p.yaml:4:7: step 2: cannot use the plugin"));
  EXPECT_THAT(outcome.err, HasSubstr("built without ONNX Runtime"));
}

TEST_F(Plugins, AddNothingWhenRefused) {
  const auto definitions = Registry::definitions();
  const std::size_t rules = Registry::fusion_rules().size();
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT([&] { load_plugin_file(bad + "/libfoveal_clash.so"); }, is_refused("'flip' is already"));
  }
  EXPECT_EQ(Registry::definitions(), definitions);
  EXPECT_EQ(Registry::fusion_rules().size(), rules);
}

}  // namespace
}  // namespace foveal::test
