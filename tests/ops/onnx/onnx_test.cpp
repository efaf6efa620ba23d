#include <sched.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <thread>

#include "core/pipeline/explain.hpp"
#include "core/pipeline/load.hpp"
#include "core/pipeline/run.hpp"
#include "core/plugin_loader.hpp"
#include "ops/io/npy.hpp"
#include "tests/ops/onnx/model_file.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/command.hpp"

namespace foveal::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

template <class Base>
class WithModels : public Base {
 protected:
  void SetUp() override {
    try {
      load_plugin("onnx");
    } catch (const UsageError& error) {
      ASSERT_THAT(error.what(), HasSubstr("built without ONNX Runtime"));
      GTEST_SKIP() << "this build has no ONNX Runtime";
    }
  }

  Arguments model(const std::vector<ModelValue>& inputs, const std::vector<ModelNode>& nodes,
                  const std::vector<ModelValue>& outputs) const {
    return {{"model", folder.write("m.onnx", model_file(inputs, nodes, outputs)).string()}};
  }

  Arguments negation(const Words& axes, DType dtype = DType::f32) const {
    return model({{"x", axes, dtype}}, {{"Neg", {"x"}, "y"}}, {{"y", axes, dtype}});
  }

  Arguments difference_and_sum() const {
    return model({{"a", {"N", "2"}}, {"b", {"N", "2"}}},
                 {{"Sub", {"a", "b"}, "difference"}, {"Add", {"a", "b"}, "sum"}},
                 {{"difference", {"N", "2"}}, {"sum", {"N", "2"}}});
  }

  PipelineDescription pipeline(const std::string& steps) const {
    return parse_pipeline("vars: {m: '${pipeline_dir}/m.onnx'}\nsteps:\n" + steps, folder / "p.yaml");
  }

  TemporaryFolder folder;
};

class Onnx : public WithModels<OnEveryBackend> {
 protected:
  // Of the first output.
  static Batch results_of(const Arguments& arguments, const Batch& batch, int shift = 0) {
    std::size_t outputs = 1;
    return run_guarded(*make_op("onnx", arguments, 1, outputs), context(), {batch}, 1, shift)[0];
  }
};
FOVEAL_ON_EVERY_BACKEND(Onnx);

using OnnxJob = WithModels<testing::Test>;

Tensor negated(const Tensor& tensor, DType dtype, const Dims& shape) {
  std::vector<double> values = values_of(tensor);
  for (double& value : values) value = -value;
  return tensor_of(dtype, shape, values);
}

Tensor load(const fs::path& file) { return read_npy_file(file, Context::of(Backend::serial)); }

TEST_P(Onnx, GivesEachSampleItsOwnResultWhateverTheBatches) {
  Random random(1);
  for (int round = 0; round < 40; ++round) {
    const auto batch = pick<std::string>(random, {"N", "1", "2", "3"});
    const bool ragged = draw(random, 0, 1) == 1;
    const bool own_n = draw(random, 0, 1) == 1;
    const auto dtype = pick<DType>(random, {DType::f32, DType::f16});
    const auto given = pick<DType>(random, {DType::f32, dtype});
    SCOPED_TRACE(fmt::format("round {}, batch {}", round, batch));
    Batch samples(draw(random, 1, 7));
    std::vector<Dims> shapes;
    for (Sample& sample : samples) {
      const Index height = ragged ? draw(random, 3, 4) : 3;
      shapes.push_back({own_n ? draw(random, 0, 4) : 1, 2, height, 5});
      sample.tensor = own_n ? random_tensor(random, given, shapes.back(), "NCHW")
                            : random_tensor(random, given, {2, height, 5}, "CHW");
    }
    const Batch results =
        results_of(negation({batch, "2", ragged ? "H" : "3", "5"}, dtype), samples, round % 2);
    for (std::size_t i = 0; i < samples.size(); ++i) {
      EXPECT_TRUE(is_close(results[i].tensor, negated(samples[i].tensor, dtype, shapes[i])));
    }
  }
}

