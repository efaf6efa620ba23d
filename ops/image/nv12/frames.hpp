// The arithmetic of NV12's conversion, and one sample's part of the work.
#pragma once

#include "ops/image/nv12/nv12.hpp"

namespace foveal::nv12 {

using Byte = std::uint8_t;

// In fixed point, so that every backend gives the same bytes.
struct Matrix {
  static constexpr int bits = 16;

  int black;
  int luma;
  int from_u[3];  // for each channel of the result
  int from_v[3];

  Matrix(ColorSpace to, VideoCoding coding) : black(coding.is_full_range ? 0 : 16) {
    const double red = coding.is_bt709 ? 0.2126 : 0.299;
    const double blue = coding.is_bt709 ? 0.0722 : 0.114;
    const double green = 1 - red - blue;
    const auto fixed = [](double value) { return static_cast<int>(std::lround(std::ldexp(value, bits))); };
    const double chroma = to == ColorSpace::gray ? 0 : (coding.is_full_range ? 2 : 2 * 255.0 / 224);
    const int r = to == ColorSpace::bgr ? 2 : 0;
    luma = fixed(coding.is_full_range ? 1 : 255.0 / 219);
    from_u[r] = from_v[2 - r] = 0;
    from_v[r] = fixed(chroma * (1 - red));
    from_u[2 - r] = fixed(chroma * (1 - blue));
    from_u[1] = fixed(-chroma * (1 - blue) * blue / green);
    from_v[1] = fixed(-chroma * (1 - red) * red / green);
  }

  /// What a pair of U and V adds to a channel, with the half that rounds it.
  FOVEAL_FUNCTION int tint(int channel, int u, int v) const {
    return (u - 128) * from_u[channel] + (v - 128) * from_v[channel] + (1 << (bits - 1));
  }

  FOVEAL_FUNCTION Byte level(int channel, int y, int u, int v) const {
    return static_cast<Byte>(clamped((greater(y - black, 0) * luma + tint(channel, u, v)) >> bits, 0, 255));
  }
};

struct Frames {
  const Byte* from;
  Byte* to;
  Index images;
  Index height;
  Index width;
  Index image_stride;
  Index row_stride;
  Index column_stride;
  int channels;
  Matrix matrix;

  struct Row {
    const Byte* luma;
    const Byte* chroma;
    Byte* to;
  };

  /// Rows count through all images.
  FOVEAL_FUNCTION Row row(Index number) const {
    const Index image = images == 1 ? 0 : number / height;
    const Index y = number - image * height;
    const Byte* frame = from + image * image_stride;
    return {frame + y * row_stride, frame + (height + y / 2) * row_stride, to + number * width * channels};
  }

  FOVEAL_FUNCTION void convert_slowly(const Row& at, Index first, Index end) const {
    for (Index x = first; x < end; ++x) {
      const Byte* pair = at.chroma + (x & ~Index{1}) * column_stride;
      FOVEAL_UNROLL
      for (int channel = 0; channel < 3; ++channel) {
        if (channel >= channels) continue;
        at.to[x * channels + channel] =
            matrix.level(channel, at.luma[x * column_stride], pair[0], pair[column_stride]);
      }
    }
  }
};

void convert_on_host(const Context& context, std::span<const Frames> samples);

}  // namespace foveal::nv12
