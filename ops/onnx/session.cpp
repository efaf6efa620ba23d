#include "ops/onnx/session.hpp"

#include <fmt/format.h>
#include <onnxruntime_cxx_api.h>

#include <algorithm>

#include "backends/grant.hpp"

namespace foveal::onnx {
namespace {

std::optional<DType> dtype_of(ONNXTensorElementDataType type) {
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL:
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8: return DType::u8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8: return DType::i8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16: return DType::u16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16: return DType::i16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32: return DType::i32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64: return DType::i64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16: return DType::f16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16: return DType::bf16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT: return DType::f32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE: return DType::f64;
    default: return std::nullopt;
  }
}

ModelPort port_of(const char* name, const Ort::TypeInfo& type) {
  ModelPort port{name};
  if (type.GetONNXType() != ONNX_TYPE_TENSOR) return port;
  const auto tensor = type.GetTensorTypeAndShapeInfo();
  const std::vector<Index> shape = tensor.GetShape();
  if (shape.size() > max_rank) return port;
  port.dtype = dtype_of(tensor.GetElementType());
  for (const Index length : shape) port.shape.push_back(std::max(length, any_length));
  std::vector<const char*> axis_names(shape.size(), "");
  tensor.GetSymbolicDimensions(axis_names.data(), axis_names.size());
  port.axis_names.assign(axis_names.begin(), axis_names.end());
  return port;
}

// Foveal never prints. Only the log tells which library a provider lacks, so its last error is kept.
thread_local std::string last_logged;

void keep_log(void*, OrtLoggingLevel, const char*, const char*, const char*, const char* message) {
  last_logged = message;
}

Ort::SessionOptions runtime_options(const SessionOptions& options, int gpu) {
  Ort::SessionOptions result;
  result.SetIntraOpNumThreads(options.threads);
  result.AddConfigEntry("session.intra_op.allow_spinning", "0");  // the job's own team takes turns with it
  if (!options.optimised) {
    result.SetGraphOptimizationLevel(ORT_DISABLE_ALL);
    result.AddConfigEntry("session.disable_prepacking", "1");
  }
  if (options.on_cuda) {
    OrtCUDAProviderOptions cuda;
    cuda.device_id = gpu;
    cuda.cudnn_conv_algo_search = OrtCudnnConvAlgoSearchHeuristic;  // the default times all, for each shape
    result.AppendExecutionProvider_CUDA(cuda);
  }
  return result;
}

[[noreturn]] void rethrow(const Ort::Exception& error, std::string_view detail = "") {
  if (error.GetOrtErrorCode() == ORT_INVALID_PROTOBUF) {
    throw RuntimeError("it is damaged, or is not an ONNX file");
  }
  std::string words = fmt::format("{} {}", error.what(), detail);
  std::ranges::replace(words, '\n', ' ');
  words.erase(words.find_last_not_of(' ') + 1);
  throw RuntimeError(fmt::format("ONNX Runtime {} says: {}", runtime_version(), words));
}

}  // namespace

std::string runtime_version() { return OrtGetApiBase()->GetVersionString(); }

bool runtime_has_cuda() {
  return std::ranges::contains(Ort::GetAvailableProviders(), "CUDAExecutionProvider");
}

struct Session::Runtime {
  Ort::Env environment{ORT_LOGGING_LEVEL_ERROR, "foveal", keep_log, nullptr};  // one for all, counted
  Ort::Session session{nullptr};
  int gpu = 0;
  std::vector<ONNXTensorElementDataType> input_types;

  Ort::MemoryInfo place(Memory memory) const {
    return {memory == Memory::device ? "Cuda" : "Cpu", OrtDeviceAllocator, memory == Memory::device ? gpu : 0,
            OrtMemTypeDefault};
  }
};

Session::Session(const std::filesystem::path& file, const SessionOptions& options) : options_(options) {
  last_logged.clear();
  try {
    runtime_ = std::make_unique<Runtime>();
    runtime_->environment.DisableTelemetryEvents();
    // The GPU that Kokkos chose is this thread's current one.
    if (options.on_cuda) Ort::ThrowOnError(Ort::GetApi().GetCurrentGpuDeviceId(&runtime_->gpu));
    Ort::Session& session = runtime_->session;
    {
      const OnAllCores cores;
      session = {runtime_->environment, file.c_str(), runtime_options(options, runtime_->gpu)};
    }
    const Ort::AllocatorWithDefaultOptions allocator;
    for (std::size_t i = 0; i < session.GetInputCount(); ++i) {
      const Ort::TypeInfo type = session.GetInputTypeInfo(i);
      signature_.inputs.push_back(port_of(session.GetInputNameAllocated(i, allocator).get(), type));
      runtime_->input_types.push_back(signature_.inputs[i].dtype
                                          ? type.GetTensorTypeAndShapeInfo().GetElementType()
                                          : ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED);
    }
    for (std::size_t i = 0; i < session.GetOutputCount(); ++i) {
      signature_.outputs.push_back(
          port_of(session.GetOutputNameAllocated(i, allocator).get(), session.GetOutputTypeInfo(i)));
    }
  } catch (const Ort::Exception& error) {
    rethrow(error, options.on_cuda ? last_logged : "");
  }
}

Session::~Session() = default;

std::vector<Tensor> Session::run(std::span<const Tensor> inputs, std::size_t output_count) const {
  const Memory memory = inputs[0].memory;
  try {
    const Ort::MemoryInfo place = runtime_->place(memory);
    Ort::IoBinding binding(runtime_->session);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Tensor& input = inputs[i];
      binding.BindInput(signature_.inputs[i].name.c_str(),
                        Ort::Value::CreateTensor(place, input.data, input.bytes(), input.shape.begin(),
                                                 input.rank(), runtime_->input_types[i]));
    }
    for (std::size_t i = 0; i < output_count; ++i)
      binding.BindOutput(signature_.outputs[i].name.c_str(), place);
    binding.SynchronizeInputs();
    runtime_->session.Run(Ort::RunOptions(), binding);
    binding.SynchronizeOutputs();

    std::vector<Tensor> outputs;
    for (Ort::Value& value : binding.GetOutputValues()) {
      const auto type = value.GetTensorTypeAndShapeInfo();
      const std::vector<Index> shape = type.GetShape();
      outputs.push_back(Tensor::borrow(value.GetTensorMutableRawData(), memory,
                                       dtype_of(type.GetElementType()).value(),
                                       {shape.begin(), shape.end()}));
      outputs.back().owner = std::make_shared<Ort::Value>(std::move(value));
    }
    return outputs;
  } catch (const Ort::Exception& error) {
    rethrow(error);
  }
}

}  // namespace foveal::onnx
