// tile, merge_tiles, and the loop that a plan makes of the steps between them.
#include <fmt/format.h>

#include <map>

#include "core/pipeline/explain.hpp"
#include "core/pipeline/load.hpp"
#include "core/pipeline/plan.hpp"
#include "ops/detection/tiles/seams.hpp"
#include "ops/io/tiff.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/detections.hpp"
#include "tests/support/files.hpp"

namespace foveal::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Row = std::array<float, 5>;  // x1, y1, x2, y2, class

// A detector for the host: the pixels of one value but 0 are an object, whose class is that value's lowest
// bit. Small boxes score higher, so that no piece loses by its score alone.
struct FindValues : Op {
  explicit FindValues(const Parameters& parameters) : capacity(parameters.integer("capacity")) {}

  void infer(Inputs inputs, Outputs outputs) const override {
    outputs[0].tensor = describe_counted(1, capacity, detection_width);
    outputs[0].geometry.enter_model(inputs[0].tensor.extent('H'), inputs[0].tensor.extent('W'));
  }

  void run(Context& /*context*/, std::span<const Batch> inputs,
           std::span<const Batch> outputs) const override {
    largest_batch = std::max(largest_batch, inputs[0].size());
    for (std::size_t sample = 0; sample < inputs[0].size(); ++sample) {
      const Tensor& image = inputs[0][sample].tensor;
      std::map<int, Detection> boxes;
      for (Index i = 0; i < image.size(); ++i) {
        const int value = image.as<std::uint8_t>()[i];
        if (value == 0) continue;
        const Dims place = unravel(i, image.shape);
        const auto y = static_cast<float>(place[0]);
        const auto x = static_cast<float>(place[1]);
        Detection& box = boxes.try_emplace(value, detected(x, y, x, y, 0, value % 2)).first->second;
        box = detected(std::min(box.x1, x), box.y1, std::max(box.x2, x + 1), y + 1, 0, box.label);
        box.score = 1 / (1 + box.x2 - box.x1 + box.y2 - box.y1);
      }
      std::vector<Detection> kept;
      kept.reserve(boxes.size());
      for (const auto& entry : boxes) kept.push_back(entry.second);
      kept.resize(std::min<Index>(std::ssize(kept), capacity));
      const Tensor rows = detection_tensor({kept}, capacity);
      rows.as<float>()[CountHeader::was_cut] = kept.size() < boxes.size() ? 1 : 0;
      std::copy_n(rows.as<float>(), rows.size(), outputs[0][sample].tensor.as<float>());
    }
  }

  Index capacity;
  static inline std::size_t largest_batch = 0;
};

const bool registered = register_op<FindValues>(
    {.name = "test_find",
     .summary = "A toy detector.",
     .inputs = {{"image", "u8 HWC"}},
     .outputs = {{"detections", "one for each value"}},
     .parameters = {{.name = "capacity", .kind = Kind::integer, .help = "of rows", .fallback = 255}}});

const std::string find = "{op: test_find, backend: serial}";

Plan plan_of(const std::vector<std::string>& steps, Index batch_size = 4, Backend backend = Backend::serial) {
  const std::string text = fmt::format("batch_size: {}\nsteps: [{}]\n", batch_size, fmt::join(steps, ", "));
  return Plan(parse_pipeline(text, "p.yaml", {}), {.backend = backend});
}

std::vector<Row> rows_of(const Sample& detections) {
  std::vector<Row> rows;
  for (const Detection& box : detections_of(detections.tensor, 0))
    rows.push_back({box.x1, box.y1, box.x2, box.y2, box.label});
  return rows;
}

Batch results_of(const Plan& plan, Batches sources) {
  return plan.execute(std::move(sources))[plan.graph().results[0]];
}

struct Scene {
  Tensor image;
  std::vector<Row> objects{};
};

