#include "apps/foveal/bench_case.hpp"

#include <chrono>
#include <map>
#include <sstream>

#include "apps/foveal/bench_data.hpp"
#include "backends/stopwatch.hpp"
#include "core/dispatcher.hpp"
#include "core/error.hpp"
#include "core/pipeline/load.hpp"
#include "core/pipeline/plan.hpp"
#include "core/prepared.hpp"
#include "core/variant.hpp"
#include "ops/io/npy.hpp"

namespace foveal::command {
namespace {

Dims parse_shape(const std::string& text) {
  Dims shape;
  std::istringstream lengths(text + 'x');
  for (std::string length; std::getline(lengths, length, 'x');) {
    shape.push_back(integer_option("each length in a --shape such as 8x3x640x640", length, 0));
  }
  return shape;
}

// The i-th --shape, without data. One --dtype or --layout serves all shapes; the layout, those of its rank.
Tensor typed_input(const BenchCase& options, std::size_t i, DType usual_dtype) {
  const auto value = [&](const Words& values, const char* option) {
    if (values.size() > 1 && values.size() != options.shapes.size()) {
      throw UsageError("give {} once, or once for each --shape", option);
    }
    return values.empty() ? "" : values[std::min(i, values.size() - 1)];
  };
  const Dims shape = parse_shape(options.shapes[i]);
  const std::string dtype = value(options.dtypes, "--dtype");
  Layout layout(value(options.layouts, "--layout"));
  if (i > 0 && options.layouts.size() == 1 && layout.size() != shape.size()) layout = {};
  return Tensor::describe(dtype.empty() ? usual_dtype : parse_dtype(dtype), shape, layout);
}

// The options, with a --shape and a --dtype for each --input.
BenchCase with_shapes_of_files(BenchCase options) {
  if (options.files.empty()) return options;
  if (!options.shapes.empty() || !options.dtypes.empty() || options.ragged) {
    throw UsageError("--input takes the place of --shape, --dtype and --ragged");
  }
  for (const std::string& file : options.files) {
    try {
      options.arrays.push_back(read_npy_file(file, Context::of(Backend::serial)));
    } catch (const InputError& error) {
      throw UsageError("{}: {}", file, error.what());
    }
    options.shapes.push_back(to_string(options.arrays.back().shape));
    options.dtypes.emplace_back(name_of(options.arrays.back().dtype));
  }
  return options;
}

// The i-th input, with data: its file's, or random.
Batch filled(const BenchCase& options, std::size_t i, Batch batch) {
  if (i >= options.arrays.size()) return random_like(batch, i + 1);
  Tensor whole = options.arrays[i];
  const int samples_axis = typed_input(options, i, whole.dtype).layout.find('N');
  if (batch.size() > 1 && samples_axis > 0) throw UsageError("with --input, N must be the first axis");
  whole = dense_in(Context::of(Backend::serial), Memory::host, whole);
  auto* next = whole.as<std::byte>();
  for (Sample& sample : batch) {
    sample.tensor.owner = whole.owner;
    sample.tensor.data = std::exchange(next, next + sample.tensor.bytes());
  }
  return batch;
}

Batches moved(Context& context, Memory memory, Batches batches) {
  for (Batch& batch : batches) {
    Context& mover = batch[0].tensor.memory == Memory::device ? choose_context({}, Memory::device) : context;
    batch = dense_in(mover, memory, batch);
  }
  return batches;
}

// An op or a pipeline, ready to be called again and again.
struct Workload {
  Context* context = nullptr;
  Batches inputs{};             // in host memory
  std::size_t used_inputs = 0;  // the first so many count as traffic

  // Gives the outputs. An op writes into those that it is given; a pipeline takes its own from the pool.
  std::function<void(Batches& inputs, Batches& outputs)> call{};
  std::function<Batches(Backend)> reference{};
  Batches outputs{};
};

// As a program calls an op on whole arrays. They are the same each time.
class CallByName {
 public:
  CallByName(const std::string& name, Arguments arguments, const Context& context)
      : name_(name), arguments_(std::move(arguments)), options_{context.backend()} {
    // A program passes numbers, not their spelling.
    for (Argument& given : arguments_)
      given.value = convert(*find_parameter(Registry::find(name).schema, given.name), given.value);
  }

  void operator()(const Batches& inputs, const Batches& outputs) {
    if (tensors_.empty()) {
      for (const Batch& batch : inputs) tensors_.push_back(batch[0].tensor);
      for (const Batch& batch : outputs) options_.outputs.push_back(batch[0].tensor);
    }
    call(name_, tensors_, arguments_, options_);
  }

