// The onnx op's shape rule: how one sample meets a model.
#pragma once

#include "core/batch.hpp"
#include "ops/onnx/model.hpp"

namespace foveal::onnx {

/// A sample is `rows` rows, and a call of the model takes rows of one shape from any samples. A row is one
/// place along N where `along_n` holds, and otherwise the whole sample.
struct Fit {
  Shapes inputs;  // of the sample, with any N axis added
  Shapes outputs{};
  bool along_n = false;
  Index rows = 1;
  Index rows_per_call = 1;  // or any_length

  /// One of the shapes above, as it is for `count` rows.
  Dims with_rows(Dims shape, Index count) const {
    if (along_n) shape[0] = count;
    return shape;
  }
  Shapes with_rows(Shapes shapes, Index count) const {
    for (Dims& shape : shapes) shape = with_rows(shape, count);
    return shapes;
  }
};

/// Throws UsageError, with what the model takes.
Fit fit_sample(const Model& model, Inputs inputs, std::size_t output_count);

/// Ends a message about an output whose shape cannot be foreseen.
inline constexpr const char* fixed_shapes_advice =
    "an output's shape must follow from the inputs' shapes alone, so export the model without its own NMS or "
    "threshold";

}  // namespace foveal::onnx
