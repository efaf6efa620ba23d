// resize and letterbox: resample an image or a volume to another size.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/image/image_op.hpp"
#include "ops/image/parameters.hpp"
#include "ops/volume/track.hpp"

namespace foveal {
namespace {

// A spacing that passes both is taken for a slip, or a number in another unit.
constexpr double many_voxels = 0x1p31;
constexpr double most_growth = 8;

Schema resize_schema() {
  const auto side = [](const char* name, const char* help) {
    return Parameter{.name = name, .kind = Kind::integer, .help = help, .least = 1, .most = longest_side};
  };
  return {.name = "resize",
          .summary = "Resamples an image or a volume to another size.",
          .details =
              "Give one of `size`, `shorter_side`, `longer_side` and `spacing`. Sides never fall below 1, "
              "and a `spacing` that would take one there is refused. "
              "Without a value for D, each slice of a volume is resized as an image. "
              "[Images](images.md) defines the filters.",
          .inputs = image_input(),
          .outputs = image_output("the same dtype and layout"),
          .parameters =
              with_filtering({extent_parameter("size", volume_size_help, 1, false),
                              side("shorter_side", "keeps the aspect; the other side is truncated"),
                              side("longer_side", "keeps the aspect; the other side is rounded half to even"),
                              {.name = "spacing",
                               .kind = Kind::real,
                               .nesting = Nesting::list,
                               .help = "of voxels, in the file's unit: [D, H, W], one number for all three, "
                                       "or [H, W]; each side is rounded half to even",
                               .least = 0}})};
}

Schema letterbox_schema() {
  Parameter fill = fill_parameter(0);
  fill.help =
      "the value of new pixels, or one a channel, in the input's own range; by default 114, and 0 in a label "
      "map";
  fill.fallback = {};
  return {
      .name = "letterbox",
      .summary = "Resizes an image to fit inside a size, keeping its aspect, and pads it to that size.",
      .details =
          "The side that does not fill is rounded half to even. An odd row or column of padding goes last.",
      .inputs = image_input(),
      .outputs = image_output("the same dtype and layout"),
      .parameters = with_filtering({extent_parameter("size", "[H, W], or one number for both", 1, true),
                                    fill,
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
    const auto names = {"size", "shorter_side", "longer_side", "spacing"};
    if (std::ranges::count_if(names, [&](const char* name) { return parameters.has(name); }) != 1) {
      throw UsageError("give exactly one of size, shorter_side, longer_side and spacing");
    }
    if (parameters.has("size")) size_ = volume_extent_of(parameters, "size");
    if (parameters.has("shorter_side")) shorter_side_ = parameters.integer("shorter_side");
    if (parameters.has("longer_side")) longer_side_ = parameters.integer("longer_side");
    if (!parameters.has("spacing")) return;
    spacing_ = parameters.reals("spacing");
    if (spacing_.empty() || spacing_.size() > 3 || std::ranges::min(spacing_) == 0)
      throw ParameterError("spacing", "spacing must be one number, [H, W] or [D, H, W], all above 0");
    if (spacing_.size() == 1) spacing_.resize(3, spacing_[0]);
  }

  void apply(ImageBuilder& image) const override {
    image.resize(spacing_.empty() ? size_for(image.size()) : size_at_spacing(image), filtering_);
  }

  ImageTraits traits() const override { return {.resamples = true}; }

 private:
  Extent size_for(Extent now) const {
    if (longer_side_ > 0) return fitted(now, {longer_side_, longer_side_});
    if (shorter_side_ == 0) return size_;
    const Index shorter = std::min(now.y, now.x);
    return shorter == 0 ? now : Extent{now.y * shorter_side_ / shorter, now.x * shorter_side_ / shorter};
  }

  Extent size_at_spacing(const ImageBuilder& image) const {
    const Extent now = image.size(spacing_.size() == 3);
    const auto present = spacing_of(image.geometry());
    if (!present) {
      throw UsageError("the spacing of {} is not known; give read_volumes a `spacing`, or resize to a `size`",
                       image.input().name());
    }
    if (now.z && (*present)[0] == 0) {
      throw UsageError(
          "{} states no spacing along D; give read_volumes a `spacing`, or resize to a spacing of [H, W]",
          image.input().name());
    }
    const auto refuse = [&](std::string_view outcome) {
      const std::string& unit = VolumeTrack::of(image.geometry())->origin().placement.unit;
      throw UsageError(
          "from a spacing of [{:.6g}] to [{:.6g}], both in {}, {} would have {}; see `unit` of read_volumes",
          fmt::join(std::span(*present).last(spacing_.size()), ", "), fmt::join(spacing_, ", "),
          unit.empty() ? "the file's unnamed unit" : unit, image.input().name(), outcome);
    };
    double growth = 1;
    const auto side = [&](Index length, std::size_t axis) {
      const double wanted = spacing_[axis + spacing_.size() - 3];
      const double voxels = std::rint(static_cast<double>(length) * (*present)[axis] / wanted);
      if (!(voxels <= longest_side)) refuse(fmt::format("a side of more than {} voxels", longest_side));
      if (voxels == 0 && length > 1) refuse(fmt::format("no voxels along {}", volume_axes[axis]));
      growth *= std::max(voxels, 1.0) / static_cast<double>(std::max<Index>(length, 1));
      return std::max<Index>(static_cast<Index>(voxels), 1);
    };
    const Extent size{side(now.y, 1), side(now.x, 2), now.z ? std::optional(side(*now.z, 0)) : std::nullopt};
    const double voxels = growth * static_cast<double>(image.tensor().size());
    if (voxels > many_voxels && growth > most_growth) refuse(fmt::format("{:.3g} voxels", voxels));
    return size;
  }

  Filtering filtering_;
  std::vector<double> spacing_;
  Extent size_{};
  Index shorter_side_ = 0;
  Index longer_side_ = 0;
};

class Letterbox : public ImageOp {
 public:
  explicit Letterbox(const Parameters& parameters)
      : size_(extent_of(parameters, "size")),
        filtering_(filtering_of(parameters)),
        fill_(parameters.has("fill") ? per_channel(parameters, "fill") : std::vector<double>()),
        center_(parameters.boolean("center")) {}

  void apply(ImageBuilder& image) const override {
    const Extent content = fitted(image.size(), size_);
    const Extent spare{size_.y - content.y, size_.x - content.x};
    const Extent before = center_ ? Extent{spare.y / 2, spare.x / 2} : Extent{0, 0};
    image.resize(content, filtering_);
    const double usual = is_label_map(image.geometry()) ? 0 : 114;
    image.pad(before, {spare.y - before.y, spare.x - before.x},
              fill_.empty() ? std::span(&usual, 1) : std::span(fill_));
  }

  ImageTraits traits() const override { return {.resamples = true, .pads = 1}; }

 private:
  Extent size_;
  Filtering filtering_;
  std::vector<double> fill_;  // empty for the default
  bool center_;
};

const bool registered = register_op<Resize>(resize_schema()) && register_op<Letterbox>(letterbox_schema());

}  // namespace
}  // namespace foveal
