#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "core/pipeline/run.hpp"
#include "ops/io/npy.hpp"
#include "tests/ops/io/steps.hpp"
#include "tests/support/detections.hpp"

namespace foveal::test {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;

// A 100x200 source, halved, mirrored, and put under 10 rows of padding.
const Geometry mirrored{.y = {0.5, 10, 100, 70}, .x = {-0.5, 100, 200, 100}};
const Geometry untouched{.y = {1, 0, 100, 100}, .x = {1, 0, 200, 200}};

class WriteDetections : public testing::Test {
 protected:
  // The file's text, for one input.
  std::string written(const std::string& format, const Sample& sample, Arguments arguments = {}) const {
    const TemporaryFolder out;
    arguments.push_back({"format", format});
    const auto writer = make_writer("write_detections", out / "result", arguments);
    const Batches inputs{{sample}};

    writer->check({inputs, 0});
    const std::string entry = writer->write({inputs, 0});
    const std::optional<CommonFile> common = writer->common_file();
    return common ? common->head + entry + common->tail
                  : content_of(writer->destination(*sample.source).value_or(""));
  }

  static Sample sample(const std::string& name, const std::vector<Detection>& boxes,
                       const Geometry& geometry = untouched) {
    return {detection_tensor({boxes}, 8), std::make_shared<const Source>(Source{name, name}), geometry};
  }

  Json first_coco(const Sample& input, const Arguments& arguments = {}) const {
    return Json::parse(written("coco", input, arguments)).at(0);
  }

