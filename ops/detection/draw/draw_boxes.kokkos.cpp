// draw_boxes: paints detections and their labels over images.
#include "backends/gpu_loops.hpp"
#include "backends/strided_copy.hpp"
#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/detection/class_names.hpp"
#include "ops/detection/draw/paint.hpp"

namespace foveal::drawing {
namespace {

constexpr std::size_t longest_name = 64;
constexpr Index longest_side = Index{1} << 30;
constexpr int most_scale = 1000;

constexpr const char* details =
    R"(The images may be the source or any later version of it, such as the letterboxed one: each box is taken
to their frame. A class keeps its colour, and a label shows the class's name, or else its number, and the score. Labels
stay inside the picture, and the best lie on top.

The font covers ASCII. Other names are respelt where they can be, as `Strasse` for `Straße`, and otherwise drawn as
their class's number. Channels are grey or RGB, with or without alpha. Every backend gives the same bytes.)";

Schema schema() {
  return {
      .name = "draw_boxes",
      .summary = "Draws detections, with their classes and scores, on images.",
      .details = details,
      .inputs = {{"images", "u8 or u16, with H and W axes and 1 to 4 channels"},
                 {"detections", "from `nms`"}},
      .outputs = {{"images", "a copy, drawn on"}},
      .parameters = {
          class_names_parameter(),
          {.name = "labels",
           .kind = Kind::boolean,
           .help = "false draws only the outlines",
           .fallback = true},
          {.name = "scale",
           .kind = Kind::integer,
           .help =
               "the pixels across a line or a letter's stroke; by default 2 at 480x640, and in proportion",
           .least = 1,
           .most = most_scale}}};
}

class DrawBoxes : public Op {
 public:
  explicit DrawBoxes(const Parameters& parameters)
      : has_labels_(parameters.boolean("labels")),
        scale_(parameters.has("scale") ? static_cast<int>(parameters.integer("scale")) : 0) {
    for (const char& character : single_pieces) add_piece({&character, 1});
    for (const std::string& name : class_names_of(parameters)) {
      const std::optional<std::string> ascii = drawable(name);
      if (!ascii && undrawable_++ == 0) first_undrawable_ = name;
      const std::string text = ascii.value_or(std::to_string(names_));
      add_piece(text.size() > longest_name ? text.substr(0, longest_name - 3) + "..." : text);
      ++names_;
    }
  }

  void infer(Inputs inputs, Outputs outputs) const override {
    const Tensor& images = inputs[0].tensor;
    const auto refuse = [&](std::string_view rule, std::string_view advice = "") {
      return UsageError("{}, but {} is {}{}", rule, inputs[0].name(), to_string(images), advice);
    };
    if (images.counted)
      throw UsageError("it takes the images first and then the detections; name both with `in`");
    if (!images.layout.has('H') || !images.layout.has('W') || images.layout.has('D')) {
      throw refuse("an image needs a layout with H and W and without D");
    }
    if (images.dtype != DType::u8 && images.dtype != DType::u16) {
      throw refuse("it draws on u8 or u16", "; give it the image from before to_tensor");
    }
    if (images.extent('C') > 4) throw refuse("an image has up to 4 channels");
    if (std::max(images.extent('H'), images.extent('W')) > longest_side)
      throw refuse("a side may be at most 2^30");
    require_detections(inputs[1]);
    require_known_frame(inputs[0]);
    require_known_frame(inputs[1]);
    if (const Index count = inputs[1].tensor.shape[0]; count != images.extent('N')) {
      throw refuse(fmt::format("the detections are those of {} images", count));
    }
    outputs[0].tensor = Tensor::describe(images.dtype, images.shape, images.layout);
  }

  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override {
    const Pieces pieces{context.stage_constants<Column>(columns_), context.stage_constants<int>(starts_),
                        names_};
    Index rows = 0;
    for (const Sample& sample : inputs[1]) rows += sample.tensor.size() / detection_width;
    const Buffer marks = context.allocate(rows * Index{sizeof(Mark)});
    auto* next_marks = static_cast<Mark*>(marks.get());

    PooledVector<StridedCopy> copies;
    PooledVector<PlaceMarks> placings;
    PooledVector<Paint> paints;
    for (std::size_t i = 0; i < inputs[0].size(); ++i) {
      const Sample& images = inputs[0][i];
      const Sample& boxes = inputs[1][i];
      const Tensor& drawn = outputs[0][i].tensor;
      if (drawn.size() == 0) continue;
      copies.push_back({drawn.data, images.tensor.data, images.tensor.shape, images.tensor.strides});
      const Picture picture = picture_of(drawn);
      const Index capacity = boxes.tensor.shape[1] - 1;
      for (Index image = 0; image < drawn.extent('N'); ++image, next_marks += capacity) {
        const float* header = boxes.tensor.as<float>() + image * (1 + capacity) * detection_width;
        placings.push_back({reinterpret_cast<const Detection*>(header), next_marks, capacity,
                            boxes.geometry.y, boxes.geometry.x, images.geometry.y, images.geometry.x, picture,
                            pieces, has_labels_});
        paints.push_back({drawn.as<std::byte>() + image * drawn.stride('N') * size_of(drawn.dtype), header,
                          next_marks, drawn.stride('H'), drawn.stride('W'), drawn.stride('C'), picture,
                          pieces, context.is_gpu() ? 32 : picture.width, static_cast<int>(drawn.extent('C')),
                          drawn.dtype == DType::u16});
      }
    }
    copy_strided(context, "foveal::draw_boxes::copy", size_of(inputs[0][0].tensor.dtype), copies);
    for_each_item<PlaceMarks>(
        context, {"foveal::draw_boxes::place", "an image's labels avoid each other in turn"}, placings);
    for_each_item<Paint>(context, {"foveal::draw_boxes::paint", "each run of a row stands alone"}, paints);
  }

  bool reads_counted() const override { return true; }

  std::string notice(const Context& /*context*/) const override {
    if (undrawable_ == 0 || !has_labels_) return {};
    return fmt::format(
        "the font cannot spell {} of the class_names, such as '{}'; their labels show the class's number",
        undrawable_, first_undrawable_);
  }

 private:
  void add_piece(std::string_view text) {
    append_columns(text, columns_);
    starts_.push_back(static_cast<int>(columns_.size()));
  }

  Picture picture_of(const Tensor& image) const {
    const Index height = image.extent('H');
    const Index width = image.extent('W');
    const auto fitting = static_cast<int>(lesser<Index>(divide_up<Index>(height + width, 800), most_scale));
    return {static_cast<int>(height), static_cast<int>(width), scale_ > 0 ? scale_ : fitting};
  }

  bool has_labels_;
  int scale_;  // 0 to fit each image
  std::vector<Column> columns_;
  std::vector<int> starts_{0};
  int names_ = 0;
  int undrawable_ = 0;
  std::string first_undrawable_;
};

const bool registered = register_op<DrawBoxes>(schema());

}  // namespace
}  // namespace foveal::drawing
