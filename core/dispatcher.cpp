#include "core/dispatcher.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "backends/gpu_turn.hpp"
#include "backends/scatter.hpp"
#include "backends/tuning.hpp"
#include "core/error.hpp"
#include "core/prepared.hpp"
#include "core/reach.hpp"
#include "core/suggest.hpp"
#include "core/variant.hpp"

namespace foveal {
namespace {

// A compiler clears a new sample with a string instruction, whose start alone takes longer than this copy.
Sample& add_blank(Batch& batch) {
  static const Sample& blank = *new Sample();
  return batch.emplace_back(blank);
}

void check_inputs(std::span<const Batch> inputs) {
  for (const Batch& batch : inputs) {
    if (batch.size() != inputs[0].size()) {
      throw UsageError("the inputs are batches of {} and of {} samples", inputs[0].size(), batch.size());
    }
    for (const Sample& sample : batch) {
      if (&sample != batch.data() && !batches_with(sample.tensor, batch[0].tensor)) {
        throw UsageError("a batch needs one dtype, layout, channel count and memory, but holds {} and {}",
                         to_string(batch[0].tensor), to_string(sample.tensor));
      }
    }
  }
}

// A model or a plugin's op may change a sample's size and not say how. A model's boxes stay in the frame of
// what it saw. A scale of NaN tells a track of the change.
void note_unrecorded_step(const Sample& input, Sample& output) {
  Geometry& geometry = output.geometry;
  if (geometry.steps != input.geometry.steps) return;
  const bool has_same_track = geometry.track && geometry.track == input.geometry.track;
  for (const char letter : {'D', 'H', 'W'}) {
    const Index length = input.tensor.extent(letter);
    if (output.tensor.extent(letter) == length) continue;
    if (has_same_track)
      geometry.track = geometry.track->after(letter, length, std::numeric_limits<double>::quiet_NaN(), 0);
    const bool is_image =
        letter != 'D' && input.tensor.layout.has(letter) && output.tensor.layout.has(letter);
    if (is_image && geometry.lost == nullptr && geometry.y.model_length == 0)
      geometry.lost = Geometry::unrecorded;
  }
}

bool is_ready(const Op& op, const Context& context, const Batch& batch) {
  return std::ranges::all_of(batch, [&](const Sample& sample) {
    return sample.tensor.memory == context.memory() && (op.reads_strides() || sample.tensor.is_dense());
  });
}

void require_data(const Tensor& tensor, const char* what) {
  if (tensor.data == nullptr && tensor.size() > 0)
    throw UsageError("{} describes {}, but has no memory", what, to_string(tensor));
}

void check_given_output(const Op& op, const Context& context, Inputs inputs, const Tensor& given,
                        const Tensor& wanted) {
  if (given.dtype != wanted.dtype || given.shape != wanted.shape) {
    throw UsageError("the result is {}, but the output given for it is {}", to_string(wanted),
                     to_string(given));
  }
  require_data(given, "an output");
  if (given.memory != context.memory())
    throw UsageError("an output must be in the memory of the {} backend", name_of(context.backend()));
  if (!given.is_dense()) {
    if (!keeps_elements_apart(given.shape, given.strides)) throw UsageError("an output overlaps itself");
    return;  // it is written once the inputs have been read
  }
  for (std::size_t port = 0; port < inputs.size(); ++port) {
    const Tensor& input = inputs[port].tensor;
    const bool in_place = port == 0 && input.data == given.data && input.bytes() == given.bytes() &&
                          input.is_dense() && op.runs_in_place();
    if (!in_place && overlap(input, given)) throw UsageError("an output overlaps an input");
  }
}

bool is_dense(const Batch& batch) {
  return std::ranges::all_of(batch, [](const Sample& sample) { return sample.tensor.is_dense(); });
}

void point_at(Batch& results, const Batch& given) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    Tensor& result = results[i].tensor;
    result.memory = given[i].tensor.memory;
    result.data = given[i].tensor.data;
    result.owner = given[i].tensor.owner;
  }
}

// Kernels write dense tensors, so results reach any other output through pooled memory.
void copy_out(Context& context, Batch& results, const Batch& given) {
  PooledVector<Scatter> scatters;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Tensor& result = results[i].tensor;
    scatters.push_back({given[i].tensor.data, result.data, result.shape, given[i].tensor.strides});
  }
  scatter(context, size_of(results[0].tensor.dtype), scatters);
  point_at(results, given);
}