TEST_P(Onnx, CallsTheModelOnceABatchAndInPlaceWhereItCan) {
  const auto calls = [&](const std::string& batch) {
    Batch samples(5, {Tensor::describe(DType::f32, {4})});
    allocate_samples(context(), Memory::host, samples);
    std::fill_n(samples[0].tensor.as<float>(), 20, 1.0F);
    const LaunchTrace trace;
    Arguments arguments = negation({batch, "4"});
    arguments.push_back({"provider", "cpu"});
    call_batched("onnx", context(), {&samples, 1}, arguments);
    std::vector<std::pair<Index, bool>> rows;
    for (const Launch& launch : trace.launches()) {
      rows.emplace_back(launch.items, std::string_view(launch.kernel.why).ends_with("in place"));
    }
    return rows;
  };
  const bool in_place = !context().is_gpu();
  EXPECT_THAT(calls("N"), ElementsAre(std::pair(5, in_place)));
  EXPECT_THAT(calls("2"), ElementsAre(std::pair(2, in_place), std::pair(2, in_place), std::pair(2, false)));
}

TEST_P(Onnx, FindsLengthsThatTheModelLeavesOpenOrMisnames) {
  const ModelNode pool{"MaxPool", {"x"}, "y", {{"kernel_shape", {2}}, {"strides", {2}}}};
  const Batch results = results_of(model({{"x", {"N", "1", "W"}}}, {pool}, {{"y", {"N", "1", "W"}}}),
                                   {{tensor_of(DType::f32, {1, 4}, {1, 2, 4, 3}, "CW")},
                                    {tensor_of(DType::f32, {1, 7}, {5, 6, 8, 7, 0, 9, 99}, "CW")}});
  EXPECT_TRUE(is_close(results[0].tensor, tensor_of(DType::f32, {1, 1, 2}, {2, 4})));
  EXPECT_TRUE(is_close(results[1].tensor, tensor_of(DType::f32, {1, 1, 3}, {6, 8, 9})));
}

TEST_P(Onnx, NeverJoinsSamplesThatTheModelWouldMix) {
  const ModelNode maximum{"ReduceMax", {"x"}, "y", {{"axes", {0}}}};
  const Arguments arguments = model({{"x", {"P", "2"}}}, {maximum}, {{"y", {"1", "2"}}});
  const Batch clouds = results_of(arguments, {{tensor_of(DType::f32, {2, 2}, {1, 4, 3, 2})},
                                              {tensor_of(DType::f32, {2, 2}, {8, 5, 6, 7})}});
  EXPECT_THAT(values_of(clouds[0].tensor), ElementsAre(3, 4));
  EXPECT_THAT(values_of(clouds[1].tensor), ElementsAre(8, 7));
  const Batch points =
      results_of(arguments, {{tensor_of(DType::f32, {2}, {1, 4})}, {tensor_of(DType::f32, {2}, {3, 2})}});
  EXPECT_THAT(values_of(points[0].tensor), ElementsAre(1, 4));
  EXPECT_THAT(values_of(points[1].tensor), ElementsAre(3, 2));
}

TEST_P(Onnx, RefusesOutputsWhoseShapeDependsOnTheData) {
  const ModelValue x{"x", {"1", "3"}};
  const ModelValue places{"y", {"2", "K"}, DType::i64};
  const Batch input{{tensor_of(DType::f32, {3}, {1, 0, 2})}};
  EXPECT_THAT([&] { results_of(model({x}, {{"NonZero", {"x"}, "y"}}, {places}), input); },
              is_refused("'y' is 2x2 for the batch of the input, where 2x3 was expected"));
  EXPECT_THAT(
      [&] { results_of(model({x}, {{"Log", {"x"}, "z"}, {"NonZero", {"z"}, "y"}}, {places}), input); },
      is_refused("'y' is empty for a blank input"));
}

TEST_P(Onnx, TellsOfAGpuJobWhoseModelRunsOnTheCpu) {
  negation({"N", "2"});
  const Plan plan(pipeline("- {op: onnx, model: '${m}', provider: cpu}\n"), {.backend = GetParam()});
  ASSERT_EQ(plan.notices().size(), context().is_gpu() ? 1U : 0U);
  EXPECT_EQ(explain_plan(plan).contains("step 1 (onnx): the model runs on the CPU"), context().is_gpu());

  write_npy_file(folder / "a.npy", tensor_of(DType::f32, {2}, {1, 2}));
  folder.write("p.yaml",
               "steps:\n- {op: read_npy, path: a.npy}\n- {op: onnx, model: m.onnx, provider: cpu}\n");
  const Outcome outcome =
      run_foveal(folder, {"run", "p.yaml", "--backend", std::string(name_of(GetParam()))});
  EXPECT_EQ(outcome.exit, 0);
  EXPECT_EQ(outcome.err, context().is_gpu() ? "foveal: p.yaml:3:3: step 2 (onnx): the model runs on the CPU, "
                                              "although this is a GPU job: provider is cpu\n"
                                            : "");
}

