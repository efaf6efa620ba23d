// foveal op: runs one op on whole arrays in .npy files.
#include "apps/foveal/commands.hpp"
#include "core/dispatcher.hpp"
#include "core/error.hpp"
#include "core/pipeline/destinations.hpp"
#include "ops/io/npy.hpp"

namespace foveal::command {
namespace {

namespace fs = std::filesystem;

struct Request {
  std::shared_ptr<const Op> op{};
  Words files{};  // in port order
};

Request sort_words(const Definition& definition, const Words& words, const Words& named_inputs,
                   std::size_t output_count) {
  const Schema& schema = definition.schema;
  std::vector<Connection> connections;
  for (const std::string& word : named_inputs) {
    const auto named = parse_assignment(word);
    if (!named) throw UsageError("--in takes PORT=FILE.npy, but got '{}'", word);
    connections.push_back({named->name, {named->text}});
  }
  std::vector<Assignment> typed;
  for (const std::string& word : words) {
    // A file's name may hold '=' too.
    const auto assignment = parse_assignment(word);
    if (word.starts_with("layout=") && find_parameter(schema, "layout") == nullptr)
      throw UsageError("{} has no parameter layout; name the input's axes with --layout {}", schema.name,
                       word.substr(7));
    std::error_code absent;
    if (assignment && (find_parameter(schema, assignment->name) != nullptr || !fs::exists(word, absent))) {
      typed.push_back(*assignment);
    } else {
      connections.push_back({"", {word}});
    }
  }
  Request request;
  std::optional<Parameters> parameters;
  as_op(schema.name, [&] {
    request.op = definition.make_op(parameters.emplace(schema, parse_arguments(schema, typed)));
    request.files = in_port_order(connections, input_ports(request.op.get(), schema), *parameters);
  });
  check_counts(*request.op, *parameters, request.files.size(), output_count);
  return request;
}

void check_files(const Words& inputs, const Words& outputs) {
  std::error_code absent;
  for (const std::string& input : inputs) {
    if (fs::status(input, absent).type() == fs::file_type::not_found)
      throw UsageError("there is no file {}", input);
  }
  std::vector<fs::path> written;
  for (const fs::path output : outputs) {
    if (!output.has_filename() || fs::is_directory(output, absent)) {
      throw UsageError("-o needs a file's name, but got '{}'", output.string());
    }
    const fs::path place = real_folder_of(output) / output.filename();
    for (const std::string& input : inputs) {
      if (fs::equivalent(place, input, absent)) {
        throw UsageError("-o {} would replace the input {}; choose another name", output.string(), input);
      }
    }
    if (std::ranges::contains(written, place)) throw UsageError("-o names {} twice", output.string());
    written.push_back(place);
  }
}

// Nothing else needs the first input, so a result of its kind may take its memory, which spares faulting in
// more.
void offer_first_input(const Op& op, const Batches& inputs, Batches& results) {
  Tensor memory = inputs[0][0].tensor;
  const Tensor result = infer_outputs(op, inputs, results.size())[0][0].tensor;
  if (result.dtype != memory.dtype || result.shape != memory.shape) return;
  memory.layout = result.layout;
  results[0] = {{memory}};
}

}  // namespace

Exit op(const Words& words) {
  std::string name;
  Words rest;
  Words named_inputs;
  Words outputs;
  std::optional<std::string> letters;
  CommandLine line("op", "Runs one op on whole arrays in .npy files.");
  line.positional("NAME", name, "An op; `foveal ops` lists them");
  line.positionals("ARGUMENTS", rest, "IN.npy files in port order, and param=value");
  line.repeatable("--in", "PORT=FILE.npy", named_inputs, "An input for the named port; repeatable");
  line.repeatable("-o,--output", "OUT.npy", outputs, "Once for each output wanted, in port order");
  line.option("--layout", "LETTERS", letters, "The axes of the first input, and of others of its rank");
  if (!line.parse(words)) return Exit::done;

  const Definition& definition = Registry::find(name);
  if (!definition.make_op) throw UsageError("{} reads or writes files; use it with `foveal run`", name);
  const Request request = sort_words(definition, rest, named_inputs, outputs.size());
  if (outputs.empty()) throw UsageError("name a file for the result with -o OUT.npy");
  const Layout layout(letters.value_or(""));
  check_files(request.files, outputs);

  Context& context = choose_context(line.backend());
  as_op(name, [&] {
    const std::string notice = request.op->notice(context);
    if (!notice.empty()) complain(fmt::format("{}: {}", name, notice));
  });
  Batches inputs;
  for (const std::string& file : request.files) {
    try {
      inputs.push_back({{read_npy_file(file, context)}});
    } catch (const InputError& error) {
      complain(fmt::format("{}: {}", file, error.what()));
      return Exit::inputs_skipped;
    }
    Tensor& input = inputs.back()[0].tensor;
    if (input.rank() == layout.size()) {
      input.layout = layout;
    } else if (inputs.size() == 1 && !layout.empty()) {
      throw UsageError("--layout {} has {} axes, but {} is {}", layout.letters(), layout.size(), file,
                       to_string(input));
    }
  }

  Batches results(outputs.size());
  with_layout_advice(!layout.empty(), [&] {
    as_op(name, [&] {
      if (request.op->runs_in_place() && !context.is_gpu()) offer_first_input(*request.op, inputs, results);
      run_op(*request.op, context, inputs, results);
    });
  });
  for (std::size_t i = 0; i < results.size(); ++i) {
    write_npy_file(outputs[i], dense_in(context, Memory::host, results[i][0].tensor));
  }
  return Exit::done;
}

}  // namespace foveal::command