Tuner::Class class_of(const Op& op, const Context& context, std::span<const Batch> inputs,
                      std::span<const Batch> results) {
  std::uint64_t bytes = 0;
  for (const auto batches : {inputs, results}) {
    for (const Batch& batch : batches) {
      for (const Sample& sample : batch) bytes += sample.tensor.bytes();
    }
  }
  const Tensor& first = inputs[0][0].tensor;
  const auto channels = static_cast<int>(std::min<Index>(first.extent('C'), 255));
  const int format = static_cast<int>(first.dtype) | (first.layout.find('C') + 1) << 8 | channels << 16;
  return {&op, context.backend(), format, static_cast<int>(std::bit_width(bytes))};
}

// Trials write to memory of their own where the results would replace their input.
void run_tuned(Tuner& tuner, const Op& op, Context& context, std::span<const Batch> inputs,
               std::span<const Batch> results, FunctionRef<> work) {
  Batches spare;
  const auto trial = [&] {
    if (spare.empty()) {
      spare.assign(results.begin(), results.end());
      if (op.runs_in_place()) allocate_samples(context, context.memory(), spare[0]);
    }
    op.run(context, inputs, spare);
  };
  tuner.run(context, class_of(op, context, inputs, results), trial, work);
}

void check_count(const Schema& schema, const char* what, std::span<const Port> ports, PortCount allowed,
                 std::size_t count) {
  if (count >= allowed.least && count <= allowed.most) return;
  const std::string range = allowed.least == allowed.most
                                ? fmt::format("{}", allowed.most)
                                : fmt::format("{} to {}", allowed.least, allowed.most);
  throw UsageError("{} has {} {}{} ({}), not {}", schema.name, range, what, allowed.most == 1 ? "" : "s",
                   fmt::join(names_of(ports), ", "), count);
}

}  // namespace

void as_op(std::string_view name, FunctionRef<> body) {
  try {
    body();
  } catch (const UsageError& error) {
    throw UsageError("{}: {}", name, error.what());
  }
}

Context& choose_context(std::optional<Backend> backend) {
  return Context::of(backend.value_or(built_backends().front()));
}

Context& choose_context(std::optional<Backend> backend, Memory memory) {
  const auto reads_it = [&](Backend candidate) { return is_gpu(candidate) == (memory == Memory::device); };
  return Context::of(backend ? *backend : *std::ranges::find_if(built_backends(), reads_it));
}

std::span<const Port> input_ports(const Op* op, const Schema& schema) {
  return op != nullptr && op->own_ports() != nullptr ? op->own_ports()->inputs : schema.inputs;
}

std::span<const Port> output_ports(const Op* op, const Schema& schema) {
  return op != nullptr && op->own_ports() != nullptr ? op->own_ports()->outputs : schema.outputs;
}

std::size_t tensors_at(const Port& port, const Parameters& parameters) {
  return port.counted_by.empty() ? 1 : parameters.list(port.counted_by).size();
}

PortCount count_ports(std::span<const Port> ports, const Parameters& parameters) {
  PortCount count;
  for (const Port& port : ports) {
    count.most += tensors_at(port, parameters);
    if (!port.optional) count.least = count.most;
  }
  return count;
}

void check_counts(const Op& op, const Parameters& parameters, std::size_t input_count,
                  std::size_t& output_count) {
  const Schema& schema = parameters.schema();
  const auto inputs = input_ports(&op, schema);
  const auto outputs = output_ports(&op, schema);
  const PortCount given = count_ports(outputs, parameters);
  if (output_count == 0) output_count = given.least;
  check_count(schema, "input", inputs, count_ports(inputs, parameters), input_count);
  check_count(schema, "output", outputs, {1, given.most}, output_count);
}

Batches infer_outputs(const Op& op, std::span<const Batch> inputs, std::size_t output_count) {
  for (const Batch& batch : inputs) {
    if (!batch.empty() && batch[0].tensor.counted && !op.reads_counted()) {
      throw UsageError("it takes plain arrays, but {} is a list of detections", batch[0].name());
    }
  }
  Batches outputs(output_count);
  for (Batch& batch : outputs) {
    batch.reserve(inputs[0].size());
    for (const Sample& first : inputs[0]) {
      Sample& output = add_blank(batch);
      output.source = first.source;
      output.geometry = first.geometry;
    }
  }
  for (std::size_t i = 0; i < inputs[0].size(); ++i) {
    op.infer({inputs, i}, {outputs, i});
    for (Batch& batch : outputs) note_unrecorded_step(inputs[0][i], batch[i]);
  }
  return outputs;
}

