// The conversion of NV12 video frames, which `color` hands over to.
#pragma once

#include "core/op.hpp"

namespace foveal {

enum class ColorSpace : std::uint8_t { rgb, bgr, gray, nv12 };

struct VideoCoding {
  bool is_bt709;
  bool is_full_range;
};

std::shared_ptr<const Op> make_nv12_op(ColorSpace to, VideoCoding coding);

}  // namespace foveal