// Rectangles from 2 pixels to several tiles long, at least 3 pixels apart.
Scene random_scene(Random& random) {
  const Index height = draw(random, 20, 110);
  const Index width = draw(random, 20, 110);
  Scene scene{tensor_of(DType::u8, {height, width, 1}, std::vector<double>(height * width), "HWC")};
  for (int value = 1; value < 60; ++value) {
    const Index y = draw(random, 0, height - 2);
    const Index x = draw(random, 0, width - 2);
    const Index bottom = std::min(height, y + draw(random, 2, pick<Index>(random, {6, 20, 70})));
    const Index right = std::min(width, x + draw(random, 2, pick<Index>(random, {6, 20, 70})));
    Row box{};
    std::ranges::copy(std::array<Index, 5>{x, y, right, bottom, value % 2}, box.begin());
    const auto is_near = [&](const Row& other) {
      return box[0] < other[2] + 3 && other[0] < box[2] + 3 && box[1] < other[3] + 3 && other[1] < box[3] + 3;
    };
    if (std::ranges::any_of(scene.objects, is_near)) continue;
    scene.objects.push_back(box);
    for (Index row = y; row < bottom; ++row)
      std::fill_n(scene.image.as<std::uint8_t>() + row * width + x, right - x, value);
  }
  return scene;
}

using Tiles = OnEveryBackend;
FOVEAL_ON_EVERY_BACKEND(Tiles);

TEST_P(Tiles, LieAlongNWithTheLastMovedBack) {
  Random random(1);
  const Tensor image = random_tensor(random, DType::i16, {2, 5, 9}, "CHW");
  const auto results = run("tile", {image}, {{"size", Value::list({7, 4})}, {"overlap", 1}}, 2, 1);
  EXPECT_EQ(to_string(results[0]), "i16 NCHW 3x2x5x4");
  EXPECT_THAT(values_of(results[1]), ElementsAre(0, 0, 0, 3, 0, 5));
  std::vector<double> expected;
  for (const Index x : {0, 3, 5})
    std::ranges::copy(values_of(window_of(image, {0, x, 5, 4})), std::back_inserter(expected));
  EXPECT_EQ(values_of(results[0]), expected);
  EXPECT_EQ(run("tile", {tensor_of(DType::u8, {0, 3}, {}, "HW")}, {{"size", 2}})[0].shape, (Dims{0, 0, 2}));
}

TEST_P(Tiles, GiveEachObjectOnceAndWholeAtAnyOverlapAndBatchSize) {
  Random random(2);
  const std::vector<std::string> changes{"{op: flip, axes: [H, W]}", "{op: pad, pad: 3}",
                                         "{op: cast, dtype: u8}"};
  for (int round = 0; round < 100; ++round) {
    const std::array scenes{random_scene(random), random_scene(random), random_scene(random)};
    const std::vector<std::string> steps{
        pick(random, changes),
        fmt::format("{{op: tile, size: [{}, {}], overlap: {}}}", draw(random, 24, 40), draw(random, 24, 40),
                    pick<Index>(random, {0, 1, 5, 12, 17})),
        pick(random, changes), find, "{op: merge_tiles}"};
    const Batches images{{{scenes[0].image}, {scenes[1].image}, {scenes[2].image}}};
    FindValues::largest_batch = 0;
    const Batch together = results_of(plan_of(steps, 3, GetParam()), images);
    EXPECT_EQ(FindValues::largest_batch, 3U);
    const Batch singly = results_of(plan_of(steps, 1, GetParam()), images);
    for (std::size_t i = 0; i < scenes.size(); ++i) {
      EXPECT_THAT(rows_of(together[i]), testing::UnorderedElementsAreArray(scenes[i].objects)) << steps[1];
      EXPECT_TRUE(is_close(together[i].tensor, singly[i].tensor));
      EXPECT_EQ(together[i].geometry.x.source_length, scenes[i].image.extent('W'));
    }
  }
}

