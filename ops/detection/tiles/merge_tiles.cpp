// merge_tiles: joins the detections of an image's tiles.
#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/detection/detections.hpp"
#include "ops/detection/tiles/seams.hpp"

namespace foveal {
namespace {

constexpr const char* details =
    R"(It ends the steps that run on each tile of an earlier `tile` step, so it runs only in a pipeline. Two boxes of one
class from two tiles are one object if they agree in the part of the image that both tiles show. An object gets the
median box and score of the tiles that see it whole; where none does, its pieces are joined. [tiles.md](tiles.md) has
the rules.

Detections are by falling score, and an image may have up to 2^24: `nms`'s limits hold for each tile. In a `.npy`
file, their last column is the number of the tile with the best box. It runs on the host, whatever the backend.)";

Schema schema() {
  return {
      .name = "merge_tiles",
      .summary = "Joins the detections of an image's tiles, so that each object is found once.",
      .details = details,
      .inputs = {{"detections", "of each tile, from `nms`"}},
      .outputs = {{"detections", "of the whole image, in the source's pixels"}},
      .parameters = {{.name = "iou_threshold",
                      .kind = Kind::real,
                      .help = "boxes that overlap by more, in what both their tiles show, are one object",
                      .fallback = 0.45,
                      .least = 0,
                      .most = 1},
                     {.name = "margin",
                      .kind = Kind::real,
                      .help = "a box this near a seam, as a share of the tile's side, counts as cut by it",
                      .fallback = 0.02,
                      .least = 0,
                      .most = 0.25},
                     {.name = "class_agnostic",
                      .kind = Kind::boolean,
                      .help = "whether boxes of different classes may be one object",
                      .fallback = false}}};
}

// From one frame to another of the same source. A flip makes the ends change places.
Interval moved(Interval interval, const AxisMap& from, const AxisMap& to) {
  const double a = to.from_source(from.to_source(interval.low));
  const double b = to.from_source(from.to_source(interval.high));
  return from.scale * to.scale < 0 ? Interval{b, a} : Interval{a, b};
}

class Merging : public Joining {
 public:
  Merging(const Sample& image, const TileGrid& grid, const SeamRule& rule)
      : source_(image.source), frame_(image.geometry), grid_(grid), rule_(rule) {
    if (frame_.y.source_length == 0) frame_.y.source_length = grid.y.length;
    if (frame_.x.source_length == 0) frame_.x.source_length = grid.x.length;
    frame_.box_format = BoxFormat::xyxy;
  }

  void add(const Sample& result) override {
    for (const Detection& found : detections_of(result.tensor, 0)) {
      sightings_.push_back({{moved({found.y1, found.y2}, result.geometry.y, frame_.y),
                             moved({found.x1, found.x2}, result.geometry.x, frame_.x)},
                            found.score,
                            found.label,
                            tile_});
    }
    was_cut_ = was_cut_ || images_cut(result.tensor) > 0;
    ++tile_;
  }

  Sample finish() override {
    const std::vector<Sighting> objects = merge_across_seams(std::move(sightings_), grid_, rule_);
    if (std::ssize(objects) > most_counted_rows) {
      throw InputError("has {} detections, above the limit of {}; raise score_threshold", objects.size(),
                       most_counted_rows);
    }
    Batch result{{describe_counted(1, std::ssize(objects), detection_width), source_, frame_.in_source()}};
    allocate_samples(Context::of(Backend::serial), Memory::host, result);
    auto* const header = result[0].tensor.as<float>();
    std::fill_n(header, detection_width, 0);
    header[CountHeader::count] = static_cast<float>(objects.size());
    header[CountHeader::was_cut] = was_cut_ ? 1 : 0;
    std::ranges::transform(objects, result[0].tensor.as<Detection>() + 1, [&](const Sighting& object) {
      const Interval y = moved(object.box[0], frame_.y, {});
      const Interval x = moved(object.box[1], frame_.x, {});
      return Detection{0,
                       static_cast<float>(x.low),
                       static_cast<float>(y.low),
                       static_cast<float>(x.high),
                       static_cast<float>(y.high),
                       object.score,
                       object.label,
                       static_cast<float>(object.tile)};
    });
    return result[0];
  }

 private:
  std::shared_ptr<const Source> source_;
  Geometry frame_;  // of the image that was cut
  TileGrid grid_;
  SeamRule rule_;
  std::vector<Sighting> sightings_;
  Index tile_ = 0;
  bool was_cut_ = false;
};

class MergeTiles : public Op, public Joiner {
 public:
  explicit MergeTiles(const Parameters& parameters)
      : rule_{parameters.real("iou_threshold"), parameters.real("margin"),
              parameters.boolean("class_agnostic")} {}

  void infer(Inputs inputs, Outputs outputs) const override {
    const Sample& input = inputs[0];
    require_detections(input);
    require_known_frame(input);
    if (input.tensor.shape[0] != 1)
      throw UsageError("it takes one list a tile, but those of {} have {}", input.name(),
                       input.tensor.shape[0]);
    outputs[0].tensor = describe_counted(1, input.tensor.shape[1] - 1, detection_width);
    outputs[0].geometry = input.geometry.in_source();
  }

  void run(Context& /*context*/, std::span<const Batch> /*inputs*/,
           std::span<const Batch> /*outputs*/) const override {
    throw UsageError("it runs only in a pipeline, after a tile step");
  }

  bool reads_counted() const override { return true; }

  std::unique_ptr<Joining> start(const Sample& image, const TileGrid& grid) const override {
    return std::make_unique<Merging>(image, grid, rule_);
  }

 private:
  SeamRule rule_;
};

const bool registered = register_op<MergeTiles>(schema());

}  // namespace
}  // namespace foveal
