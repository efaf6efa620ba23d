// onnx: runs a model with ONNX Runtime.
#include <algorithm>

#include "backends/gpu_turn.hpp"
#include "core/layout_parameter.hpp"
#include "core/plugin.hpp"
#include "ops/onnx/fit.hpp"
#include "ops/onnx/frame.hpp"

namespace foveal::onnx {
namespace {

constexpr const char* details =
    R"(Its ports are the model's inputs and outputs, by name or in order. A sample that has one axis fewer than the
model's input gets an N axis, and its outputs keep that axis with length 1. Floats are converted to the model's
float dtype; outputs have the model's dtypes. docs/onnx.md tells the rest.)";

Schema schema() {
  return {.name = "onnx",
          .summary = "Runs a model with ONNX Runtime.",
          .details = details,
          .inputs = {{"inputs", "the model's"}},
          .outputs = {{"outputs", "the model's"}},
          .parameters = {{.name = "model", .kind = Kind::text, .help = "an .onnx file", .required = true},
                         {.name = "provider",
                          .kind = Kind::word,
                          .help = "where the model runs; auto is cuda in a CUDA job, if the runtime has it",
                          .fallback = "auto",
                          .words = {"auto", "cpu", "cuda"}},
                         {.name = "layout",
                          .kind = Kind::text,
                          .help = "names the axes of the outputs of its rank, as in NCHW"}}};
}

// Adjacent rows of one sample.
struct Rows {
  std::size_t sample;
  Index first;
  Index count;
  Index of_sample;  // how many it has in all

  Index bytes_each(const Batch& batch) const { return batch[sample].tensor.bytes() / of_sample; }
  Index bytes(const Batch& batch) const { return count * bytes_each(batch); }
  std::byte* start(const Batch& batch) const {
    return batch[sample].tensor.as<std::byte>() + first * bytes_each(batch);
  }
};

// One run of the model.
struct Call {
  Fit fit;  // of its first sample
  std::vector<Rows> parts{};
  Index rows = 0;

  Index padded_rows() const { return fit.rows_per_call == any_length ? rows : fit.rows_per_call; }
};

std::vector<Call> plan_calls(const Model& model, std::span<const Batch> inputs, std::size_t output_count) {
  std::vector<Call> calls;
  std::map<std::vector<Index>, std::size_t> latest;  // by the shapes of a row
  for (std::size_t sample = 0; sample < inputs[0].size(); ++sample) {
    const Fit fit = fit_sample(model, {inputs, sample}, output_count);
    std::vector<Index> key = key_of(fit.with_rows(fit.inputs, 1));
    key.push_back(fit.along_n ? 1 : 0);
    for (Index first = 0; first < fit.rows;) {
      if (!latest.contains(key) || calls[latest[key]].rows == fit.rows_per_call) {
        latest[key] = calls.size();
        calls.push_back({fit});
      }
      Call& call = calls[latest[key]];
      Index count = fit.rows - first;
      if (fit.rows_per_call != any_length) count = std::min(count, fit.rows_per_call - call.rows);
      call.parts.push_back({sample, first, count, fit.rows});
      call.rows += count;
      first += count;
    }
  }
  return calls;
}

// The call's rows of one input as one array in `memory`: the batch's own, where they lie so already.
Tensor gather(Context& context, Memory memory, const Call& call, const Batch& batch, const Dims& shape) {
  constexpr std::size_t alignment = 16;  // GPU kernels may take it for granted
  const Tensor& like = batch[0].tensor;
  std::byte* const start = call.parts[0].start(batch);
  bool in_place =
      like.memory == memory && call.rows == call.padded_rows() && misalignment(start, alignment) == 0;
  Index offset = 0;
  for (const Rows& rows : call.parts) {
    in_place = in_place && rows.start(batch) == start + offset;
    offset += rows.bytes(batch);
  }
  if (in_place) return Tensor::borrow(start, memory, like.dtype, shape);

  Tensor joined = Tensor::allocate(context, memory, like.dtype, shape);
  auto* next = joined.as<std::byte>();
  const auto append = [&](const std::byte* from, Index bytes) {
    context.copy(next, memory, from, like.memory, bytes);
    next += bytes;
  };
  for (const Rows& rows : call.parts) append(rows.start(batch), rows.bytes(batch));
  // A real row fills a fixed batch, since the model is known to take it.
  for (Index row = call.rows; row < call.padded_rows(); ++row) append(start, call.parts[0].bytes_each(batch));
  return joined;
}

void scatter(Context& context, const Call& call, const Tensor& result, const Batch& batch) {
  const auto* next = result.as<std::byte>();
  for (const Rows& rows : call.parts) {
    context.copy(rows.start(batch), context.memory(), next, result.memory, rows.bytes(batch));
    next += rows.bytes(batch);
  }
}

class Onnx : public Op {
 public:
  explicit Onnx(const Parameters& parameters)
      : layout_(optional_layout(parameters)),
        model_(parameters.text("model"), parameters.choice<Provider>("provider")) {
    for (const ModelPort& port : model_.signature().inputs) ports_.inputs.push_back({port.name, ""});
    for (const ModelPort& port : model_.signature().outputs) ports_.outputs.push_back({port.name, ""});
  }