 private:
  std::string name_;
  Arguments arguments_;
  CallOptions options_;
  std::vector<Tensor> tensors_;
};

Workload op_workload(const BenchCase& options) {
  const Arguments arguments =
      parse_arguments(Registry::find(options.name).schema, assignments(options.assignments));
  std::size_t output_count = options.outputs ? integer_option("--outputs", *options.outputs, 1) : 0;
  const auto op = make_op(options.name, arguments, options.shapes.size(), output_count);
  Batches inputs;
  for (std::size_t i = 0; i < options.shapes.size(); ++i) {
    const Tensor input = typed_input(options, i, DType::f32);
    inputs.push_back(options.ragged ? split_samples(input, true) : Batch(1, {input}));
    if (inputs[i].size() != inputs[0].size()) throw UsageError("with --ragged, all shapes need the same N");
  }
  Workload work{.used_inputs = inputs.size(), .outputs = infer_outputs(*op, inputs, output_count)};
  Context& context = choose_context(options.backend);
  work.context = &context;
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = filled(options, i, inputs[i]);
  work.inputs = inputs;
  for (Batch& batch : work.outputs) {
    // Pooled memory may hold an earlier case's results, which would hide elements that are never written.
    if (options.check) {
      batch = dense_in(context, context.memory(), random_like(batch, 0));
    } else {
      allocate_samples(context, context.memory(), batch);
    }
  }
  work.call = [op, &context](Batches& in, Batches& out) { run_op(*op, context, in, out); };
  // A program would make a pipeline of an op whose calls are not kept.
  const bool is_kept = dynamic_cast<const ReusableOp*>(op.get()) != nullptr && !has_variants();
  if (options.back_to_back || (is_kept && !options.ragged))
    work.call = CallByName(options.name, arguments, context);
  work.reference = [=](Backend backend) {
    Batches outputs(output_count);
    run_op(*op, Context::of(backend), inputs, outputs);
    return outputs;
  };
  return work;
}

// What the reader would give for images or arrays of the typed shapes.
Batches pipeline_inputs(const BenchCase& options, const Graph& graph) {
  if (options.shapes.size() > graph.sources.size()) {
    throw UsageError("the pipeline takes {} input(s), so no more --shape options", graph.sources.size());
  }
  const auto& reader = graph.steps.front().reader;
  const auto examples = reader ? reader->examples() : std::vector<std::vector<Tensor>>();
  Batches inputs;
  for (std::size_t i = 0; i < graph.sources.size(); ++i) {
    if (i >= options.shapes.size() && examples.empty()) {
      throw UsageError("the pipeline takes {} inputs; give a --shape for each", graph.sources.size());
    }
    const Tensor example = examples.empty() ? Tensor() : examples[0][i];
    if (i >= options.shapes.size()) {
      inputs.emplace_back(inputs[0].size(), Sample{example});
      continue;
    }
    Tensor input = typed_input(options, i, example.dtype);
    const bool has_no_n = !example.layout.empty() && !example.layout.has('N');
    if (input.layout.empty()) {
      const bool stacked = has_no_n && input.rank() == example.rank() + 1;
      const Layout layout(fmt::format("{}{}", stacked ? "N" : "", example.layout.letters()));
      input = Tensor::describe(input.dtype, input.shape, layout);
    }
    const bool splits = options.ragged || (has_no_n && input.layout.has('N'));
    inputs.push_back(splits ? split_samples(input, options.ragged) : Batch(1, {input}));
    if (inputs[i].size() != inputs[0].size()) throw UsageError("all shapes need the same N");
  }
  return inputs;
}

Workload pipeline_workload(const BenchCase& options) {
  if (options.outputs) throw UsageError("--outputs is for an op; a pipeline's steps say what they need");
  PipelineDescription description = load_pipeline(options.name, assignments(options.assignments));
  const auto plan = std::make_shared<const Plan>(description, PlanOptions{!options.no_fuse, options.backend});
  if (plan->groups().empty())
    throw UsageError("{} only reads and writes: there is nothing to time", options.name);
  const Graph& graph = plan->graph();
  Workload work{&plan->context(), pipeline_inputs(options, graph)};
  plan->infer(work.inputs);
  for (std::size_t i = 0; i < work.inputs.size(); ++i) {
    work.inputs[i] = filled(options, i, work.inputs[i]);
    for (const Group& group : plan->groups()) {
      if (std::ranges::contains(group.inputs, graph.sources[i])) work.used_inputs = i + 1;
    }
  }
  const std::vector<int> finals = final_values(graph);
  work.call = [plan, finals](Batches& in, Batches& out) {
    out.clear();
    out = select(plan->execute(in), finals);
  };
  for (StepDescription& step : description.steps) step.backend.reset();
  work.reference = [=, inputs = work.inputs](Backend backend) {
    return select(Plan(description, {!options.no_fuse, backend}).execute(inputs), finals);
  };
  return work;
}

// Wall time a call, for many calls with one wait at the end.
double time_back_to_back(const Workload& work, FunctionRef<> call, Index calls) {
  work.context->wait();
  const auto start = std::chrono::steady_clock::now();
  for (Index i = 0; i < calls; ++i) call();
  work.context->wait();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() /
         static_cast<double>(calls);
}

// Measured once a process.
double measured_copy_rate(Context& context) {
  static std::map<Backend, double> rates;
  const auto [entry, is_new] = rates.try_emplace(context.backend());
  if (is_new) entry->second = copy_bandwidth(context);
  return entry->second;
}

Words summarise(std::span<const Batch> batches, Index& bytes) {
  Words lines;
  for (const Batch& batch : batches) {
    bool uniform = true;
    for (const Sample& sample : batch) {
      bytes += sample.tensor.bytes();
      uniform = uniform && sample.tensor.shape == batch[0].tensor.shape;
    }
    const std::string first = to_string(batch[0].tensor);
    lines.push_back(batch.size() == 1
                        ? first
                        : fmt::format("{} {}samples like {}", batch.size(), uniform ? "" : "ragged ", first));
  }
  return lines;
}

void check(const Workload& work, const Batches& outputs, BenchResult& result) {
  Context& other = choose_context({}, work.context->is_gpu() ? Memory::host : Memory::device);
  result.checked_against = other.backend();
  const Batches expected = moved(other, Memory::host, work.reference(other.backend()));
  for (std::size_t port = 0; port < outputs.size(); ++port) {
    for (std::size_t i = 0; i < outputs[port].size(); ++i) {
      const std::string mismatch = first_mismatch(outputs[port][i].tensor, expected[port][i].tensor);
      if (mismatch.empty()) continue;
      result.mismatch = fmt::format("output {}, sample {}: {}", port, i, mismatch);
      return;
    }
  }
}

void save(const BenchCase& options, std::string_view kind, std::span<const Batch> batches) {
  const std::filesystem::path folder = options.save.value_or("");
  std::filesystem::create_directories(folder);
  for (std::size_t port = 0; port < batches.size(); ++port) {
    const Batch& batch = batches[port];
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const std::string sample = batch.size() == 1 ? "" : fmt::format("_{:06}", i);
      const std::filesystem::path file = folder / fmt::format("{}{}{}.npy", kind, port, sample);
      std::error_code absent;
      if (std::ranges::any_of(options.files, [&](const std::string& input) {
            return std::filesystem::equivalent(file, input, absent);
          }))
        throw UsageError("--save would replace the input {}; choose another folder", file.string());
      write_npy_file(file, batch[i].tensor);
    }
  }
}

}  // namespace

