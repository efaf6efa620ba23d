// Which frame a model's outputs are in.
#pragma once

#include "core/batch.hpp"

namespace foveal::onnx {

/// That of the first input which is an image. It is lost wherever the model's boxes could be in another.
Geometry geometry_of(Inputs inputs);

}  // namespace foveal::onnx
