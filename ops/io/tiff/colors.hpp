// Turns a page's samples into the channels that a reader was asked for.
#pragma once

#include <vector>

#include "ops/io/codecs.hpp"

namespace foveal::tiff {

/// What a pixel's first samples mean. `bands` are no colours.
enum class Model : std::uint8_t { grey, white_is_zero, rgb, palette, inks, bands };

struct Samples {
  DType dtype = DType::u8;
  Index count = 1;
  Model model = Model::bands;
  std::vector<std::array<std::uint8_t, 3>> palette{};  // an entry for every value that can occur
};

class Colors {
 public:
  Colors() = default;

  /// Throws InputError where the samples have no such colours.
  Colors(Samples samples, ReadColor color);

  DType dtype() const { return samples_.model == Model::palette ? DType::u8 : samples_.dtype; }
  Index channels() const;

  /// Whether `convert` only copies.
  bool changes_nothing() const;

  void convert(const void* samples, void* to, Index pixels) const;

 private:
  template <class T, class Result>
  void convert_as(const T* samples, Result* to, Index pixels) const;

  bool is_grey() const;
  Index extras() const;

  Samples samples_;
  ReadColor color_ = ReadColor::unchanged;
};

}  // namespace foveal::tiff
