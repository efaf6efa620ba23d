#include "ops/io/tiff/colors.hpp"

#include "ops/io/codec_support.hpp"

namespace foveal::tiff {
namespace {

template <class T>
T luma_of(const std::array<T, 3>& rgb) {
  if constexpr (std::is_unsigned_v<T>) {
    return static_cast<T>(luma(rgb[0], rgb[1], rgb[2]));
  } else {
    return narrow<T>(0.299 * widen<double>(rgb[0]) + 0.587 * widen<double>(rgb[1]) +
                     0.114 * widen<double>(rgb[2]));
  }
}

template <class T, class Result>
std::array<Result, 3> color_of(const Samples& samples, const T* pixel) {
  if constexpr (std::is_unsigned_v<T>) {
    constexpr std::uint32_t most = std::numeric_limits<T>::max();
    if (samples.model == Model::palette) {
      const auto& entry = samples.palette[pixel[0]];
      return {entry[0], entry[1], entry[2]};
    }
    if (samples.model == Model::inks) {
      const auto light = [&](int ink) {
        return static_cast<Result>(((most - pixel[ink]) * (most - pixel[3]) + most / 2) / most);
      };
      return {light(0), light(1), light(2)};
    }
    if (samples.model == Model::white_is_zero) {
      const auto light = static_cast<Result>(most - pixel[0]);
      return {light, light, light};
    }
  }
  const int step = samples.model == Model::rgb ? 1 : 0;
  return {static_cast<Result>(pixel[0]), static_cast<Result>(pixel[step]),
          static_cast<Result>(pixel[2 * step])};
}

}  // namespace

Colors::Colors(Samples samples, ReadColor color) : samples_(std::move(samples)), color_(color) {
  // GIS programs often store three bands without saying that they are colours.
  if (samples_.model == Model::bands && samples_.count == 3) samples_.model = Model::rgb;
  if (samples_.model == Model::bands && color != ReadColor::unchanged) {
    throw InputError("has {} channels, which it does not mark as colours; set `color: unchanged`",
                     samples_.count);
  }
}

bool Colors::is_grey() const {
  return samples_.model == Model::grey || samples_.model == Model::white_is_zero ||
         samples_.model == Model::bands;
}

// The last samples of a pixel, which pass as they are.
Index Colors::extras() const {
  if (color_ != ReadColor::unchanged || dtype() != samples_.dtype) return 0;
  return samples_.count - (samples_.model == Model::inks ? 4 : samples_.model == Model::rgb ? 3 : 1);
}

Index Colors::channels() const {
  return (color_ == ReadColor::gray || (color_ == ReadColor::unchanged && is_grey()) ? 1 : 3) + extras();
}

bool Colors::changes_nothing() const {
  const bool is_plain = samples_.model == Model::rgb
                            ? color_ != ReadColor::bgr
                            : samples_.model == Model::grey || samples_.model == Model::bands;
  return is_plain && channels() == samples_.count;
}

template <class T, class Result>
void Colors::convert_as(const T* samples, Result* to, Index pixels) const {
  const Index extra = extras();
  const bool gives_one = channels() - extra == 1;
  const bool has_one = is_grey();
  const int red = color_ == ReadColor::bgr ? 2 : 0;
  for (Index i = 0; i < pixels; ++i) {
    const std::array<Result, 3> rgb = color_of<T, Result>(samples_, samples);
    if (gives_one) {
      *to++ = has_one ? rgb[0] : luma_of(rgb);
    } else {
      *to++ = rgb[red];
      *to++ = rgb[1];
      *to++ = rgb[2 - red];
    }
    samples += samples_.count;
    for (Index back = extra; back > 0; --back) *to++ = static_cast<Result>(samples[-back]);
  }
}

void Colors::convert(const void* samples, void* to, Index pixels) const {
  if (changes_nothing()) {
    std::memcpy(to, samples, pixels * channels() * size_of(dtype()));
  } else if (dtype() != samples_.dtype) {
    convert_as(static_cast<const std::uint16_t*>(samples), static_cast<std::uint8_t*>(to), pixels);
  } else {
    with_type(dtype(),
              [&]<class T>(T) { convert_as(static_cast<const T*>(samples), static_cast<T*>(to), pixels); });
  }
}

}  // namespace foveal::tiff