TEST_P(Tiles, ComePieceByPieceFromATiffThatIsTooLargeToReadWhole) {
  if (find_component("tiff") == nullptr) GTEST_SKIP() << "built without libtiff";
  Random random(3);
  const Scene scene = random_scene(random);
  const Tensor wide =
      call("pad", {scene.image}, {{"pad", Value::list({0, 0, 400, 3000})}}, {Backend::serial})[0];
  const TemporaryFolder folder;
  tiff_component().write_image(folder / "a.tif", wide);
  std::vector<std::string> steps{
      fmt::format("{{op: read_images, path: {}, color: gray, max_pixels: 300000, out: photo}}",
                  folder.path().string()),
      "{op: tile, size: [64, 1024], overlap: 8}", find, "{op: merge_tiles, margin: 0}"};
  const Plan plan = plan_of(steps, 4, GetParam());
  const Source source{folder / "a.tif", "a.tif"};
  Reading reading;
  Batches sources = plan.read(source, context(), reading);
  EXPECT_EQ(sources[0][0].tensor.data, nullptr);
  EXPECT_THAT(explain_plan(plan),
              testing::AllOf(HasSubstr("read piece by piece"), HasSubstr("the first batch, of 4")));

  sources[0].push_back({scene.image});
  sources[1].push_back(sources[1][0]);
  for (const Sample& found : results_of(plan, sources))
    EXPECT_THAT(rows_of(found), testing::UnorderedElementsAreArray(scene.objects));

  tiff_component().write_image(folder / "a.tif", scene.image);
  EXPECT_THAT([&] { plan.execute(sources); }, testing::Throws<LateInputError>(testing::Property(
                                                  &LateInputError::source, sources[0][0].source)));

  tiff_component().write_image(folder / "a.tif", wide);
  steps.emplace_back("{op: flip, axes: H, in: photo}");
  EXPECT_THAT([&] { plan_of(steps).read(source, context(), reading); },
              testing::ThrowsMessage<InputError>(HasSubstr("max_pixels")));
}

TEST(TileLoop, IsOneGroupWhoseStepsFuseAndWhoseLimitsHoldForEachTile) {
  const Plan plan =
      plan_of({"{op: tile, size: 2}", "{op: flip, axes: H}", "{op: pad, pad: 1, out: padded}",
               "{op: test_find, capacity: 1}", "{op: merge_tiles, margin: 0, out: few}",
               "{op: write_npy, path: few}", "{op: test_find, in: padded}", "{op: merge_tiles}"});
  ASSERT_EQ(plan.groups().size(), 1U);
  const Group& group = plan.groups()[0];
  EXPECT_EQ(group.loop->groups[0].name, "flip+pad");
  const Values values = plan.execute({{{tensor_of(DType::u8, {1, 6, 1}, {1, 3, 2, 0, 5, 0}, "HWC")}}});
  const Sample& few = values[group.outputs[0]][0];
  const Sample& all = values[group.outputs[1]][0];
  EXPECT_EQ(std::pair(rows_of(few).size(), images_cut(few.tensor)), (std::pair<std::size_t, Index>(3, 1)));
  EXPECT_EQ(std::pair(rows_of(all).size(), images_cut(all.tensor)), (std::pair<std::size_t, Index>(4, 0)));
}

TEST(TileLoop, RefusesWhatWouldMisplaceBoxesOrHoldAllTiles) {
  const std::string reader = "{op: read_images, path: x, out: [photo, size]}";
  const std::string tile = "{op: tile, size: 8, out: tiles}";
  const std::string merge = "{op: merge_tiles}";
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{reader, find, merge}, "step 3 (merge_tiles): its input does not come from a step that cuts"},
      {{reader, tile, find, "{op: restore_boxes}"}, "no merge_tiles step joins them"},
      {{reader, tile, "{op: write_npy, path: y}", find, merge}, "step 3 (write_npy): what lies between"},
      {{reader, tile, find, merge, "{op: flip, axes: H, in: tiles}"}, "step 5 (flip): what lies between"},
      {{reader, tile, "{op: tile, size: 4}", find, merge}, "tiles cannot be cut again"},
      {{reader, tile, "{op: nms, in: [tiles, size]}", merge}, "cannot also read 'size'"},
      {{reader, "{op: tile, size: 8, overlap: [0, 8]}"}, "overlap must be less than size"}};
  for (const auto& entry : cases) EXPECT_THAT([&] { plan_of(entry.first); }, is_refused(entry.second));
  const Tensor huge = Tensor::describe(DType::u8, {5000, 5000}, Layout("HW"));
  EXPECT_THAT([&] { call("tile", {huge}, {{"size", 1}}); }, is_refused("25000000 tiles, above the limit"));
}

