// random_flip and random_resized_crop: seeded augmentation.
#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/image/image_op.hpp"
#include "ops/image/parameters.hpp"

namespace foveal {
namespace {

constexpr const char* about_draws =
    "An image's draws depend only on `seed`, its relative path and its place along any N axis, and so are "
    "the same at any batch size, backend or shard count.";

Schema flip_schema() {
  return {.name = "random_flip",
          .summary = "Flips each image along each of some axes, or not, at random.",
          .details = about_draws,
          .inputs = {{"input", "any dtype; its layout must have the axes"}},
          .outputs = image_output("the same dtype and shape"),
          .parameters = {{.name = "axes",
                          .kind = Kind::word,
                          .nesting = Nesting::list,
                          .help = "each is drawn for by itself",
                          .fallback = "W",
                          .words = {"D", "H", "W"}},
                         {.name = "probability",
                          .kind = Kind::real,
                          .help = "of a flip along one axis",
                          .fallback = 0.5,
                          .least = 0,
                          .most = 1},
                         seed_parameter()}};
}

Schema crop_schema() {
  const auto range = [](const char* name, const char* help, double low, double high) {
    return Parameter{.name = name,
                     .kind = Kind::real,
                     .nesting = Nesting::list,
                     .help = help,
                     .fallback = Value::list({low, high}),
                     .least = 0,
                     .most = 1e6};
  };
  return {
      .name = "random_resized_crop",
      .summary = "Crops a random rectangle of each image, and resizes it.",
      .details = std::string("Rectangles are distributed as torchvision's: the first of ten draws that fits, "
                             "or else the middle of the image. ") +
                 about_draws,
      .inputs = image_input(),
      .outputs = image_output("the same dtype and layout"),
      .parameters = with_filtering(
          {extent_parameter("size", "[H, W], or one number for both", 1, true),
           range("scale", "the least and the most area, as a share of the image's", 0.08, 1),
           range("ratio", "the least and the most width over height", 3.0 / 4, 4.0 / 3), seed_parameter()})};
}

// SplitMix64, keyed by text. The standard library's distributions differ between compilers, and these must
// not.
class Draws {
 public:
  /// `purpose` keeps steps that share a seed from sharing draws.
  Draws(const ImageBuilder& image, Index seed, std::string_view purpose) {
    absorb(seed);
    absorb(image.image());
    for (const char letter : purpose) absorb(static_cast<unsigned char>(letter));
    if (!image.input().source) return;
    for (const char letter : image.input().source->name) absorb(static_cast<unsigned char>(letter));
  }

  /// In [low, high).
  double real(double low, double high) {
    return low + (high - low) * (static_cast<double>(next() >> 11) * 0x1p-53);
  }

  /// In [0, most].
  Index integer(Index most) { return static_cast<Index>(next() % static_cast<std::uint64_t>(most + 1)); }

 private:
  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }

  void absorb(Index value) { state_ = next() ^ static_cast<std::uint64_t>(value); }

  std::uint64_t state_ = 0;
};

class RandomFlip : public ImageOp {
 public:
  explicit RandomFlip(const Parameters& parameters)
      : probability_(parameters.real("probability")), seed_(parameters.integer("seed")) {
    for (const Value& axis : parameters.list("axes")) {
      if (axes_.contains(axis.as<std::string>()))
        throw ParameterError("axes", "axes names {} twice", to_string(axis));
      axes_ += axis.as<std::string>();
    }
  }

  void apply(ImageBuilder& image) const override {
    for (const char& letter : axes_) {
      if (!image.tensor().layout.has(letter)) {
        throw UsageError("it needs a layout with {}, but {} is {}", letter, image.input().name(),
                         to_string(image.tensor()));
      }
      if (image.tensor().extent(letter) > longest_side)
        throw UsageError("{} has more than {} pixels", letter, longest_side);
      if (Draws(image, seed_, {&letter, 1}).real(0, 1) < probability_) image.flip(letter);
    }
  }

  ImageTraits traits() const override { return {.is_random = true}; }

 private:
  std::string axes_;
  double probability_;
  Index seed_;
};

class RandomResizedCrop : public ImageOp {
 public:
  explicit RandomResizedCrop(const Parameters& parameters)
      : size_(extent_of(parameters, "size")),
        scale_(range_of(parameters, "scale")),
        ratio_(range_of(parameters, "ratio")),
        filtering_(filtering_of(parameters)),
        seed_(parameters.integer("seed")) {}

  void apply(ImageBuilder& image) const override {
    crop(image);
    image.resize(size_, filtering_);
  }

  ImageTraits traits() const override { return {.resamples = true, .is_random = true}; }

 private:
  struct Range {
    double low;
    double high;
  };

  static Range range_of(const Parameters& parameters, std::string_view name) {
    const std::vector<double> ends = parameters.reals(name);
    if (ends.size() != 2 || ends[0] < 1e-6 || ends[0] > ends[1])
      throw ParameterError(name, "{} must be [least, most], both above 0", name);
    return {ends[0], ends[1]};
  }

  void crop(ImageBuilder& image) const {
    const Extent now = image.size();
    const auto height = static_cast<double>(now.y);
    const auto width = static_cast<double>(now.x);
    Draws draws(image, seed_, "crop");
    for (int attempt = 0; attempt < 10; ++attempt) {
      const double area = height * width * draws.real(scale_.low, scale_.high);
      const double ratio = std::exp(draws.real(std::log(ratio_.low), std::log(ratio_.high)));
      const Extent size{std::llrint(std::sqrt(area / ratio)), std::llrint(std::sqrt(area * ratio))};
      if (size.y < 1 || size.y > now.y || size.x < 1 || size.x > now.x) continue;
      return image.crop({draws.integer(now.y - size.y), draws.integer(now.x - size.x)}, size);
    }
    const Extent size{std::min<Index>(now.y, std::max(1LL, std::llrint(width / ratio_.low))),
                      std::min<Index>(now.x, std::max(1LL, std::llrint(height * ratio_.high)))};
    image.crop({(now.y - size.y) / 2, (now.x - size.x) / 2}, size);
  }

  Extent size_;
  Range scale_;
  Range ratio_;
  Filtering filtering_;
  Index seed_;
};

const bool registered =
    register_op<RandomFlip>(flip_schema()) && register_op<RandomResizedCrop>(crop_schema());

}  // namespace
}  // namespace foveal
