// A quick way to the pixels of a plain PNG: 8 or 16 bits, without a palette, a transparent colour or
// interlacing. Debian's libpng inflates with zlib and undoes the filters a byte at a time, which takes over
// twice as long.
#pragma once

#include "ops/io/codecs.hpp"

namespace foveal {

/// `chunks` runs from the first IDAT to the end of the file, whose pixels have `channels`. `image` may lack
/// its alpha, or have three channels for its grey. Gives false for anything damaged or unusual, which is for
/// libpng to judge.
bool read_plain_png_rows(Bytes chunks, int channels, bool as_bgr, const Tensor& image);

}  // namespace foveal