Sighting seen(Index tile, const Row& box, float score) {
  return {{{{box[1], box[3]}, {box[0], box[2]}}}, score, box[4], tile};
}

// Four tiles, two by two, which share the rows and the columns from 60 to 100.
std::vector<Row> merged_with_scores(const std::vector<Sighting>& sightings, bool class_agnostic = false) {
  const AxisTiles axis{160, 100, 60};
  std::vector<Row> rows;
  for (const Sighting& found : merge_across_seams(sightings, {axis, axis}, {0.5, 0.02, class_agnostic})) {
    const auto [y, x] = found.box;
    std::ranges::copy(std::array<double, 5>{x.low, y.low, x.high, y.high, found.label},
                      rows.emplace_back().begin());
  }
  return rows;
}

// The scores fall.
std::vector<Row> merged(const std::vector<std::pair<Index, Row>>& boxes, bool class_agnostic = false) {
  std::vector<Sighting> sightings;
  sightings.reserve(boxes.size());
  for (const auto& [tile, box] : boxes)
    sightings.push_back(seen(tile, box, 1 / static_cast<float>(1 + sightings.size())));
  return merged_with_scores(sightings, class_agnostic);
}

TEST(Seams, KeepTheWholeViewOfAnObjectWhateverItsPiecesLookLike) {
  const Row whole{80, 10, 130, 50, 0};
  EXPECT_THAT(merged({{0, {80, 10, 108, 50, 0}}, {1, whole}}), ElementsAre(whole))
      << "guessed beyond the edge";
  EXPECT_THAT(merged({{0, {80, 10, 95, 50, 0}}, {1, whole}}), ElementsAre(whole)) << "short of the edge";
  EXPECT_THAT(merged({{0, {85, 12, 100, 20, 0}}, {1, whole}}), ElementsAre(whole)) << "an arm";
  EXPECT_THAT(merged({{0, {80, 10, 100, 50, 1}}, {1, whole}}), ElementsAre(whole))
      << "taken for another class";
}

TEST(Seams, KeepApartWhatATileTellsApart) {
  const Row front{65, 10, 90, 50, 0};
  const Row behind{68, 14, 93, 54, 0};
  const Row other_class{65, 10, 90, 50, 1};
  EXPECT_THAT(merged({{0, front}, {0, behind}, {1, behind}, {1, front}}), ElementsAre(front, behind));
  EXPECT_THAT(merged({{0, front}, {1, other_class}}), ElementsAre(front, other_class));
  EXPECT_THAT(merged({{0, front}, {1, other_class}}, true), ElementsAre(front));
  const Row entering{60, 10, 64, 50, 0};
  const Row leaving{96, 10, 100, 50, 0};
  EXPECT_THAT(merged({{0, leaving}, {1, entering}}), ElementsAre(leaving, entering));
  const Row unseen_by_the_other{90, 70, 100, 80, 0};
  EXPECT_THAT(merged({{0, unseen_by_the_other}, {1, front}}), ElementsAre(unseen_by_the_other, front));
  EXPECT_EQ(merged({{0, front}, {0, {NAN, 10, 90, NAN, 0}}, {1, front}}).size(), 2U);
}

TEST(Seams, DropAPartThatAnotherTileTakesForNoObjectOfItsOwn) {
  const Row body{65, 10, 90, 60, 0};
  const Row head{70, 10, 85, 25, 0};
  EXPECT_THAT(merged({{0, body}, {0, head}, {1, body}}), ElementsAre(body));
  EXPECT_THAT(merged({{0, body}, {0, head}, {1, body}, {1, head}}), ElementsAre(body, head));
  EXPECT_THAT(merged({{0, head}, {0, body}, {1, body}}), ElementsAre(head, body)) << "the part is surer";
}

