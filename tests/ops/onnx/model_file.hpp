// Writes tiny ONNX models.
#pragma once

#include <string>
#include <vector>

#include "core/dtype.hpp"

namespace foveal::test {

struct ModelValue {
  std::string name;
  std::vector<std::string> axes;  // each a length or a name
  DType dtype = DType::f32;
};

struct ModelNode {
  std::string op;
  std::vector<std::string> inputs;
  std::string output;
  std::vector<std::pair<std::string, std::vector<Index>>> lists{};  // attributes
  std::vector<std::pair<std::string, Index>> integers{};
};

/// The bytes of a model of opset 13.
std::string model_file(const std::vector<ModelValue>& inputs, const std::vector<ModelNode>& nodes,
                       const std::vector<ModelValue>& outputs);

}  // namespace foveal::test
