// resize and letterbox: resample an image to another size.
#include <algorithm>

#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/image/image_op.hpp"
#include "ops/image/parameters.hpp"

namespace foveal {
namespace {

Schema resize_schema() {
  const auto side = [](const char* name, const char* help) {
    return Parameter{.name = name, .kind = Kind::integer, .help = help, .least = 1, .most = longest_side};
  };
  return {.name = "resize",
          .summary = "Resamples an image to another size.",
          .details =
              "Give one of `size`, `shorter_side` and `longer_side`. Sides never fall below 1. "
              "[Images](images.md) defines the filters.",
          .inputs = image_input(),
          .outputs = image_output("the same dtype and layout"),
          .parameters = with_filtering(
              {extent_parameter("size", "[H, W], or one number for both", 1, false),
               side("shorter_side", "keeps the aspect; the other side is truncated"),
               side("longer_side", "keeps the aspect; the other side is rounded half to even")})};
}

Schema letterbox_schema() {
  return {
      .name = "letterbox",
      .summary = "Resizes an image to fit inside a size, keeping its aspect, and pads it to that size.",
      .details =
          "The side that does not fill is rounded half to even. An odd row or column of padding goes last.",
      .inputs = image_input(),
      .outputs = image_output("the same dtype and layout"),
      .parameters = with_filtering({extent_parameter("size", "[H, W], or one number for both", 1, true),
                                    fill_parameter(114),
                                    {.name = "center",
                                     .kind = Kind::boolean,
                                     .help = "pad on both sides; otherwise below and to the right",
                                     .fallback = true}})};
}

// The largest size of `image`'s aspect within `box`.
Extent fitted(Extent image, Extent box) {
  if (image.y == 0 || image.x == 0) return {std::min(image.y, box.y), std::min(image.x, box.x)};
  if (box.y * image.x <= box.x * image.y)
    return {box.y, std::max<Index>(rounded_ratio(image.x * box.y, image.y), 1)};
  return {std::max<Index>(rounded_ratio(image.y * box.x, image.x), 1), box.x};
}

class Resize : public ImageOp {
 public:
  explicit Resize(const Parameters& parameters) : filtering_(filtering_of(parameters)) {
    const auto names = {"size", "shorter_side", "longer_side"};
    if (std::ranges::count_if(names, [&](const char* name) { return parameters.has(name); }) != 1) {
      throw UsageError("give exactly one of size, shorter_side and longer_side");
    }
    if (parameters.has("size")) size_ = extent_of(parameters, "size");
    if (parameters.has("shorter_side")) shorter_side_ = parameters.integer("shorter_side");
    if (parameters.has("longer_side")) longer_side_ = parameters.integer("longer_side");
  }

  void apply(ImageBuilder& image) const override { image.resize(size_for(image.size()), filtering_); }

  ImageTraits traits() const override { return {.resamples = true}; }

 private:
  Extent size_for(Extent now) const {
    if (longer_side_ > 0) return fitted(now, {longer_side_, longer_side_});
    if (shorter_side_ == 0) return size_;
    const Index shorter = std::min(now.y, now.x);
    return shorter == 0 ? now : Extent{now.y * shorter_side_ / shorter, now.x * shorter_side_ / shorter};
  }

  Filtering filtering_;
  Extent size_{};
  Index shorter_side_ = 0;
  Index longer_side_ = 0;
};

class Letterbox : public ImageOp {
 public:
  explicit Letterbox(const Parameters& parameters)
      : size_(extent_of(parameters, "size")),
        filtering_(filtering_of(parameters)),
        fill_(per_channel(parameters, "fill")),
        center_(parameters.boolean("center")) {}

  void apply(ImageBuilder& image) const override {
    const Extent content = fitted(image.size(), size_);
    const Extent spare{size_.y - content.y, size_.x - content.x};
    const Extent before = center_ ? Extent{spare.y / 2, spare.x / 2} : Extent{0, 0};
    image.resize(content, filtering_);
    image.pad(before, {spare.y - before.y, spare.x - before.x}, fill_);
  }

  ImageTraits traits() const override { return {.resamples = true, .pads = 1}; }

 private:
  Extent size_;
  Filtering filtering_;
  std::vector<double> fill_;
  bool center_;
};

const bool registered = register_op<Resize>(resize_schema()) && register_op<Letterbox>(letterbox_schema());

}  // namespace
}  // namespace foveal