BenchResult measure(const BenchCase& given) {
  const BenchCase options = with_shapes_of_files(given);
  if (options.name.empty() || options.shapes.empty()) {
    throw UsageError("bench needs an op or a pipeline, and a --shape; see `foveal bench --help`");
  }
  const bool is_pipeline = options.name.find_first_of("./") != std::string::npos;
  if (options.back_to_back && (is_pipeline || options.ragged)) {
    throw UsageError("--back-to-back calls one op on whole arrays: not a pipeline, and not --ragged");
  }
  const Index warmup = integer_option("--warmup", options.warmup.value_or("3"), 0);
  const Index repeat =
      integer_option("--repeat", options.repeat.value_or(options.back_to_back ? "2000" : "15"), 1);
  const Parameter rate{.name = "--copy-bandwidth", .kind = Kind::real, .help = "", .least = 0};
  const double given_rate = 1e9 * convert(rate, options.copy_bandwidth.value_or("0")).as<double>();

  Workload work;
  with_layout_advice(!options.layouts.empty(),
                     [&] { work = is_pipeline ? pipeline_workload(options) : op_workload(options); });
  Context& context = *work.context;
  Batches inputs = moved(context, context.memory(), work.inputs);
  const auto call = [&] { work.call(inputs, work.outputs); };

  std::optional<Tuner> tuner;
  if (options.tune) tuner.emplace();
  for (Index i = 0; i < warmup + (options.tune ? 1 : 0); ++i) call();
  constexpr Index rounds = 5;
  std::vector<double> seconds(options.back_to_back ? rounds : repeat);
  for (double& taken : seconds) {
    taken = options.back_to_back ? time_back_to_back(work, call, repeat) : time_call(context, call);
  }
  std::ranges::sort(seconds);

  BenchResult result{.name = options.name, .assignments = options.assignments, .backend = context.backend()};
  result.seconds = (seconds[seconds.size() / 2] + seconds[(seconds.size() - 1) / 2]) / 2;
  result.least_seconds = seconds.front();
  const auto used_inputs = std::span(work.inputs).first(work.used_inputs);
  result.inputs = summarise(used_inputs, result.bytes);
  result.outputs = summarise(work.outputs, result.bytes);
  {
    const LaunchTrace trace;
    call();
    context.wait();
    result.launches = trace.launches();
  }
  if (tuner) result.tuned = tuner->findings();
  tuner.reset();
  if (options.check || options.save) {
    const Batches outputs = moved(context, Memory::host, work.outputs);
    if (options.check) check(work, outputs, result);
    if (options.save) {
      save(options, "input", used_inputs);
      save(options, "output", outputs);
    }
  }
  result.copy_bytes_per_second = options.copy_bandwidth ? given_rate : measured_copy_rate(context);
  return result;
}

}  // namespace foveal::command
