#include "ops/io/tiff/hyperstack.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ranges>

namespace foveal::tiff {
namespace {

constexpr Index most_pages = Index{1} << 31;

// What stands between `key` and the next of `ends`; empty without the key.
std::string_view after(std::string_view text, std::string_view key, std::string_view ends) {
  const std::size_t found = text.find(key);
  if (found == std::string_view::npos) return {};
  text.remove_prefix(found + key.size());
  return text.substr(0, text.find_first_of(ends));
}

// 1 for what is not a positive number.
double number(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  double value = 1;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return std::isfinite(value) && value > 0 ? value : 1;
}

Index length(std::string_view text) {
  return static_cast<Index>(std::clamp<double>(number(text), 1, most_pages));
}

Index pages_along(const std::vector<Hyperstack::Axis>& axes) {
  Index pages = 1;
  for (const Hyperstack::Axis& axis : axes) pages = std::min(pages * axis.length, most_pages);
  return pages;
}

std::string plain_unit(std::string_view unit) {
  constexpr std::array<std::string_view, 6> micrometres{"micron",    "microns",   "\\u00B5m",
                                                        "\xC2\xB5m", "\xCE\xBCm", "\xB5m"};
  return std::string(std::ranges::count(micrometres, unit) > 0 ? "um" : unit);
}

Hyperstack from_imagej(std::string_view text, const File& file, Index samples) {
  const auto value = [&](const char* key) { return after(text, fmt::format("\n{}=", key), "\r\n"); };
  const Index channels = length(value("channels"));
  const Index images = length(value("images"));
  Hyperstack stack{{{'T', length(value("frames"))}, {'Z', length(value("slices"))}, {'C', channels}}};
  // Channels that lie within each page may be counted too.
  if (samples == channels && pages_along(stack.axes) == images * samples) {
    stack.axes.pop_back();
    stack.pages_at_least = images;
  } else {
    stack.pages_at_least = std::max(images, pages_along(stack.axes));
  }
  if (pages_along(stack.axes) == 1) stack.axes.clear();
  if (value("unit").empty() && value("spacing").empty()) return stack;
  const auto step = [&](std::uint32_t tag) {
    const float per_unit = file.tag<float>(tag, 1);
    return std::isnormal(per_unit) ? 1 / static_cast<double>(per_unit) : 1;
  };
  stack.spacing = {number(value("spacing")), step(TIFFTAG_YRESOLUTION), step(TIFFTAG_XRESOLUTION)};
  stack.unit = plain_unit(value("unit"));
  return stack;
}

Hyperstack from_ome(std::string_view text, Index samples) {
  text = text.substr(0, text.find('>', text.find("DimensionOrder=")));
  std::string pixels(text.substr(text.rfind('<') + 1));  // the attributes of the first image's element
  std::ranges::replace_if(pixels, [](char letter) { return letter == '\n' || letter == '\t'; }, ' ');
  std::ranges::replace(pixels, '\'', '"');
  const auto value = [&](const std::string& key) { return after(pixels, " " + key + "=\"", "\""); };
  Hyperstack stack;
  for (const char letter : value("DimensionOrder")) {
    if (letter != 'Z' && letter != 'C' && letter != 'T') continue;
    const Index size = length(value(std::string("Size") + letter));
    stack.axes.insert(stack.axes.begin(), {letter, letter == 'C' ? divide_up(size, samples) : size});
  }
  const auto unit = [&](const std::string& key) {
    return value(key + "Unit").empty() ? "um" : plain_unit(value(key + "Unit"));
  };
  const bool has_z = !value("PhysicalSizeZ").empty();
  if (value("PhysicalSizeX").empty() || unit("PhysicalSizeY") != unit("PhysicalSizeX") ||
      (has_z && unit("PhysicalSizeZ") != unit("PhysicalSizeX"))) {
    return stack;
  }
  stack.spacing = {number(value("PhysicalSizeZ")), number(value("PhysicalSizeY")),
                   number(value("PhysicalSizeX"))};
  stack.unit = unit("PhysicalSizeX");
  return stack;
}

// The shape is that of the whole array, and ends with a page's own.
Hyperstack from_tifffile(std::string_view text, const File& file, Index samples) {
  Hyperstack stack;
  const std::string_view letters = after(text, R"("axes": ")", "\"");
  std::string_view shape = after(text, R"("shape": [)", "]");
  while (!shape.empty()) {
    const char letter = stack.axes.size() < letters.size() ? letters[stack.axes.size()] : '?';
    stack.axes.push_back({letter, length(shape)});
    shape.remove_prefix(std::min(shape.find(','), shape.size() - 1) + 1);
  }
  double in_page = static_cast<double>(samples) * file.tag<std::uint32_t>(TIFFTAG_IMAGELENGTH, 0) *
                   file.tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH, 0);
  for (; in_page > 1 && !stack.axes.empty(); stack.axes.pop_back())
    in_page /= static_cast<double>(stack.axes.back().length);
  if (in_page != 1) return {};  // a description that came along from another file
  bool has_depth = std::ranges::count(stack.axes, 'Z', &Hyperstack::Axis::letter) > 0;
  for (Hyperstack::Axis& axis : std::views::reverse(stack.axes)) {
    if (axis.letter == 'Z' || axis.letter == 'C' || axis.letter == 'T') continue;
    axis.letter = has_depth ? 'C' : 'Z';
    has_depth = true;
  }
  if (text.find(R"("truncated": true)") != std::string_view::npos)
    stack.pages_at_least = pages_along(stack.axes);
  return stack;
}

}  // namespace

Hyperstack hyperstack_of(const File& file) {
  const std::string_view text = file.tag<const char*>(TIFFTAG_IMAGEDESCRIPTION, "");
  const Index samples = file.tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1);
  if (text.starts_with("ImageJ=")) return from_imagej(text, file, samples);
  if (text.starts_with('{')) return from_tifffile(text, file, samples);
  return text.find("DimensionOrder=") == std::string_view::npos ? Hyperstack() : from_ome(text, samples);
}

std::string describe_hyperstack(const TiffStack& stack) {
  const Index channels = stack.voxels.extent('C');
  const Index slices = stack.voxels.extent('D');
  std::string text = fmt::format("ImageJ=1.11a\nimages={}\n", channels * slices);
  if (channels > 1) text += fmt::format("channels={}\nhyperstack=true\nmode=grayscale\n", channels);
  text += fmt::format("slices={}\n", slices);
  if (!stack.spacing) return text;
  text += fmt::format("spacing={}\n", (*stack.spacing)[0]);
  if (!stack.unit.empty()) text += fmt::format("unit={}\n", after(stack.unit, "", "\r\n"));
  return text;
}

}  // namespace foveal::tiff
