// foveal bench: times an op or a pipeline on random data, against the speed of a plain copy.
#include <fmt/format.h>

#include <cerrno>
#include <cstdio>
#include <fstream>

#include "apps/foveal/json.hpp"
#include "core/error.hpp"

namespace foveal::command {
namespace {

constexpr const char* summary = "Times an op, or a pipeline's kernels, on seeded random data.";

void declare(CommandLine& line, BenchCase& options) {
  line.positional("NAME", options.name, "An op, or PIPELINE.yaml", false);
  line.positionals("VALUES", options.assignments, "param=value for an op, var=value for a pipeline");
  line.repeatable("--shape", "8x3x64x64", options.shapes, "Once for each input");
  line.repeatable("--dtype", "DTYPE", options.dtypes, "Once, or once a shape [f32, or the reader's]");
  line.repeatable("--layout", "LETTERS", options.layouts, "Once, or once a shape");
  line.repeatable("--input", "FILE.npy", options.files, "Once for each input, to time it on this data");
  line.option("--outputs", "N", options.outputs, "How many of the op's outputs to compute");
  line.flag("--ragged", options.ragged, "Split N into samples whose H and W vary by up to 25%");
  line.flag("--no-fuse", options.no_fuse, "Run each step of a pipeline on its own");
  line.flag("--tune", options.tune, "First time the kernels' variants, and take the fastest");
  line.flag("--check", options.check, "Compare the result with the other kernel family's");
  line.option("--warmup", "N", options.warmup, "Calls before timing [3]");
  line.option("--repeat", "N", options.repeat, "Timed calls [15; 2000 a round with --back-to-back]");
  line.flag("--back-to-back", options.back_to_back, "Wall time a call, with one wait after many calls");
  line.option("--copy-bandwidth", "GB/S", options.copy_bandwidth, "Take this, not a measurement; 0 for none");
  line.option("--save", "DIR", options.save, "Write the inputs and the timed outputs as .npy");
  line.flag("--json", options.json, "Print each result as a line of JSON");
}

std::string as_text(const BenchResult& result) {
  const double rate = static_cast<double>(result.bytes) / result.seconds;
  std::string text =
      fmt::format("{}{}{} on {} ({}): {:.2f} us, {:.1f} GB/s", result.name,
                  result.assignments.empty() ? "" : " ", fmt::join(result.assignments, " "),
                  fmt::join(result.inputs, ", "), name_of(result.backend), result.seconds * 1e6, rate / 1e9);
  if (const double copy = result.copy_bytes_per_second; copy > 0) {
    text += fmt::format(", {:.0f}% of copy bandwidth ({:.1f} GB/s)", 100 * rate / copy, copy / 1e9);
  }
  if (result.checked_against) {
    text += fmt::format("; {} {}", result.mismatch.empty() ? "agrees with" : "DIFFERS from",
                        name_of(*result.checked_against));
  }
  for (const Launch& launch : result.launches) {
    text += fmt::format(" | {}, {}: {}", launch.kernel.label, launch.pattern, launch.kernel.why);
  }
  for (const Tuner::Finding& found : result.tuned.value_or(std::vector<Tuner::Finding>())) {
    text += fmt::format(" | tuned: {} {}, not {}, is {:.2f} times as fast", found.name, found.chosen,
                        found.usual, found.speedup);
  }
  return text;
}

Exit run_case(const BenchCase& options) {
  const BenchResult result = measure(options);
  fmt::print("{}\n", options.json ? to_json(result) : as_text(result));
  if (result.mismatch.empty()) return Exit::done;
  complain(fmt::format("{} fails --check: {}", options.name, result.mismatch));
  return Exit::failed;
}

// A case that goes wrong does not stop the others, and still has its line.
Exit run_cases(const std::string& file, const BenchCase& defaults) {
  std::ifstream stream(file);
  Exit worst = Exit::done;
  int number = 0;
  for (std::string text; std::getline(stream, text);) {
    ++number;
    text.erase(0, text.find_first_not_of(" \t\r"));
    if (text.empty() || text.starts_with('#')) continue;
    for (const std::string_view word : {"foveal ", "bench "}) {
      if (text.starts_with(word)) text.erase(0, word.size());
    }
    BenchCase options = defaults;
    try {
      CommandLine line("bench", summary);
      declare(line, options);
      if (!line.parse_line(text)) continue;
      if (line.backend()) options.backend = line.backend();
      worst = std::max(worst, run_case(options));
    } catch (const std::exception& error) {
      const BenchResult result{.name = options.name, .error = error.what()};
      fmt::print("{}\n", options.json ? to_json(result) : fmt::format("{}:{}: failed", file, number));
      complain(fmt::format("{}:{}: {}", file, number, error.what()));
      worst = std::max(worst, exit_for(error));
    }
    static_cast<void>(std::fflush(stdout));  // main reports a failure to write
  }
  if (!stream.is_open() || stream.bad()) {
    throw UsageError("cannot read {}: {}", file, std::generic_category().message(errno));
  }
  return worst;
}

}  // namespace

Exit bench(const Words& words) {
  BenchCase options;
  std::optional<std::string> cases;
  CommandLine line("bench", summary);
  declare(line, options);
  line.option("--cases", "FILE", cases, "Run each line of FILE as arguments; those given here are defaults");
  if (!line.parse(words)) return Exit::done;
  options.backend = line.backend();
  return cases ? run_cases(*cases, options) : run_case(options);
}

}  // namespace foveal::command