TEST_P(Onnx, GivesTheRealDetectorsSavedHeads) {
  FOVEAL_NEEDS_TEST_DATA();
  fs::create_symlink(fs::absolute(test_data() / "detector/yolo-fastest-1.1-xl.onnx"), folder / "m.onnx");
  const Plan plan(pipeline("- op: to_tensor\n- {op: onnx, model: '${m}', provider: cpu}\n"),
                  {.backend = GetParam()});
  const std::vector<fs::path> photos{test_data() / "reference/000000017627",
                                     test_data() / "reference/000000303818"};
  Batch images;
  for (const fs::path& photo : photos) {
    images.push_back({load(photo / "resized_rgb.npy")});
    images.back().tensor.layout = Layout("HWC");
  }
  const Batches heads = select(plan.execute({images}), plan.graph().results);
  for (std::size_t i = 0; i < photos.size(); ++i) {
    for (const auto& [port, name] : {std::pair{0, "head_s32.npy"}, {1, "head_s16.npy"}}) {
      const Tensor head = dense_in(context(), Memory::host, heads[port][i].tensor);
      EXPECT_TRUE(is_close(head, load(photos[i] / name), 0, 2e-4));
    }
  }
}

// The resize's rounding decides near ties between neighbouring boxes. The two references differ in just that,
// so the confident detections on which they agree must be found.
TEST_F(OnnxJob, FindsWhatTheReferenceFindsInRealPhotos) {
  FOVEAL_NEEDS_TEST_DATA();
  const std::string data = fs::absolute(test_data());
  const Outcome outcome =
      run_foveal(folder, {"run", data + "/../pipelines/detect_coco.yaml", "input=" + data + "/coco/images",
                          "model=" + data + "/detector/yolo-fastest-1.1-xl.onnx"});
  ASSERT_EQ(outcome.exit, 0) << outcome.err;
  using Json = nlohmann::json;
  const Json found = Json::parse(content_of(folder / "detections.json"));
  const Json second = Json::parse(content_of(data + "/reference/detections_float_resize.json"));
  const auto near = [](const Json& a, const Json& b) {
    return std::abs(a.get<double>() - b.get<double>()) < 3;
  };
  int compared = 0;
  for (const Json& wanted : Json::parse(content_of(data + "/reference/detections.json"))) {
    const auto matches = [&](const Json& own) {
      return own["image_id"] == wanted["image_id"] && own["category_id"] == wanted["category_id"] &&
             std::equal(own["bbox"].begin(), own["bbox"].end(), wanted["bbox"].begin(), near);
    };
    if (wanted["score"].get<double>() < 0.6 || std::none_of(second.begin(), second.end(), matches)) continue;
    ++compared;
    EXPECT_TRUE(std::any_of(found.begin(), found.end(), matches)) << wanted.dump();
  }
  EXPECT_GT(compared, 30);
}

TEST_F(OnnxJob, RecordsTheImageThatTheModelSawAndNamesTheOutputsAxes) {
  model({{"scale", {"N", "1", "1", "1"}}, {"x", {"N", "3", "H", "W"}}}, {{"Mul", {"x", "scale"}, "y"}},
        {{"y", {"N", "3", "H", "W"}}});
  const Plan plan(pipeline("- {op: onnx, model: '${m}', layout: nchw}\n"));
  Sample image{Tensor::describe(DType::f32, {3, 4, 6}, Layout("CHW"))};
  image.geometry.add_step('H', 8, 0.5, 0);
  const Batches inputs{{{Tensor::describe(DType::f32, {1, 1, 1})}}, {image}};
  const Sample output = plan.infer(inputs)[plan.graph().results[0]][0];
  EXPECT_EQ(to_string(output.tensor), "f32 NCHW 1x3x4x6");
  EXPECT_EQ(output.geometry.y.source_length, 8);
  EXPECT_EQ(output.geometry.y.model_length, 4);
  EXPECT_EQ(output.geometry.x.model_length, 6);
}

