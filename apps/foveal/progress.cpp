#include "apps/foveal/progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <utility>

namespace foveal::command {

Progress::Progress(const RunReport& report)
    : report_(report),
      is_terminal_(isatty(STDERR_FILENO) != 0),
      interval_(std::chrono::milliseconds(is_terminal_ ? 500 : 30'000)) {}

void Progress::update() {
  if (Clock::now() - shown_ < interval_) return;
  shown_ = Clock::now();
  const Index settled = report_.done + std::ssize(report_.skipped);
  const double rate = static_cast<double>(settled - report_.done_earlier) /
                      std::chrono::duration<double>(shown_ - start_).count();
  const auto left = static_cast<Index>(static_cast<double>(report_.inputs - settled) / rate);
  const std::string text = fmt::format("{} of {}, {:.1f} a second, {}:{:02}:{:02} left", settled,
                                       report_.inputs, rate, left / 3600, left / 60 % 60, left % 60);
  if (!is_terminal_) return complain(text);
  constexpr Index width = 20;
  fmt::print(stderr, "\r[{:<{}}] {}\x1b[K", std::string(width * settled / report_.inputs, '#'), width, text);
  has_bar_ = true;
}

void Progress::clear() {
  if (std::exchange(has_bar_, false)) fmt::print(stderr, "\r\x1b[K");
}

const char* bottleneck_of(const RunReport& report) {
  if (report.read_seconds >= std::max(report.compute_seconds, report.write_seconds)) return "read";
  return report.compute_seconds >= report.write_seconds ? "compute" : "write";
}

std::string summary_of(const RunRecord& record) {
  const RunReport& report = record.report;
  const auto counted = [](Index count, const char* noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
  };
  std::string text;
  if (record.options.shard_count > 1)
    text = fmt::format("shard {}/{}: ", record.options.shard, record.options.shard_count);
  text += fmt::format("{} of {} done", report.done, counted(report.inputs, "input"));
  if (report.done_earlier > 0) text += fmt::format(" ({} by earlier runs)", report.done_earlier);
  if (!report.skipped.empty()) text += fmt::format(", {} skipped,", report.skipped.size());
  text +=
      fmt::format(" in {:.2f} s on {}", record.seconds, name_of(record.backend.value_or(Backend::serial)));
  if (record.seconds >= 1) {
    text +=
        fmt::format(" (read {:.1f}, compute {:.1f}, write {:.1f}; the bottleneck is {})", report.read_seconds,
                    report.compute_seconds, report.write_seconds, bottleneck_of(report));
  }
  if (report.images_cut > 0)
    text += fmt::format("; {} cut by max_detections or max_per_class", counted(report.images_cut, "image"));
  if (report.awaited > 0)
    text += fmt::format("; the file of results awaits {} of other shards", counted(report.awaited, "input"));
  if (report.stopped) text += "; stopped by a signal, and the same command goes on from here";
  return text;
}

}  // namespace foveal::command
