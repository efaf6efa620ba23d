// The numbers of fields and dtypes are those of onnx.proto.
#include "tests/ops/onnx/model_file.hpp"

#include <array>
#include <cctype>

namespace foveal::test {
namespace {

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 128; value >>= 7) bytes += static_cast<char>(value | 128);
  return bytes + static_cast<char>(value);
}

std::string field(int number, Index value) { return varint(number << 3) + varint(value); }

std::string field(int number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

std::string encode(const ModelValue& value) {
  constexpr std::array<Index, 10> element_types{2, 3, 4, 5, 6, 7, 10, 16, 1, 11};  // by DType
  std::string shape;
  for (const std::string& axis : value.axes) {
    shape += field(1, std::isdigit(axis[0]) != 0 ? field(1, std::stoll(axis)) : field(2, axis));
  }
  const std::string tensor = field(1, element_types[static_cast<int>(value.dtype)]) + field(2, shape);
  return field(1, value.name) + field(2, field(1, tensor));
}

std::string encode(const ModelNode& node) {
  constexpr Index integer_type = 2;
  constexpr Index list_type = 7;
  std::string bytes = field(2, node.output) + field(4, node.op);
  for (const std::string& input : node.inputs) bytes += field(1, input);
  for (const auto& [name, value] : node.integers) {
    bytes += field(5, field(1, name) + field(3, value) + field(20, integer_type));
  }
  for (const auto& [name, values] : node.lists) {
    std::string attribute = field(1, name) + field(20, list_type);
    for (const Index value : values) attribute += field(8, value);
    bytes += field(5, attribute);
  }
  return bytes;
}

}  // namespace

std::string model_file(const std::vector<ModelValue>& inputs, const std::vector<ModelNode>& nodes,
                       const std::vector<ModelValue>& outputs) {
  constexpr Index ir_version = 8;
  constexpr Index opset = 13;
  std::string graph = field(2, "test");
  for (const ModelNode& node : nodes) graph += field(1, encode(node));
  for (const ModelValue& input : inputs) graph += field(11, encode(input));
  for (const ModelValue& output : outputs) graph += field(12, encode(output));
  return field(1, ir_version) + field(7, graph) + field(8, field(2, opset));
}

}  // namespace foveal::test