void run_op(const Op& op, Context& context, std::span<const Batch> inputs, std::span<Batch> outputs) {
  check_inputs(inputs);
  Batches results = infer_outputs(op, inputs, outputs.size());
  run_inferred(op, context, inputs, results, outputs,
               [&](std::span<const Batch> from, std::span<const Batch> to) { op.run(context, from, to); });
  for (std::size_t port = 0; port < outputs.size(); ++port) {
    for (std::size_t i = 0; i < outputs[port].size(); ++i) {
      const Tensor& given = outputs[port][i].tensor;
      if (!given.is_dense()) results[port][i].tensor.strides = given.strides;
    }
    outputs[port] = std::move(results[port]);
  }
}

void run_inferred(const Op& op, Context& context, std::span<const Batch> inputs, std::span<Batch> results,
                  std::span<const Batch> outputs,
                  FunctionRef<std::span<const Batch>, std::span<const Batch>> run) {
  for (const Batch& batch : inputs) {
    for (const Sample& sample : batch) require_data(sample.tensor, "an input");
  }
  Batches moved;
  if (!std::ranges::all_of(inputs, [&](const Batch& batch) { return is_ready(op, context, batch); })) {
    for (const Batch& batch : inputs) {
      Context& mover = batch[0].tensor.memory == Memory::device && !context.is_gpu()
                           ? choose_context({}, Memory::device)
                           : context;
      moved.push_back(dense_in(mover, context.memory(), batch));
    }
    inputs = moved;
  }

  bool has_work = false;
  bool copies_out = false;
  for (std::size_t port = 0; port < outputs.size(); ++port) {
    const Batch& given = outputs[port];
    if (!given.empty() && given.size() != results[port].size()) {
      throw UsageError("there are {} samples, but outputs for {}", results[port].size(), given.size());
    }
    for (std::size_t i = 0; i < results[port].size(); ++i) {
      const Tensor& result = results[port][i].tensor;
      has_work = has_work || result.size() > 0;
      if (given.empty()) continue;
      check_given_output(op, context, {inputs, i}, given[i].tensor, result);
      for (const Batch& earlier : outputs.first(port)) {
        if (!earlier.empty() && overlap(earlier[i].tensor, given[i].tensor))
          throw UsageError("two outputs overlap");
      }
    }
    if (!given.empty() && is_dense(given)) {
      point_at(results[port], given);
    } else {
      allocate_samples(context, context.memory(), results[port]);
      copies_out = copies_out || !given.empty();
    }
  }
  if (!has_work) return;
  const GpuTurn turn(context);
  if (!run_variant(op, context, inputs, results)) {
    // An op with ports of its own is a model, which is slow, and has nothing to tune.
    Tuner* const tuner = op.own_ports() == nullptr ? Tuner::idle() : nullptr;
    tuner == nullptr ? run(inputs, results)
                     : run_tuned(*tuner, op, context, inputs, results, [&] { run(inputs, results); });
  }
  for (std::size_t port = 0; copies_out && port < outputs.size(); ++port) {
    if (!is_dense(outputs[port])) copy_out(context, results[port], outputs[port]);
  }
}

std::shared_ptr<const Op> make_op(std::string_view name, const Arguments& arguments, std::size_t input_count,
                                  std::size_t& output_count) {
  const Definition& definition = Registry::find(name);
  if (!definition.make_op) throw UsageError("{} reads or writes files, so it runs only in a pipeline", name);
  std::shared_ptr<const Op> op;
  std::optional<Parameters> parameters;
  as_op(name, [&] { op = definition.make_op(parameters.emplace(definition.schema, arguments)); });
  check_counts(*op, *parameters, input_count, output_count);
  return op;
}

Batches call_batched(std::string_view name, Context& context, std::span<const Batch> inputs,
                     const Arguments& arguments, std::size_t output_count) {
  const auto op = make_op(name, arguments, inputs.size(), output_count);
  Batches outputs(output_count);
  as_op(name, [&] { run_op(*op, context, inputs, outputs); });
  return outputs;
}

}  // namespace foveal