TEST_F(OnnxJob, LosesTheFrameWhereBoxesCouldBeInAnother) {
  const auto is_lost = [&](const Batches& inputs) {
    const Plan plan(pipeline("- {op: onnx, model: '${m}'}\n"));
    return plan.infer(inputs)[plan.graph().results[0]][0].geometry.lost != nullptr;
  };
  const auto image = [](const char* layout) {
    return Sample{Tensor::describe(DType::f32, {3, 4, 6}, Layout(layout))};
  };
  const auto from_model = [](const Dims& shape) {
    Sample output{Tensor::describe(DType::f32, shape)};
    output.geometry.enter_model(4, 6);
    return output;
  };
  negation({"N", "C", "H", "W"});
  EXPECT_FALSE(is_lost({{image("CHW")}}));
  EXPECT_TRUE(is_lost({{image("CWH")}}));
  EXPECT_FALSE(is_lost({{from_model({1, 3, 4, 6})}}));
  EXPECT_FALSE(is_lost({{from_model({1, 16, 2, 3})}}));
  EXPECT_TRUE(is_lost({{from_model({1, 3, 8, 12})}}));

  model({{"x", {"N", "3", "4", "6"}}, {"size", {"N", "2"}}}, {{"Neg", {"x"}, "y"}},
        {{"y", {"N", "3", "4", "6"}}});
  EXPECT_TRUE(is_lost({{image("CHW")}, {{Tensor::describe(DType::f32, {2})}}}));
}

TEST_F(OnnxJob, WiresTheModelsPortsByNameOrInOrder) {
  difference_and_sum();
  const auto result = [&](const std::string& wiring, const std::string& next = "") {
    const Plan plan(pipeline("- {op: test_add, amount: 0, out: one}\n- {op: test_add, amount: 9, out: ten}\n"
                             "- {op: onnx, model: '${m}', " +
                             wiring + "}\n- {op: test_add, amount: 0" + next + "}\n"),
                    {.backend = Backend::serial});
    const Values values = plan.execute({{{tensor_of(DType::f32, {2}, {1, 1})}}});
    return values_of(values[plan.graph().results[0]][0].tensor)[0];
  };
  EXPECT_EQ(result("in: [one, ten]"), -9);
  EXPECT_EQ(result("in: {b: one, a: ten}"), 9);
  EXPECT_EQ(result("in: [one, ten], out: [p, q]", ", in: q"), 11);
  EXPECT_EQ(result("in: [one, ten], out: {sum: p}"), 11);
  EXPECT_EQ(result("in: [one, ten], out: {sum: p, difference: q}", ", in: q"), -9);
  EXPECT_EQ(result("in: [one, ten], out: [sum, difference]", ", in: sum"), 11);
  EXPECT_THAT([&] { result("in: [one, ten], out: [sum, q]"); }, is_refused("sum is meant twice"));
  EXPECT_THAT([&] { result("in: [one, ten], out: {summ: p}"); }, is_refused("did you mean 'sum'?"));
  EXPECT_THAT([&] { result("in: {a: one, c: ten}"); }, is_refused("the ports are [a, b]"));
  EXPECT_THAT([&] { result("out: p"); }, is_refused("it needs 2 inputs"));
}

TEST_F(OnnxJob, RunsAsOneOpOnFiles) {
  difference_and_sum();
  write_npy_file(folder / "a.npy", tensor_of(DType::f32, {2, 2}, {10, 20, 30, 40}));
  write_npy_file(folder / "b.npy", tensor_of(DType::f32, {2, 2}, {1, 2, 3, 4}));
  Words words{"op", "onnx", "model=m.onnx", "--in", "b=b.npy", "a.npy", "-o", "d.npy", "-o", "s.npy"};
  ASSERT_EQ(run_foveal(folder, words).exit, 0);
  EXPECT_THAT(values_of(load(folder / "d.npy")), ElementsAre(9, 18, 27, 36));
  EXPECT_THAT(values_of(load(folder / "s.npy")), ElementsAre(11, 22, 33, 44));
  words.insert(words.end(), {"-o", "third.npy"});
  EXPECT_THAT(run_foveal(folder, words).err, HasSubstr("outputs (difference, sum), not 3"));
}

