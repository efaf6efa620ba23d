#include "core/pipeline/load.hpp"

#include <cstdlib>

#include "core/pipeline/graph.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/files.hpp"

namespace foveal::test {
namespace {

using Given = std::vector<Assignment>;

// The first parameter of the first step, as its schema reads it.
std::string first_value(const std::string& yaml, const Given& given = {}) {
  const StepDescription step = parse_pipeline(yaml, "/jobs/p.yaml", given).steps[0];
  const Argument& argument = step.arguments.at(0);
  return to_string(convert(*find_parameter(Registry::find(step.op).schema, argument.name), argument.value));
}

std::string path_of(const std::string& vars, const std::string& path, const Given& given = {}) {
  return first_value(fmt::format("vars: {}\nsteps:\n- op: read_npy\n  path: {}\n", vars, path), given);
}

void expect_refused(const std::string& yaml, const std::string& words, const Given& given = {}) {
  EXPECT_THAT([&] { build_graph(parse_pipeline(yaml, "p.yaml", given)); }, is_refused(words))
      << yaml.substr(0, 200);
}

const std::string one_step = "steps:\n- op: flip\n  axes: [0, 1]\n";

TEST(Load, ReadsTheSettings) {
  const PipelineDescription pipeline = parse_pipeline(
      "version: 1\nvars: {n: 3}\nbatch_size: ${n}\nbackend: hip\non_error: stop\nplugins: []\n" + one_step +
          "  backend: serial\n",
      "p.yaml");
  EXPECT_EQ(pipeline.batch_size, 3);
  EXPECT_EQ(pipeline.backend, Backend::hip);
  EXPECT_EQ(pipeline.on_error, OnError::stop);
  EXPECT_EQ(pipeline.steps[0].backend, Backend::serial);
  EXPECT_EQ(parse_pipeline(one_step, "p.yaml").on_error, OnError::skip);
}

TEST(Load, LetsTheSchemaDecideTypes) {
  EXPECT_EQ(first_value("steps: [{op: test_add, amount: 5e-4}]"), "0.0005");
  EXPECT_EQ(first_value("steps: [{op: test_add, amount: 1./255.}]"), to_string(Value(1 / 255.0)));
  EXPECT_EQ(first_value("steps: [{op: flip, axes: 7}]"), "[7]");
  EXPECT_EQ(first_value("steps: [{op: flip, axes: N}]"), "[N]");
  EXPECT_EQ(path_of("{a: no}", "${a}"), "no");
  EXPECT_EQ(path_of("{no: 1.10}", "${no}"), "1.10");
}

TEST(Load, PointsAtMistakes) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "p.yaml:1:1: the file is empty"},
      {"- op: flip\n", "p.yaml:1:1: a pipeline is a map"},
      {"version: 1\n", "a pipeline needs steps"},
      {"version: 2\n" + one_step, "p.yaml:1:10: this Foveal reads version 1, not 2"},
      {"batchsize: 2\n" + one_step, "did you mean 'batch_size'?"},
      {"batch_size: 0\n" + one_step, "p.yaml:1:13: batch_size must be an integer from 1"},
      {"on_error: stpo\n" + one_step, "did you mean 'stop'?"},
      {"backend: cudda\n" + one_step, "p.yaml:1:10: unknown backend"},
      {"plugins: [mine]\n" + one_step, "p.yaml:1:10: there is no plugin 'mine'"},
      {"steps:\n- op: filp\n", "p.yaml:2:7: step 1: unknown op 'filp'; did you mean 'flip'?"},
      {"steps:\n- flip\n", "p.yaml:2:3: step 1 has no `op`"},
      {"steps:\n- op: flip\n", "p.yaml:2:3: step 1 (flip): axes is missing"},
      {"steps:\n- op: flip\n  axis: 1\n",
       "p.yaml:3:3: step 1 (flip) has no key 'axis'; did you mean 'axes'?"},
      {one_step + "  ouy: a\n", "did you mean 'out'?"},
      {"steps:\n- op: flip\n  axes: [0, up]\n", "p.yaml:3:9: step 1 (flip): axes must be"},
      {"steps:\n- op: flip\n  axes:\n\n- op: flip\n", "p.yaml:3:3: step 1 (flip): axes must be"},
      {"steps:\n- op: flip\n  axes: {a: 1}\n", "p.yaml:3:9: a value or a list belongs here"},
      {one_step + "  axes: 1\n", "p.yaml:4:3: duplicate key 'axes', first on line 3"},
      {one_step + one_step, "p.yaml:4:1: duplicate key 'steps'"},
      {"steps:\n- op: flip\n  axes: [0, 1\n", "not valid YAML"},
      {"steps:\n- op: read_npy\n  path: \"in\n- op: flip\n  axes: 0\n",
       "p.yaml:3:3: a quote opens after this"},
      {"steps:\n\t- op: flip\n", "indent with spaces"},
      {"steps:\n- op: flip\n\taxes: 0\n", "indent with spaces"},
      {"vars: {a: 0}\nsteps:\n- op: flip\n  axes: [${a}]\n", "put a variable in quotes"},
      {"steps:\n- op: read_npy\n  path: *.npy\n", "quote text that starts with '*'"},
      {"steps: !include other.yaml\n", "the tag !include is not supported"},
      {one_step + "---\n" + one_step, "p.yaml:5:1: a second YAML document"},
      {"# old\rsteps:\r- op: flip\r", "lines end with CR alone"},
      {"steps:\n- op: flip\n\u00a0 axes: 0\n", "p.yaml:3:1: replace the no-break spaces"},
      {",", "not one YAML document"}};
  for (const auto& [yaml, words] : cases) expect_refused(yaml, words);
}