  TemporaryFolder folder;
  const Detection any = detected(1, 2, 3, 4);
};

TEST_F(WriteDetections, GivesSourcePixelsInEveryFormat) {
  const Sample input = sample("day 1/042.jpg", {detected(50, 20, 87.5, 47.5, 0.9, 1)}, mirrored);
  const Arguments named{{"class_names", Value::list({"cat", "dog"})},
                        {"category_ids", Value::list({17, 18})}};
  EXPECT_EQ(Json::parse(written("coco", input)),
            Json::parse(R"([{"image_id":42,"category_id":1,"bbox":[25,20,75,55],"score":0.9}])"));
  EXPECT_EQ(first_coco(input, named)["category_id"], 18);
  EXPECT_EQ(first_coco(input, named)["category_name"], "dog");
  EXPECT_EQ(written("yolo", input, named), "1 0.3125 0.475 0.375 0.55 0.9\n");
  EXPECT_EQ(written("yolo", input, {{"yolo_scores", false}}), "1 0.3125 0.475 0.375 0.55\n");
  EXPECT_EQ(written("csv", input), "path,x1,y1,x2,y2,score,class\n\"day 1/042.jpg\",25,20,100,75,0.9,1\n");
  EXPECT_EQ(
      written("csv", input, named),
      "path,x1,y1,x2,y2,score,class,category_id,name\n\"day 1/042.jpg\",25,20,100,75,0.9,1,18,\"dog\"\n");
  EXPECT_EQ(Json::parse(written("jsonl", input, named)),
            Json::parse(R"({"path":"day 1/042.jpg","height":100,"width":200,
      "cut":false,"detections":[{"box":[25,20,100,75],"score":0.9,"class":1,"category_id":18,"name":"dog"}]})"));
}

TEST_F(WriteDetections, KeepsYoloBoxesWithinTheImage) {
  EXPECT_EQ(written("yolo", sample("a.jpg", {detected(-40, 50, 100, 300)})), "0 0.25 0.75 0.5 0.5 0.5\n");
}

TEST_F(WriteDetections, WritesAnImageWithoutDetections) {
  EXPECT_EQ(Json::parse(written("coco", sample("a.jpg", {}))), Json::array());
  EXPECT_EQ(Json::parse(written("jsonl", sample("a.jpg", {})))["detections"], Json::array());
  EXPECT_EQ(written("csv", sample("a.jpg", {})), "path,x1,y1,x2,y2,score,class\n");
}

TEST_F(WriteDetections, MakesAnIdAnIntegerOnlyWhereTheStemIsOne) {
  const std::vector<std::pair<std::string, Json>> cases{{"000.jpg", 0},     {"a/007.jpg", 7},
                                                        {"-7.jpg", "-7"},   {"1e3.jpg", "1e3"},
                                                        {"1.5.jpg", "1.5"}, {"7 .jpg", "7 "}};
  for (const auto& [name, id] : cases) EXPECT_EQ(first_coco(sample(name, {any}))["image_id"], id);
  EXPECT_EQ(first_coco(sample("a/007.jpg", {any}), {{"image_id", "path"}})["image_id"], "a/007.jpg");
}

TEST_F(WriteDetections, KeepsNamesPlainText) {
  const std::string name = "=a\",\n\\\x01\xff\xC3\xA9.jpg";
  const std::string read_back = "=a\",\n\\\x01\uFFFD\u00E9.jpg";
  const Arguments named{{"class_names", Value::list({name, name})}};
  const std::string line = written("jsonl", sample(name, {any}), named);
  EXPECT_EQ(std::ranges::count(line, '\n'), 1);
  EXPECT_EQ(Json::parse(line)["path"], read_back);
  EXPECT_EQ(Json::parse(line)["detections"][0]["name"], read_back);
  EXPECT_EQ(first_coco(sample(name, {any}), {{"image_id", "path"}})["image_id"], read_back);
  const std::string cell = "\"'=a\"\",\n\\\x01\uFFFD\u00E9.jpg\"";
  EXPECT_THAT(written("csv", sample(name, {any}), named),
              testing::EndsWith(cell + ",1,2,3,4,0.5,0," + cell + "\n"));
  for (const std::string start : {"+", "-", "@", "\t", "\r", "'", "  ="})
    EXPECT_THAT(written("csv", sample(start + "1.jpg", {any})), HasSubstr("\n\"'" + start + "1.jpg\","));
  EXPECT_THAT(written("csv", sample("a=1.jpg", {any})), HasSubstr("\n\"a=1.jpg\","));
}

TEST_F(WriteDetections, StaysValidWithNumbersThatAreNotFinite) {
  const Sample input =
      sample("a.jpg", {detected(1, NAN, INFINITY, 4, INFINITY), detected(-3e38, 0, 3e38, 1)});
  const Json coco = Json::parse(written("coco", input));
  for (const Json& result : coco) EXPECT_EQ(result["bbox"], Json::parse("[0,0,0,0]"));
  EXPECT_GT(coco.at(0)["score"].get<double>(), 3e38);
  EXPECT_EQ(Json::parse(written("jsonl", input))["detections"][0],
            Json::parse(R"({"box":[1,null,null,4],"score":null,"class":0})"));
  EXPECT_THAT(written("csv", input), HasSubstr("\"a.jpg\",1,,,4,,0\n"));
  EXPECT_THAT(written("yolo", input), testing::StartsWith("0 0 0 0 0 3.4"));
}

TEST_F(WriteDetections, ReadsClassNamesAsEditorsSaveThem) {
  const auto second_name = [&](const std::string& file, std::string_view content) {
    return first_coco(sample("a.jpg", {detected(1, 2, 3, 4, 0.5, 1)}),
                      {{"class_names", folder.write(file, content).string()}})["category_name"];
  };
  for (const char* content : {"cat\nhot dog",
                              "\xEF\xBB\xBF"
                              "cat\r\nhot dog\r\n\r\n \r\n",
                              "cat \r\thot dog \r"})
    EXPECT_EQ(second_name("labels", content), "hot dog");
  EXPECT_THAT([&] { second_name("a.txt", "cat\r\n\r\ndog\r\n"); }, is_refused("line 2 of"));
  EXPECT_THAT([&] { second_name("a.txt", "cat\ncaf\xE9\n"); }, is_refused("is not UTF-8"));
  EXPECT_THAT(
      [&] {
        second_name("a.txt", std::string("\xFF\xFE"
                                         "a\0",
                                         4));
      },
      is_refused("UTF-16"));
  EXPECT_THAT([&] { second_name("a.txt", "\n"); }, is_refused("no names"));
  EXPECT_THAT([&] { second_name("data.yaml", "names:\n  0: cat\n"); }, is_refused("one name a line"));
  EXPECT_THAT([&] { first_coco(sample("a.jpg", {any}), {{"class_names", "absent.names"}}); },
              is_refused("cannot be opened"));
  EXPECT_EQ(first_coco(sample("a.jpg", {any}), {{"class_names", "St. Bernard"}})["category_name"],
            "St. Bernard");
}

TEST_F(WriteDetections, RefusesWhatItCannotWriteTruly) {
  const Sample third = sample("a.jpg", {detected(1, 2, 3, 4, 0.5, 2)});
  for (const std::string list : {"class_names", "category_ids"}) {
    EXPECT_THAT(([&] { written("csv", third, {{list, Value::list({5, 6})}}); }),
                testing::ThrowsMessage<std::runtime_error>(
                    HasSubstr("class 2, but " + list + " covers only classes 0 to 1")));
  }
  EXPECT_THAT(([&] { written("csv", third, {{"class_names", "a"}, {"category_ids", Value::list({5, 6})}}); }),
              is_refused("2 category_ids and 1 class_names"));
  EXPECT_THAT([&] { written("coco", sample("a.jpg", {any}, {.y = {}, .x = {}, .lost = "of a step"})); },
              is_refused("because of a step"));
  EXPECT_THAT([&] { written("yolo", sample("a.jpg", {any}, {})); }, is_refused("size of the source"));
  EXPECT_THAT([&] { written("coco", {detection_tensor({{}, {}}, 1), third.source}); },
              is_refused("one image an input"));
  EXPECT_THAT([&] { written("coco", {tensor_of(DType::f32, {1}, {0}), third.source}); },
              is_refused("an earlier nms step"));
  for (const fs::path& path : {folder.path(), folder / "new/", folder / "new/.."})
    EXPECT_THAT([&] { make_writer("write_detections", path, {{"format", "csv"}}); },
                is_refused("must name a file"));
}

class DetectionJobs : public testing::TestWithParam<Backend> {
 protected:
  // An end2end model's output, with boxes that do not touch.
  void add_input(const std::string& name, Index boxes, DType dtype = DType::f32) const {
    std::vector<double> values;
    for (Index i = 0; i <= boxes; ++i) {
      const auto x = static_cast<double>(2 * i);
      values.insert(values.end(), {x, 0, x + 1, 1, i < boxes ? 0.5 : 0, 0});
    }
    write_npy_file(folder / "in" / name, tensor_of(dtype, {boxes + 1, 6}, values));
  }