TEST_F(OnnxJob, RefusesAWrongShapeOrDtypeBeforeAnyWork) {
  negation({"N", "3", "8", "8"});
  const auto plan = [&](const std::string& steps) {
    return Plan(pipeline("- {op: read_images, path: nowhere}\n" + steps + "- {op: onnx, model: '${m}'}\n"));
  };
  const std::string expects = "the model's input 'x' is f32 [N, 3, 8, 8], but every input ";
  EXPECT_THAT([&] { plan("- {op: resize, size: 9}\n- op: to_tensor\n"); },
              is_refused(expects + "is CHW 3x9x9"));
  // A TIFF may hold floats, so this shows only once the files are listed.
  const std::string jpeg = folder.write("unread.jpg", "");
  const Plan uncast(pipeline("- {op: read_images, path: '" + jpeg + "'}\n- {op: onnx, model: '${m}'}\n"));
  RunReport report;
  EXPECT_THAT([&] { run_pipeline(uncast, {}, report); }, is_refused(expects + "holds integers"));
  EXPECT_THAT([&] { plan("- {op: resize, size: 8}\n- {op: cast, dtype: f32}\n"); },
              is_refused(expects + "is HWC 8x8x3; transpose"));

  const Tensor five = tensor_of(DType::f32, {5, 1}, {1, 2, 3, 4, 5});
  EXPECT_THAT([&] { call("onnx", {five}, negation({"2", "1"})); }, is_refused("a layout that starts with N"));
  EXPECT_THAT([&] { call("onnx", {five}, negation({"N", "1"}, DType::i32)); },
              is_refused("i32 [N, 1], but the input holds f32"));
}

TEST_F(OnnxJob, SkipsAnInputOfASizeOnWhichTheModelFails) {
  const ModelNode product{"MatMul", {"x", "x"}, "y"};
  model({{"x", {"N", "H", "W"}}}, {product}, {{"y", {"N", "H", "W"}}});
  write_npy_file(folder / "in/oblong.npy", tensor_of(DType::f32, {1, 2}, {1, 2}));
  write_npy_file(folder / "in/square.npy", tensor_of(DType::f32, {2, 2}, {1, 2, 3, 4}));
  folder.write("p.yaml",
               "steps: [{op: read_npy, path: in}, {op: onnx, model: m.onnx}, {op: write_npy, path: out}]");
  const Outcome outcome = run_foveal(folder, {"run", "p.yaml", "--backend", "serial"});
  EXPECT_EQ(outcome.exit, 3);
  EXPECT_THAT(outcome.err, HasSubstr("oblong.npy is 1x2, on which the model fails"));
  EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << "the runtime's own log must stay quiet";
  EXPECT_THAT(values_of(load(folder / "out/square.npy")), ElementsAre(7, 10, 15, 22));
}

TEST_F(OnnxJob, RefusesAMissingOrDamagedModel) {
  negation({"N", "2"});
  folder.write("cut.onnx", content_of(folder / "m.onnx").substr(0, 20));
  folder.write("empty.onnx", "");
  folder.write("odd.onnx", model_file({{"x", {"1"}}}, {{"Levitate", {"x"}, "y"}}, {{"y", {"1"}}}));
  const std::vector<std::pair<std::string, std::string>> cases{
      {"none.onnx", "there is no model file none.onnx"},
      {"cut.onnx", "damaged, or is not an ONNX file"},
      {"empty.onnx", "cannot load the model empty.onnx"},
      {"odd.onnx", "Levitate"}};
  for (const auto& [file, message] : cases) {
    folder.write("p.yaml",
                 fmt::format("steps:\n- {{op: read_npy, path: in}}\n- {{op: onnx, model: {}}}\n", file));
    const Outcome outcome = run_foveal(folder, {"run", "p.yaml"});
    EXPECT_EQ(outcome.exit, 2);
    EXPECT_THAT(outcome.err, testing::StartsWith("foveal: p.yaml:3:21: step 2 (onnx): "));
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

std::set<int> threads_of_process() {
  std::set<int> threads;
  for (const auto& entry : fs::directory_iterator("/proc/self/task")) {
    threads.insert(std::stoi(entry.path().filename()));
  }
  return threads;
}

int cores_of(int thread) {
  cpu_set_t cores{};
  sched_getaffinity(thread, sizeof cores, &cores);
  return CPU_COUNT(&cores);
}

// From a thread that is bound to one core, as under OMP_PROC_BIND.
TEST_P(Onnx, TakesAsManyThreadsAsTheJobOnAllOfItsCores) {
  Arguments arguments = negation({"N", "2"});
  arguments.push_back({"provider", "cpu"});
  std::size_t outputs = 1;
  const auto op = make_op("onnx", arguments, 1, outputs);
  const Context& job = context();
  const int cores = cores_of(0);
  std::thread([&] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    const std::set<int> before = threads_of_process();
    op->notice(job);
    int threads = 1;
    for (const int thread : threads_of_process()) {
      if (before.contains(thread)) continue;
      ++threads;
      EXPECT_GE(cores_of(thread), cores);
    }
    EXPECT_EQ(threads, GetParam() == Backend::serial ? 1 : runtime_info().host_threads);
    EXPECT_EQ(cores_of(0), 1);
  }).join();
}

}  // namespace
}  // namespace foveal::test