TEST(Load, ReadsFilesHoweverTheyWereSaved) {
  std::string utf16 = "\xff\xfe";
  for (const char letter : one_step) utf16 += {letter, '\0'};
  const TemporaryFolder folder;
  for (const std::string& text :
       {"\xef\xbb\xbf" + one_step, utf16, "---\n" + one_step + "...\n", one_step + "---\n",
        std::string("steps:\r\n- op: flip\r\n  axes:\r\n  - 0\r\n  - 1\r\n"),
        std::string("steps:\n- op:\tflip\t# why\n  axes: [0,\t1]  \n\n"),
        std::string(R"({"steps": [{"op": "flip", "axes": [0, 1]}]})")}) {
    const StepDescription step = load_pipeline(folder.write("p.yaml", text)).steps.at(0);
    EXPECT_EQ(step.op + to_string(step.arguments.at(0).value), "flip[0, 1]") << text;
  }
  EXPECT_THAT([&] { load_pipeline(folder / "absent.yaml"); }, is_refused("No such file"));
  EXPECT_THAT([&] { load_pipeline(folder.path()); }, is_refused("Is a directory"));
  EXPECT_THAT([&] { load_pipeline(folder.write("p.yaml", one_step + std::string(YamlLimits().bytes, '#'))); },
              is_refused("at most 1 MiB"));
}

TEST(Load, FollowsAnchorsAndMergeKeys) {
  const PipelineDescription pipeline = parse_pipeline(
      "steps:\n- &first {op: test_add, amount: &n 2, alone: true}\n- {<<: *first, amount: 3}\n"
      "- {op: flip, axes: *n}\n",
      "p.yaml");
  const Parameters merged(Registry::find(pipeline.steps[1].op).schema, pipeline.steps[1].arguments);
  EXPECT_EQ(merged.real("amount"), 3);
  EXPECT_TRUE(merged.boolean("alone"));
  EXPECT_EQ(to_string(pipeline.steps[2].arguments[0].value), "2");
  expect_refused("steps: &a [*a]", "inside what it names");
}

TEST(Load, RefusesWhatWouldGrowPastItsLimits) {
  std::string aliases = "vars:\n  a0: &a0 [x, x]\n";
  std::string variables = "vars:\n  a0: x\n";
  std::string chain = variables;
  for (int i = 1; i <= 40; ++i) {
    aliases += fmt::format("  a{0}: &a{0} [*a{1}, *a{1}]\n", i, i - 1);
    variables += fmt::format("  a{0}: ${{a{1}}}${{a{1}}}\n", i, i - 1);
    chain += fmt::format("  a{}: ${{a{}}}\n", i, i - 1);
  }
  expect_refused(aliases + one_step, "with its aliases written out");
  expect_refused(variables + "batch_size: ${a30}\n" + one_step, "with its variables written out");
  expect_refused(chain + "batch_size: ${a40}\n" + one_step, "more than 32 deep");
  expect_refused("steps: " + std::string(5000, '[') + std::string(5000, ']'), "more than 32 deep");
}

TEST(Load, NeverFailsButWithAMessageOnDamagedFiles) {
  const std::string whole =
      "version: 1\nvars: {a: &x [0, 1], b: '${a}'}\nsteps:\n- op: flip\n  axes: ${b}\n  out: [y]\n"
      "- {op: flip, axes: *x, in: {input: y}}\n";
  const std::string letters = "${}[]:,-&*!|>'\"#\n\t ?<%\\";
  Random random(2);
  int accepted = 0;
  for (int round = 0; round < 1000; ++round) {
    std::string text = whole;
    for (int edit = 0; edit <= round % 3; ++edit) {
      text[draw(random, 0, std::ssize(text) - 1)] = letters[draw(random, 0, std::ssize(letters) - 1)];
    }
    try {
      build_graph(parse_pipeline(text, "p.yaml"));
      ++accepted;
    } catch (const UsageError& error) {
      EXPECT_THAT(error.what(), testing::ContainsRegex("^p.yaml:[0-9]+:[0-9]+: ")) << text;
    }
  }
  EXPECT_GT(accepted, 0);
}

