// statistics: the mean, deviation and range of each channel over a whole data set.
#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/io/output_folder.hpp"
#include "ops/io/quoting.hpp"
#include "ops/volume/moments.hpp"

namespace foveal {
namespace {

Schema schema() {
  return {
      .name = "statistics",
      .summary = "Writes the mean, deviation, minimum and maximum of each channel over all inputs.",
      .details =
          "The file is JSON. `samples` counts the samples, and `count`, `not_finite`, `mean`, `std`, `min` "
          "and `max` have one entry a channel. Every value weighs the same, so a large sample counts for "
          "more than a small one. `std` divides by the count. NaN and infinities are left out and counted; "
          "a channel with nothing else has `null`.\n\n"
          "Sums are made in f64, and merged in the order of the inputs' names, so the bytes are the same "
          "for any batch size and any number of threads or ranks. Samples with different numbers of "
          "channels fail the job at its end, unless `channels` says which to take.",
      .inputs = {{"input", "any dtype; it needs a layout, and without C it is one channel"}},
      .parameters = {{.name = "path", .kind = Kind::text, .help = "the JSON file to write", .required = true},
                     {.name = "channels",
                      .kind = Kind::integer,
                      .help = "an input with another number of channels follows `on_error`",
                      .least = 1}}};
}

// A sample's entry is a line: the number of channels, each one's Moments, and its name. Numbers are printed
// with the fewest digits that read back exactly.
std::string entry_of(const Sample& sample) {
  const std::vector<Moments> channels = channel_moments(sample.tensor);
  std::string entry = fmt::format("{} ", channels.size());
  for (const auto& [count, left_out, mean, squares, least, most] : channels)
    entry += fmt::format("{} {} {} {} {} {} ", count, left_out, mean, squares, least, most);
  return entry + json_string(sample.name()) + '\n';
}

template <class Number>
Number take(std::string_view& text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end == text.data() + text.size())
    throw std::runtime_error("the journal's statistics are damaged; run again with --overwrite");
  text.remove_prefix(end + 1 - text.data());
  return number;
}

class Totals {
 public:
  // An input that became several samples has a line for each.
  void add_lines(std::string_view text) {
    while (!text.empty()) {
      std::vector<Moments> sample;
      for (auto left = take<Index>(text); left > 0; --left) {
        sample.push_back({take<Index>(text), take<Index>(text), take<double>(text), take<double>(text),
                          take<double>(text), take<double>(text)});
      }
      const std::string_view name = text.substr(0, text.find('\n'));
      text.remove_prefix(std::min(name.size() + 1, text.size()));
      add(sample, name);
    }
  }

  std::string json() const {
    const auto list = [&](const char* key, double (*figure)(const Moments&)) {
      std::vector<std::string> numbers;
      numbers.reserve(channels_.size());
      for (const Moments& channel : channels_) {
        const double number = figure(channel);
        numbers.push_back(std::isfinite(number) ? fmt::format("{}", number) : "null");
      }
      return fmt::format(",\n  \"{}\": [{}]", key, fmt::join(numbers, ", "));
    };
    using Channel = const Moments&;
    return fmt::format("{{\n  \"samples\": {}", samples_) +
           list("count", [](Channel c) { return static_cast<double>(c.count); }) +
           list("not_finite", [](Channel c) { return static_cast<double>(c.left_out); }) +
           list("mean", [](Channel c) { return c.count == 0 ? std::nan("") : c.mean; }) +
           list("std", [](Channel c) { return std::sqrt(c.squares / static_cast<double>(c.count)); }) +
           list("min", [](Channel c) { return c.least; }) + list("max", [](Channel c) { return c.most; }) +
           "\n}\n";
  }

 private:
  void add(const std::vector<Moments>& sample, std::string_view name) {
    if (samples_++ == 0) {
      channels_.resize(sample.size());
      first_name_ = name;
    }
    if (sample.size() != channels_.size()) {
      throw std::runtime_error(
          fmt::format("statistics: {} has {} channel(s), but {} has {}; set `channels` to take one kind",
                      first_name_, channels_.size(), name, sample.size()));
    }
    for (std::size_t channel = 0; channel < sample.size(); ++channel) channels_[channel].add(sample[channel]);
  }

  Index samples_ = 0;
  std::vector<Moments> channels_;
  std::string first_name_;
};

std::string summary_of(FunctionRef<FunctionRef<std::string_view>> for_each_entry) {
  Totals totals;
  for_each_entry([&](std::string_view entry) { totals.add_lines(entry); });
  return totals.json();
}

class Statistics : public Writer {
 public:
  explicit Statistics(const Parameters& parameters) : path_(common_file_path(parameters)) {
    if (parameters.has("channels")) channels_ = parameters.integer("channels");
  }

  std::optional<std::filesystem::path> destination(const Source& /*source*/) const override { return {}; }

  std::optional<CommonFile> common_file() const override {
    return CommonFile{.path = path_, .summarise = summary_of};
  }

  void check(Inputs inputs) const override {
    const Tensor& input = inputs[0].tensor;
    if (input.layout.empty()) {
      throw UsageError("it needs a layout to find the channels, such as HWC or DHW, but {} has none",
                       inputs[0].name());
    }
    if (channels_ && input.extent('C') != *channels_)
      throw UsageError("channels is {}, but {} has {}", *channels_, inputs[0].name(), input.extent('C'));
  }

  std::string write(Inputs inputs) const override { return entry_of(inputs[0]); }

 private:
  std::filesystem::path path_;
  std::optional<Index> channels_;
};

const bool registered = register_op<Statistics>(schema());

}  // namespace
}  // namespace foveal