  const Ports* own_ports() const override { return &ports_; }

  std::string notice(const Context& context) const override {
    const std::string why = model_.place(context).why_on_cpu;
    return why.empty() ? "" : fmt::format("the model runs on the CPU, although this is a GPU job: {}", why);
  }

  void infer(Inputs inputs, Outputs outputs) const override {
    const Fit fit = fit_sample(model_, inputs, outputs.size());
    const Geometry geometry = geometry_of(inputs);
    for (std::size_t port = 0; port < outputs.size(); ++port) {
      const Dims& shape = fit.outputs[port];
      outputs[port].tensor = Tensor::describe(*model_.signature().outputs[port].dtype, shape,
                                              shape.size() == layout_.size() ? layout_ : Layout());
      outputs[port].geometry = geometry;
    }
  }

  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override {
    const auto session = model_.place(context).session;
    Batches typed(inputs.begin(), inputs.end());
    for (std::size_t port = 0; port < typed.size(); ++port) {
      const DType dtype = *model_.signature().inputs[port].dtype;
      if (typed[port][0].tensor.dtype == dtype) continue;
      typed[port] =
          call_batched("cast", context, {&typed[port], 1}, {{"dtype", std::string(name_of(dtype))}})[0];
    }
    for (const Call& call : plan_calls(model_, inputs, outputs.size())) {
      run_call(context, *session, call, typed, outputs);
    }
  }

 private:
  void run_call(Context& context, const Session& session, const Call& call, std::span<const Batch> inputs,
                std::span<const Batch> outputs) const {
    const bool on_cuda = session.options().on_cuda;
    const Memory memory = on_cuda && context.backend() == Backend::cuda ? Memory::device : Memory::host;
    const std::string_view name = inputs[0][call.parts[0].sample].name();
    const Shapes shapes = call.fit.with_rows(call.fit.inputs, call.padded_rows());
    std::vector<Tensor> arrays;
    arrays.reserve(inputs.size());
    for (std::size_t port = 0; port < inputs.size(); ++port) {
      arrays.push_back(gather(context, memory, call, inputs[port], shapes[port]));
    }
    const bool in_place =
        std::ranges::none_of(arrays, [](const Tensor& array) { return array.owner != nullptr; });
    const Kernel kernel{
        on_cuda ? "foveal::onnx_on_cuda" : "foveal::onnx_on_cpu",
        in_place ? "the model reads the samples in place" : "the samples are copied for the model"};
    LaunchTrace::record({kernel, context.backend(), "call", call.padded_rows()});

    context.wait();  // the runtime has a stream of its own
    std::vector<Tensor> results;
    try {
      const GpuPause pause;
      results = session.run(arrays, outputs.size());
    } catch (const RuntimeError& error) {
      throw std::runtime_error(fmt::format("the model failed on the batch of {}: {}", name, error.what()));
    }
    const Shapes expected = call.fit.with_rows(call.fit.outputs, call.padded_rows());
    for (std::size_t port = 0; port < outputs.size(); ++port) {
      if (results[port].shape == expected[port]) continue;
      throw UsageError("the model's output '{}' is {} for the batch of {}, where {} was expected; {}",
                       ports_.outputs[port].name, to_string(results[port].shape), name,
                       to_string(expected[port]), fixed_shapes_advice);
    }
    for (std::size_t port = 0; port < outputs.size(); ++port)
      scatter(context, call, results[port], outputs[port]);
    context.wait();  // before the runtime takes its memory back
  }

  Layout layout_;
  Model model_;
  Ports ports_;
};

std::string start() {
  register_op<Onnx>(schema());
  return fmt::format("ONNX Runtime {}, for the CPU{}", runtime_version(),
                     runtime_has_cuda() ? " and CUDA" : "");
}

}  // namespace
}  // namespace foveal::onnx

FOVEAL_PLUGIN(foveal::onnx::start);
