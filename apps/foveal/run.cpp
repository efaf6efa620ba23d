// foveal run: runs a pipeline over its files.
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "apps/foveal/json.hpp"
#include "apps/foveal/launcher.hpp"
#include "apps/foveal/progress.hpp"
#include "backends/tuning.hpp"
#include "core/atomic_file.hpp"
#include "core/error.hpp"
#include "core/pipeline/destinations.hpp"
#include "core/pipeline/load.hpp"

namespace foveal::command {
namespace {

namespace fs = std::filesystem;

void set_shard(const std::string& text, RunOptions& options) {
  const std::size_t slash = text.find('/');
  if (slash == std::string::npos) throw UsageError("--shard takes I/N, as in 0/4, but got '{}'", text);
  options.shard = integer_option("the I of --shard I/N", text.substr(0, slash), 0);
  options.shard_count = integer_option("the N of --shard I/N", text.substr(slash + 1), 1);
}

void check_report_file(const fs::path& report, const fs::path& pipeline) {
  std::error_code absent;
  if (!report.has_filename() || fs::is_directory(report, absent)) {
    throw UsageError("--report needs a file's name, but got '{}'", report.string());
  }
  if (fs::equivalent(real_folder_of(report) / report.filename(), pipeline, absent)) {
    throw UsageError("--report {} would replace the pipeline", report.string());
  }
}

// Names skipped inputs on stderr. Until one input is done it holds back all but the first few: if the
// pipeline fits none of them, a line for each would bury the reason.
class SkipLog {
 public:
  explicit SkipLog(const RunReport& report) : report_(report) {}

  void update() {
    if (report_.done > 0 || named_ < 10) name_all();
  }

  void name_all() {
    for (; named_ < report_.skipped.size(); ++named_) {
      complain(fmt::format("skipped {}: {}", report_.skipped[named_].name, report_.skipped[named_].reason));
    }
  }

 private:
  const RunReport& report_;
  std::size_t named_ = 0;
};

// Results on standard output must stay valid, so no summary may follow them.
bool is_standard_output(const fs::path& file) {
  struct stat named{};
  struct stat output{};
  return is_stream(file) && stat(file.c_str(), &named) == 0 && fstat(STDOUT_FILENO, &output) == 0 &&
         named.st_dev == output.st_dev && named.st_ino == output.st_ino;
}

bool writes_to_standard_output(const Step& step) {
  return step.writer && is_standard_output(step.output_path);
}

Exit run_job(RunRecord& record, const Words& variables, const PlanOptions& plan_options,
             const std::optional<std::string>& report_file) {
  const RunReport& report = record.report;
  bool output_is_taken = is_standard_output(report_file.value_or(""));
  SkipLog log(report);
  Progress progress(report);
  record.options.on_failure = [&](const Failure&) {
    progress.clear();
    log.update();
  };
  record.options.on_notice = [](const std::string& notice) { complain(notice); };
  record.options.on_batch = [&] { progress.update(); };
  const auto start = std::chrono::steady_clock::now();
  try {
    const Plan plan(load_pipeline(record.pipeline, assignments(variables)), plan_options);
    record.backend = plan.context().backend();
    output_is_taken = output_is_taken || std::ranges::any_of(plan.graph().steps, writes_to_standard_output);
    for (const std::string& notice : plan.notices()) complain(notice);
    run_pipeline(plan, record.options, record.report);
    if (!report.skipped.empty()) record.exit = Exit::inputs_skipped;
    if (report.stopped) record.exit = Exit::stopped;
  } catch (const std::exception& error) {
    progress.clear();
    if (exit_for(error) == Exit::bad_usage) throw;  // which writes nothing, so no report either
    record.exit = Exit::failed;
    record.error = error.what();
  }
  record.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();

  progress.clear();
  log.name_all();
  if (record.exit == Exit::failed) complain(record.error);
  if (report_file) write_file_atomically(*report_file, {to_json(record)});
  if (record.backend && !output_is_taken) fmt::print("{}\n", summary_of(record));
  return record.exit;
}

}  // namespace

Exit run(const Words& words) {
  RunRecord record;
  Words variables;
  bool no_fuse = false;
  bool tunes = false;
  std::optional<std::string> report_file;
  std::optional<std::string> shard;
  std::optional<std::string> limit;
  CommandLine line("run", "Runs a pipeline over its files.");
  line.positional("PIPELINE", record.pipeline, "A YAML file");
  line.positionals("VARIABLES", variables, "var=value, for those that the file declares");
  line.flag("--no-fuse", no_fuse, "Run each step on its own");
  line.flag("--tune", tunes, "Time each op's variants on its first batch of each size, and keep the fastest");
  line.option("--report", "FILE.json", report_file, "Write counts, times and the skipped inputs");
  line.option("--shard", "I/N", shard, "Take every N-th input, from the I-th on; I counts from 0");
  line.option("--limit", "N", limit, "Take only the first N inputs, before sharding");
  line.flag("--overwrite", record.options.overwrite, "Start afresh, and remove an earlier job's results");
  if (!line.parse(words)) return Exit::done;
  shard ? set_shard(*shard, record.options) : take_rank_from_environment(record.options);
  record.options.stop = &catch_stop_signals();
  if (limit) record.options.limit = integer_option("--limit", *limit, 0);
  if (report_file) {
    check_report_file(*report_file, record.pipeline);
    if (const fs::path given = *report_file; !shard && record.options.shard_count > 1 && !is_stream(given))
      report_file = fs::path(given).replace_extension(
          fmt::format("{}{}", record.options.shard, given.extension().string()));
    record.options.other_outputs = {*report_file};
  }

  std::optional<Tuner> tuner;
  if (tunes) tuner.emplace();
  const auto job = [&] { return run_job(record, variables, {!no_fuse, line.backend()}, report_file); };
  return shard ? job() : together_with_other_ranks(job);
}

}  // namespace foveal::command
