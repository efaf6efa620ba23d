#include "ops/onnx/model.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace foveal::onnx {
namespace {

namespace fs = std::filesystem;

constexpr const char* no_cuda = "this ONNX Runtime has no CUDA provider";

// Ones, because a model may divide by an input.
Tensor blank(DType dtype, const Dims& shape) {
  Tensor tensor = Tensor::describe(dtype, shape);
  with_type(dtype, [&]<class T>(T) {
    const auto values = std::make_shared<std::vector<T>>(tensor.size(), narrow<T>(1.0F));
    tensor.data = values->data();
    tensor.owner = values;
  });
  return tensor;
}

}  // namespace

std::vector<Index> key_of(const Shapes& shapes) {
  std::vector<Index> key;
  for (const Dims& shape : shapes) {
    key.push_back(shape.size());
    key.insert(key.end(), shape.begin(), shape.end());
  }
  return key;
}

Model::Model(fs::path file, Provider provider) : file_(std::move(file)), provider_(provider) {
  if (provider == Provider::cuda && !runtime_has_cuda()) {
    throw ParameterError("provider", "provider is cuda, but {}", no_cuda);
  }
  std::error_code absent;
  if (!fs::is_regular_file(file_, absent)) {
    throw ParameterError("model", "there is no model file {}", file_.string());
  }
  // The job's backend and threads are not known yet, so this session only tells what the model is.
  placement_.session = load({.optimised = false});
  signature_ = placement_.session->signature();
  if (signature_.inputs.empty() || signature_.outputs.empty()) {
    throw ParameterError("model", "the model {} has no input, or no output", file_.string());
  }
}

std::shared_ptr<const Session> Model::load(const SessionOptions& options) const {
  try {
    return std::make_shared<const Session>(file_, options);
  } catch (const RuntimeError& error) {
    throw ParameterError("model", "cannot load the model {}{}: {}", file_.string(),
                         options.on_cuda ? " on the CUDA provider" : "", error.what());
  }
}

Model::Placement Model::place(const Context& context) const {
  const std::lock_guard lock(mutex_);
  if (placed_for_ == context.backend()) return placement_;
  Placement placement;
  if (provider_ == Provider::cpu) {
    placement.why_on_cpu = "provider is cpu";
  } else if (provider_ == Provider::automatic && context.backend() != Backend::cuda) {
    placement.why_on_cpu = fmt::format("there is no provider for the {} backend", name_of(context.backend()));
  } else if (!runtime_has_cuda()) {
    placement.why_on_cpu = no_cuda;
  } else {
    try {
      placement.session = load({.on_cuda = true});
    } catch (const UsageError& error) {
      if (provider_ == Provider::cuda) throw;
      placement.why_on_cpu = error.what();
    }
  }
  if (!placement.session) {
    placement.session =
        load({.threads = context.is_gpu() ? runtime_info().host_threads : context.concurrency()});
  }
  if (!context.is_gpu()) placement.why_on_cpu.clear();
  placed_for_ = context.backend();
  return placement_ = placement;
}

Model::Trial Model::run_blank(const Shapes& inputs, std::size_t output_count) const {
  std::vector<Tensor> blanks;
  blanks.reserve(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i)
    blanks.push_back(blank(*signature_.inputs[i].dtype, inputs[i]));
  Trial trial;
  try {
    for (const Tensor& output : placement_.session->run(blanks, output_count)) {
      trial.outputs.push_back(output.shape);
    }
  } catch (const RuntimeError& error) {
    trial.error = error.what();
  }
  return trial;
}

// Trials take turns: each has all of the session's threads, and may need much memory.
Shapes Model::try_shapes(const Shapes& inputs, std::size_t output_count) const {
  std::vector<Index> key = key_of(inputs);
  key.push_back(static_cast<Index>(output_count));
  const std::lock_guard lock(mutex_);
  auto found = trials_.find(key);
  if (found == trials_.end()) found = trials_.emplace(key, run_blank(inputs, output_count)).first;
  if (!found->second.error.empty()) throw RuntimeError(found->second.error);
  return found->second.outputs;
}

}  // namespace foveal::onnx