  StepDescription writer(const std::string& format, const std::string& path = "out/d.json") const {
    return {"write_detections", {{"format", format}, {"path", (folder / path).string()}}};
  }

  PipelineDescription job(const std::vector<StepDescription>& ending, Index batch_size = 16) const {
    PipelineDescription pipeline{.steps = {{"read_npy", {{"path", (folder / "in").string()}}},
                                           {"yolo_decode", {{"format", "end2end"}, {"class_num", 2}}},
                                           {"nms", {{"max_detections", 4}}}},
                                 .batch_size = batch_size,
                                 .backend = GetParam()};
    pipeline.steps.insert(pipeline.steps.end(), ending.begin(), ending.end());
    return pipeline;
  }

  static RunReport run(const PipelineDescription& pipeline, const RunOptions& options = {}) {
    RunReport report;
    run_pipeline(Plan(pipeline), options, report);
    return report;
  }

  std::vector<Json> lines(const std::string& name = "out/d.json") const {
    std::vector<Json> result;
    std::istringstream text(content_of(folder / name));
    for (std::string line; std::getline(text, line);) result.push_back(Json::parse(line));
    return result;
  }

  TemporaryFolder folder;
};

FOVEAL_ON_EVERY_BACKEND(DetectionJobs);

TEST_P(DetectionJobs, NeverLeaveAMixOfOldAndNew) {
  add_input("a.npy", 1);
  add_input("b.npy", 1);
  const PipelineDescription arrays = job({{"write_npy", {{"path", (folder / "arrays").string()}}}});
  run(arrays);
  folder.write("in/b.npy", "");
  EXPECT_EQ(run(arrays, {.overwrite = true}).skipped.size(), 1U);
  EXPECT_TRUE(std::filesystem::exists(folder / "arrays/a.npy"));
  EXPECT_FALSE(std::filesystem::exists(folder / "arrays/b.npy"));
}

TEST_P(DetectionJobs, MayChangeOnceTheirResultsAreRemoved) {
  add_input("a.npy", 1);
  add_input("b.npy", 1);
  const auto changed = [&] { run(job({writer("jsonl")})); };
  run(job({writer("coco")}), {.shard = 0, .shard_count = 2});
  EXPECT_THAT(changed, is_refused("differs"));
  run(job({writer("coco")}));
  EXPECT_THAT(changed, is_refused("differs"));
  fs::remove(folder / "out/d.json");
  changed();
  changed();
  EXPECT_EQ(lines().size(), 2U);
}

TEST_P(DetectionJobs, NeverReplaceAFileThatAStepReads) {
  add_input("a.npy", 1);
  StepDescription step = writer("csv", "my.names");
  step.arguments.push_back({"class_names", folder.write("my.names", "cat\ndog\n").string()});
  EXPECT_THAT(([&] { run(job({step}), {.overwrite = true}); }), is_refused("would replace an input"));
  step.arguments.back().value = "my.name";
  EXPECT_THAT([&] { run(job({step})); }, is_refused("my.name"));
}

TEST_P(DetectionJobs, KeepTheInputsOrderAtAnyBatchSize) {
  Random random(3);
  std::vector<Index> counts;  // -1 for a damaged file
  for (int i = 10; i < 50; ++i) {
    counts.push_back(i == 10 || i == 49 ? -1 : draw(random, -1, 6));
    if (counts.back() < 0) folder.write(fmt::format("in/{}.npy", i), "damaged");
    // Two dtypes make two batches of one reading, out of order.
    if (counts.back() >= 0)
      add_input(fmt::format("{}.npy", i), counts.back(), pick<DType>(random, {DType::f32, DType::f16}));
  }
  for (const Index batch_size : {1, 7, 64}) {
    const RunReport report =
        run(job({writer("jsonl"), writer("coco", "coco.json")}, batch_size), {.overwrite = true});
    EXPECT_EQ(report.images_cut, std::ranges::count_if(counts, [](Index count) { return count > 4; }));
    const std::vector<Json> found = lines();
    ASSERT_EQ(found.size(), counts.size());
    std::vector<Index> expected_ids;
    for (Index i = 0; i < std::ssize(counts); ++i) {
      const Index kept = std::clamp<Index>(counts[i], 0, 4);
      EXPECT_EQ(found[i]["path"], fmt::format("{}.npy", 10 + i));
      EXPECT_EQ(found[i].contains("error"), counts[i] < 0);
      EXPECT_EQ(found[i].value("cut", false), counts[i] > 4);
      EXPECT_EQ(found[i]["detections"].size(), kept);
      expected_ids.insert(expected_ids.end(), kept, 10 + i);
    }
    std::vector<Index> ids;
    for (const Json& result : Json::parse(content_of(folder / "coco.json")))
      ids.push_back(result["image_id"].get<Index>());
    EXPECT_EQ(ids, expected_ids);
  }
}

TEST_P(DetectionJobs, CountACutImageOnceWhateverReadsIt) {
  add_input("a.npy", 5);
  add_input("b.npy", 4);
  EXPECT_EQ(run(job({})).images_cut, 1);
  EXPECT_EQ(run(job({{"restore_boxes"}, writer("csv")})).images_cut, 1);
}

TEST_P(DetectionJobs, RefuseTwoInputsWithOneIdBeforeAnyWork) {
  for (const auto& [first, second] :
       {std::pair("cam1/IMG_1.npy", "cam2/IMG_1.npy"), std::pair("007.npy", "7.npy")}) {
    fs::remove_all(folder.path());
    add_input(first, 1);
    add_input(second, 1);
    PipelineDescription pipeline = job({writer("coco")});
    EXPECT_THAT([&] { run(pipeline); }, is_refused("image_id: path"));
    EXPECT_THAT(([&] { run(pipeline, {.shard = 1, .shard_count = 2}); }), is_refused(first));
    EXPECT_FALSE(fs::exists(folder / "out"));
    pipeline.steps.back().arguments.push_back({"image_id", "path"});
    EXPECT_EQ(run(pipeline).done, 2);
    EXPECT_EQ(run(job({writer("csv", "d.csv")})).done, 2);
  }
}

TEST_P(DetectionJobs, EndAsOneFileWhenTheLastShardIsDone) {
  add_input("a.npy", 1);
  add_input("b.npy", 1, DType::u8);  // which the pipeline cannot take
  add_input("c.npy", 2);
  const PipelineDescription pipeline = job({writer("jsonl")});
  for (const Index shard : {3, 2, 1}) {
    EXPECT_EQ(run(pipeline, {.shard = shard, .shard_count = 4}).awaited, shard);
    EXPECT_FALSE(fs::exists(folder / "out/d.json"));
  }
  EXPECT_EQ(run(pipeline, {.shard = 0, .shard_count = 4}).awaited, 0);
  run(job({writer("jsonl", "alone.json")}));
  EXPECT_EQ(lines().size(), 3U);
  EXPECT_EQ(lines(), lines("alone.json"));

  add_input("c.npy", 3);
  EXPECT_EQ(run(pipeline, {.shard = 1, .shard_count = 2}).awaited, 1);

  folder.write("out/d.json", "corrected");
  EXPECT_THAT([&] { run(pipeline); }, is_refused("--overwrite"));
}

TEST_P(DetectionJobs, KeepTheResultsOfInputsPastALimit) {
  for (const char* name : {"a.npy", "b.npy", "d.npy"}) add_input(name, 1);
  folder.write("in/c.npy", "damaged");
  const PipelineDescription pipeline = job({writer("jsonl")});
  run(pipeline, {.limit = 1});
  EXPECT_EQ(lines().size(), 1U);
  run(pipeline);
  const std::vector<Json> all = lines();
  ASSERT_EQ(all.size(), 4U);
  for (const Index limit : {0, 1, 3}) {
    run(pipeline, {.limit = limit});
    EXPECT_EQ(lines(), all);
    run(pipeline, {.shard = 1, .shard_count = 2, .limit = limit});
    EXPECT_EQ(lines(), all);
  }

  add_input("a.npy", 2);
  add_input("d.npy", 2);
  run(pipeline, {.limit = 1});
  EXPECT_THAT(lines(), ElementsAre(testing::Ne(all[0]), all[1], all[2])) << "d's is of a file that is gone";
  run(pipeline, {.shard_count = 2, .limit = 1, .overwrite = true});
  EXPECT_EQ(lines().size(), 1U);
}

TEST_P(DetectionJobs, RefuseTooFewNamesOrIdsBeforeAnyWork) {
  add_input("a.npy", 1);
  for (const std::string list : {"class_names", "category_ids"}) {
    PipelineDescription pipeline = job({{"restore_boxes"}, writer("coco", list + "/d.json")});
    pipeline.steps.back().arguments.push_back({list, Value::list({7})});
    EXPECT_THAT([&] { run(pipeline); }, is_refused("has 2 classes, but " + list + " covers only 1"));
    EXPECT_FALSE(fs::exists(folder / list));
    pipeline.steps[1].arguments.pop_back();  // without class_num, an end2end output does not tell
    EXPECT_EQ(run(pipeline).done, 1);
  }
}

TEST_P(DetectionJobs, RefuseMoreNamesThanClasses) {
  add_input("a.npy", 1);
  PipelineDescription pipeline = job({writer("coco")});
  pipeline.steps.back().arguments.push_back({"class_names", Value::list({"background", "cat", "dog"})});
  EXPECT_THAT([&] { run(pipeline); }, is_refused("has 2 classes, but class_names has 3"));
}

TEST_P(DetectionJobs, NeverLoseAFile) {
  add_input("a.npy", 1);
  folder.write("in/b.npy", "damaged");
  folder.write("out/d.json", "old");
  EXPECT_THAT([&] { run(job({writer("coco")})); }, is_refused("--overwrite"));
  const RunOptions overwrite{.overwrite = true};
  EXPECT_THAT([&] { run(job({writer("coco", "in/a.npy")}), overwrite); },
              is_refused("would replace an input"));
  EXPECT_THAT([&] { run(job({writer("coco"), writer("csv")}), overwrite); }, is_refused("also writes"));
  EXPECT_THAT([&] { run(job({writer("coco", "new"), writer("csv", "new/d.csv")})); },
              is_refused("also the folder"));
  EXPECT_THAT(
      ([&] { run(job({writer("coco")}), {.overwrite = true, .other_outputs = {folder / "out/d.json"}}); }),
      is_refused("would replace a result"));
  PipelineDescription stopping = job({writer("coco")}, 1);
  stopping.on_error = OnError::stop;
  EXPECT_THROW(run(stopping, overwrite), std::runtime_error);
  EXPECT_EQ(content_of(folder / "out/d.json"), "old");
}

TEST_P(DetectionJobs, MakeNothingIfNoInputFits) {
  write_npy_file(folder / "in/a.npy", tensor_of(DType::f32, {1}, {0}));
  EXPECT_THAT([&] { run(job({writer("jsonl")})); }, is_refused("fits none"));
  EXPECT_FALSE(fs::exists(folder / "out"));
}

}  // namespace
}  // namespace foveal::test
