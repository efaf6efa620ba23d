#include "ops/onnx/fit.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.hpp"

namespace foveal::onnx {
namespace {

// As "f32 [N, 3, 320, 320]".
std::string describe(const ModelPort& port) {
  std::vector<std::string> axes = port.axis_names;
  for (int axis = 0; axis < port.shape.size(); ++axis) {
    if (port.shape[axis] != any_length) axes[axis] = std::to_string(port.shape[axis]);
    if (axes[axis].empty()) axes[axis] = "any";
  }
  return fmt::format("{} [{}]", name_of(*port.dtype), fmt::join(axes, ", "));
}

// Says no more than it must of the sample, so that a step which fits no file refuses all in the same words.
[[noreturn]] void refuse(const ModelPort& port, const Sample& sample, std::string_view fault) {
  throw UsageError("the model's input '{}' is {}, but {} {}", port.name, describe(port), sample.name(),
                   fault);
}

[[noreturn]] void refuse_shape(const ModelPort& port, const Sample& sample, std::string_view advice) {
  const std::string_view letters = sample.tensor.layout.letters();
  refuse(port, sample,
         fmt::format("is {}{}{}{}", letters, letters.empty() ? "" : " ", to_string(sample.tensor.shape),
                     advice));
}

void require_tensor(const ModelPort& port, std::string_view side) {
  if (port.dtype) return;
  throw UsageError("the model's {} '{}' is not an array of a dtype and rank that Foveal has", side,
                   port.name);
}

bool allows(Index declared, Index length) { return declared == any_length || declared == length; }

Index leading(const ModelPort& port) { return port.shape.empty() ? any_length : port.shape[0]; }

bool lacks_n(const ModelPort& port, const Tensor& tensor) {
  if (tensor.layout.has('N')) return false;
  return port.shape.empty() ? !tensor.layout.empty() : tensor.rank() + 1 == port.shape.size();
}

// The sample's shape in the model's rank. All but its first axis are checked.
Dims checked_shape(const ModelPort& port, const Sample& sample) {
  require_tensor(port, "input");
  const Tensor& tensor = sample.tensor;
  if (is_float(*port.dtype) && !is_float(tensor.dtype)) {
    refuse(port, sample, "holds integers; to_tensor or cast makes floats");
  }
  if (!is_float(*port.dtype) && tensor.dtype != port.dtype) {
    refuse(port, sample, fmt::format("holds {}; cast it first", name_of(tensor.dtype)));
  }
  Dims shape;
  if (lacks_n(port, tensor)) shape.push_back(1);
  for (const Index length : tensor.shape) shape.push_back(length);
  if (port.shape.empty()) return shape;
  if (shape.size() != port.shape.size()) refuse_shape(port, sample, "");
  if (!std::equal(port.shape.begin() + 1, port.shape.end(), shape.begin() + 1, allows)) {
    const int channels = tensor.layout.find('C') + shape.size() - tensor.rank();
    const bool misplaced = tensor.layout.has('C') && !allows(port.shape[channels], shape[channels]) &&
                           std::ranges::contains(port.shape, shape[channels]);
    refuse_shape(port, sample, misplaced ? "; transpose moves its channels" : "");
  }
  return shape;
}

// Whether all inputs lead with one N axis. Without a layout only an array of four axes or more is taken to:
// rows that are not a batch's, such as a cloud's points, must never be split or joined.
bool have_n(std::span<const ModelPort> ports, Inputs inputs, const Shapes& shapes) {
  const auto carries_n = [](const Tensor& tensor) {
    return tensor.layout.empty() ? tensor.rank() >= 4 : tensor.layout[0] == 'N';
  };
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const Tensor& tensor = inputs[i].tensor;
    const bool follows_first = tensor.layout.empty() && tensor.rank() > 0 && carries_n(inputs[0].tensor);
    if (!lacks_n(ports[i], tensor) && !carries_n(tensor) && !follows_first) return false;
    if (shapes[i][0] != shapes[0][0] || leading(ports[i]) != leading(ports[0])) return false;
  }
  return true;
}

// Whether the model states every length, but for that of an N axis which it names as the first input's.
// Other names prove nothing: exporters reuse them for axes of different lengths.
bool is_spelt_out(const ModelPort& port, const ModelPort& first_input) {
  if (port.shape.empty() || std::count(port.shape.begin() + 1, port.shape.end(), any_length) > 0)
    return false;
  if (leading(first_input) != any_length) return port.shape[0] != any_length;
  return port.shape[0] == any_length && !port.axis_names[0].empty() &&
         port.axis_names[0] == first_input.axis_names[0];
}

Shapes output_shapes(const Model& model, Inputs inputs, const Shapes& shapes, std::size_t output_count) {
  const Signature& signature = model.signature();
  const auto outputs = std::span(signature.outputs).first(output_count);
  const auto spelt_out = [&](const ModelPort& port) { return is_spelt_out(port, signature.inputs[0]); };
  Shapes result;
  if (std::ranges::all_of(signature.inputs, spelt_out) && std::ranges::all_of(outputs, spelt_out)) {
    for (const ModelPort& port : outputs) {
      result.push_back(port.shape);
      if (port.shape[0] == any_length) result.back()[0] = shapes[0][0];
    }
    return result;
  }
  try {
    result = model.try_shapes(shapes, output_count);
  } catch (const RuntimeError& error) {
    refuse_shape(signature.inputs[0], inputs[0], fmt::format(", on which the model fails; {}", error.what()));
  }
  const auto is_empty = [](const Dims& shape) { return shape.product() == 0; };
  if (const auto empty = std::ranges::find_if(result, is_empty);
      empty != result.end() && std::ranges::none_of(shapes, is_empty)) {
    throw UsageError("the model's output '{}' is empty for a blank input; {}",
                     outputs[empty - result.begin()].name, fixed_shapes_advice);
  }
  return result;
}

}  // namespace

Fit fit_sample(const Model& model, Inputs inputs, std::size_t output_count) {
  const Signature& signature = model.signature();
  Shapes shapes;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    shapes.push_back(checked_shape(signature.inputs[i], inputs[i]));
  for (std::size_t i = 0; i < output_count; ++i) require_tensor(signature.outputs[i], "output");

  std::string advice = "; a layout that starts with N lets it be split into the model's batches";
  if (const Index batch = leading(signature.inputs[0]);
      batch != 0 && have_n(signature.inputs, inputs, shapes)) {
    Fit fit{.inputs = shapes, .along_n = true, .rows = shapes[0][0], .rows_per_call = batch};
    const Index tried = batch == any_length ? 1 : batch;
    const Shapes outputs = output_shapes(model, inputs, fit.with_rows(shapes, tried), output_count);
    for (std::size_t i = 0; i < output_count; ++i) {
      const bool follows_n = batch != any_length || leading(signature.outputs[i]) == any_length;
      if (!follows_n || outputs[i].empty() || outputs[i][0] != tried) {
        advice = fmt::format(", and the output '{}' has no N axis to split", signature.outputs[i].name);
        break;
      }
      fit.outputs.push_back(fit.with_rows(outputs[i], fit.rows));
    }
    if (fit.outputs.size() == output_count) return fit;
  }

  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const ModelPort& port = signature.inputs[i];
    if (port.shape.empty() || allows(port.shape[0], shapes[i][0])) continue;
    refuse_shape(port, inputs[i], shapes.size() == 1 ? advice : "");
  }
  return {shapes, output_shapes(model, inputs, shapes, output_count)};
}

}  // namespace foveal::onnx