TEST(Variables, AreReplacedWithinText) {
  EXPECT_EQ(path_of("{a: '${b}/x', b: top}", "${a}/${b}.npy"), "top/x/top.npy");
  EXPECT_EQ(path_of("{a: '${b}/x', b: top}", "${a}", {{"b", "new"}}), "new/x");
  EXPECT_EQ(path_of("{}", "${pipeline_dir}/x"), "/jobs/x");
  EXPECT_EQ(path_of("{a: b}", "$a$${a}${a}$"), "$a${a}b$");
  setenv("FOVEAL_TEST_VARIABLE", "${a}: [", 1);
  EXPECT_EQ(path_of("{a: b}", "${env:FOVEAL_TEST_VARIABLE}"), "${a}: [");
  setenv("FOVEAL_TEST_VARIABLE", "", 1);
  EXPECT_THAT([] { path_of("{}", "${env:FOVEAL_TEST_VARIABLE}/x"); }, is_refused("is not set, or is empty"));
  unsetenv("FOVEAL_TEST_VARIABLE");
  EXPECT_EQ(path_of("{a: '${env:FOVEAL_TEST_VARIABLE}'}", "${a}", {{"a", "b"}}), "b");
}

TEST(Variables, KeepAnyFolderNameAsItIs) {
  for (const char* name :
       {"no",   "007", "a: b", "#1",  "a #1", "[old]", "[",    "{a}",        "*.jpg", "&x",  "!x",
        "null", "~",   "${b}", "$${", "- a",  " a ",   "it's", "'a' or 'b'", "a\nb",  "1e3", "\xff"}) {
    EXPECT_EQ(path_of("{a: x, b: '${a}'}", "${b}", {{"a", name}}), name);
    EXPECT_EQ(path_of("{a: x}", "${a}/y", {{"a", name}}), fmt::format("{}/y", name));
  }
  EXPECT_EQ(path_of("{a: x}", "${a}", {{"a", "'no'"}}), "no");
}

TEST(Variables, MayHoldLists) {
  const std::string yaml = "vars: {a: [0, '${b}'], b: W}\nsteps:\n- op: flip\n  axes: ${a}\n";
  EXPECT_EQ(first_value(yaml), "[0, W]");
  EXPECT_EQ(first_value(yaml, {{"a", "[H,-1]"}}), "[H, -1]");
  EXPECT_EQ(first_value(yaml, {{"a", "2"}}), "[2]");
  expect_refused(yaml, "the value of a:1:", {{"a", "[H,"}});
  EXPECT_THAT([] { path_of("{a: [1]}", "x/${a}"); }, is_refused("a is a list"));
}

TEST(Variables, NameTheMistake) {
  EXPECT_THAT([] { path_of("{input: x}", "${imput}"); },
              is_refused("p.yaml:4:9: unknown variable 'imput'; did you mean 'input'?"));
  EXPECT_THAT([] { path_of("{input: x}", "y", {{"inptu", "z"}}); }, is_refused("did you mean 'input'?"));
  EXPECT_THAT([] { path_of("{a: x}", "y", {{"a", "1"}, {"a", "2"}}); }, is_refused("given twice"));
  EXPECT_THAT([] { path_of("{a: '${b}', b: '${a}'}", "${a}"); }, is_refused("a cycle: a -> b -> a"));
  EXPECT_THAT([] { path_of("{a: }", "${a}"); }, is_refused("pass a=..."));
  EXPECT_THAT([] { path_of("{a: x}", "${a}/boxes", {{"a", ""}}); }, is_refused("a has no value"));
  EXPECT_THAT([] { path_of("{a: x}", "${a"); }, is_refused("no closing"));
}

TEST(YamlLimits, CanBeRaised) {
  const std::string deep = "steps: [{op: flip, axes: " + std::string(400, '[') + std::string(400, ']') + "}]";
  EXPECT_THAT([&] { parse_pipeline(deep, "p.yaml"); }, is_refused("more than 32 deep"));
  setenv("FOVEAL_YAML_LIMIT_FACTOR", "15", 1);
  EXPECT_NO_THROW(parse_pipeline(deep, "p.yaml"));
  setenv("FOVEAL_YAML_LIMIT_FACTOR", "-1", 1);
  EXPECT_THAT([&] { parse_pipeline(deep, "p.yaml"); }, is_refused("from 1 to 15"));
  unsetenv("FOVEAL_YAML_LIMIT_FACTOR");
}

}  // namespace
}  // namespace foveal::test