TEST(Seams, KeepAnObjectThatOnlyAPieceOfItsNeighbourSpeaksAgainst) {
  const Row wide{72, 10, 130, 50, 0};
  const Row narrow{68, 10, 96, 50, 0};
  EXPECT_THAT(
      merged_with_scores({seen(0, {70, 10, 99, 50, 0}, 0.9), seen(1, wide, 0.9), seen(1, narrow, 0.3)}),
      ElementsAre(wide, narrow));
}

TEST(Seams, JoinABoxThatEndsBeforeTheEdgeWithItsOwnPieceAndNotWithItsNeighbour) {
  const Row left{20, 10, 95, 50, 0};
  const Row right{66, 10, 150, 50, 0};
  EXPECT_THAT(
      merged_with_scores({seen(0, left, 0.9), seen(1, right, 0.95), seen(1, {60, 10, 93, 50, 0}, 0.6)}),
      ElementsAre(right, left));
}

TEST(Seams, LetNoStrayPieceStretchAnObjectWhoseEndATileShows) {
  const Row body{55, 30, 95, 80, 0};
  const Row stray{60, 60, 130, 80, 0};
  EXPECT_THAT(merged({{0, body}, {1, {61, 30, 94, 80, 0}}, {3, stray}}), ElementsAre(body));
  EXPECT_THAT(merged({{0, body}, {3, stray}}), ElementsAre(Row{55, 30, 130, 80, 0})) << "none shows it";
}

// Pieces score highest, and one of each object's four or more whole sightings is off, and too sure.
TEST(Seams, GiveTheBoxAndScoreThatMostWholeSightingsAgreeOn) {
  Random random(4);
  for (int round = 0; round < 20; ++round) {
    const AxisTiles axis{400, 100, draw(random, 20, 34)};
    const TileGrid grid{axis, axis};
    const auto y = static_cast<double>(draw(random, 100, 280));
    const auto x = static_cast<double>(draw(random, 100, 280));
    const std::array<Interval, 2> box{{{y, y + 20}, {x, x + 20}}};
    std::vector<Sighting> sightings;
    std::vector<std::size_t> whole;
    for (Index tile = 0; tile < grid.count(); ++tile) {
      const auto clipped = [](const Interval& span, Index start) {
        return Interval{std::max(span.low, static_cast<double>(start)),
                        std::min(span.high, static_cast<double>(start + 100))};
      };
      const Window window = grid.window(tile);
      const std::array part{clipped(box[0], window.y), clipped(box[1], window.x)};
      if (part[0].length() < 8 || part[1].length() < 8) continue;
      const bool is_whole = part[0].length() == 20 && part[1].length() == 20;
      if (is_whole) whole.push_back(sightings.size());
      sightings.push_back({part, is_whole ? 0.4F : 0.99F, 0, tile});
    }
    Sighting& odd = sightings[pick(random, whole)];
    odd.score = 0.9;
    odd.box[1].high -= 3;
    const std::vector<Sighting> found = merge_across_seams(sightings, grid, {0.5, 0.02, false});
    ASSERT_EQ(found.size(), 1U);
    EXPECT_EQ(found[0].score, 0.4F);
    EXPECT_EQ(std::pair(found[0].box[0].low, found[0].box[1].high), std::pair(y, x + 20));
  }
}

// All pairs would take minutes.
TEST(Seams, MergeHundredsOfThousandsOfBoxes) {
  const AxisTiles axis{4020, 60, 40};
  const TileGrid grid{axis, axis};
  std::vector<Sighting> sightings;
  for (Index tile = 0; tile < grid.count(); ++tile) {
    for (int cell = 0; cell < 9; ++cell) {
      const auto span = [](Index low) {
        return Interval{static_cast<double>(low + 5), static_cast<double>(low + 15)};
      };
      sightings.push_back(
          {{span(grid.window(tile).y + cell / 3 * 20), span(grid.window(tile).x + cell % 3 * 20)},
           0.5,
           0,
           tile});
      sightings.push_back(sightings.back());
      sightings.back().label = 1;
    }
  }
  EXPECT_EQ(merge_across_seams(sightings, grid, {0.5, 0.02, false}).size(), 2U * 201 * 201);
}

}  // namespace
}  // namespace foveal::test
