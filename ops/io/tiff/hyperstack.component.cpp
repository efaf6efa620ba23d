#include "ops/io/tiff/hyperstack.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ranges>

#include "ops/volume/units.hpp"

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

// 0 for what is not a positive number.
double number(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  double value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return std::isfinite(value) && value > 0 ? value : 0;
}

Index length(std::string_view text) {
  return static_cast<Index>(std::clamp<double>(number(text), 1, most_pages));
}

Index pages_along(const std::vector<Hyperstack::Axis>& axes) {
  Index pages = 1;
  for (const Hyperstack::Axis& axis : axes) pages = std::min(pages * axis.length, most_pages);
  return pages;
}

struct Step {
  double size;
  std::string unit;
};

// Takes those along Z, Y and X to the unit of X. One that cannot be converted counts as not stated.
void set_spacing(Hyperstack& stack, const std::array<Step, 3>& steps) {
  stack.unit = steps[2].unit;
  auto& spacing = stack.spacing.emplace();
  for (int axis = 0; axis < 3; ++axis)
    spacing[axis] = steps[axis].size * unit_ratio(steps[axis].unit, stack.unit).value_or(0);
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
  // A spacing without any unit counts, and one in pixels does not.
  if (value("unit").empty() ? value("spacing").empty() : plain_unit(value("unit")).empty()) return stack;
  const auto size = [&](std::uint32_t tag) {
    const float per_unit = file.tag<float>(tag, 0);
    return std::isnormal(per_unit) ? 1 / static_cast<double>(per_unit) : 0;
  };
  const auto unit = [&](const char* key) { return plain_unit(value(value(key).empty() ? "unit" : key)); };
  set_spacing(stack, {{{number(value("spacing")), unit("zunit")},
                       {size(TIFFTAG_YRESOLUTION), unit("yunit")},
                       {size(TIFFTAG_XRESOLUTION), unit("unit")}}});
  return stack;
}

Hyperstack from_ome(std::string_view text, Index samples) {
  text = text.substr(0, text.find('>', text.find("DimensionOrder=")));
  std::string pixels(text.substr(text.rfind('<') + 1));  // the attributes of the first image's element
  std::ranges::replace_if(pixels, [](char letter) { return letter == '\n' || letter == '\t'; }, ' ');
  std::ranges::replace(pixels, '\'', '"');
  const auto value = [&](const std::string& key) { return after(pixels, " " + key + "=\"", "\""); };
  Hyperstack stack{.is_exact = true};
  for (const char letter : value("DimensionOrder")) {
    if (letter != 'Z' && letter != 'C' && letter != 'T') continue;
    const Index size = length(value(std::string("Size") + letter));
    stack.axes.insert(stack.axes.begin(), {letter, letter == 'C' ? divide_up(size, samples) : size});
  }
  const auto step = [&](const std::string& key) {
    return Step{number(value(key)), value(key + "Unit").empty() ? "um" : plain_unit(value(key + "Unit"))};
  };
  if (const Step x = step("PhysicalSizeX"); x.size > 0 && !x.unit.empty())
    set_spacing(stack, {step("PhysicalSizeZ"), step("PhysicalSizeY"), x});
  return stack;
}

// Whether the last axes of an array, which fill a page, are its rows, columns and samples.
bool are_page_axes(std::span<const Hyperstack::Axis> axes, const File& file, Index samples) {
  std::string expected;
  if (samples > 1 && has_planes(file)) expected += 'C';
  if (file.tag<std::uint32_t>(TIFFTAG_IMAGELENGTH, 0) > 1) expected += 'Y';
  if (file.tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH, 0) > 1) expected += 'X';
  if (samples > 1 && !has_planes(file)) expected += 'C';
  std::string letters;
  for (const Hyperstack::Axis& axis : axes) {
    if (axis.length > 1) letters += axis.letter;
  }
  return letters == expected;
}

// The last axis of another meaning stands in for a missing Z, and the rest count channels.
void name_other_axes(std::vector<Hyperstack::Axis>& axes, std::string_view kept) {
  bool has_depth = std::ranges::contains(axes, 'Z', &Hyperstack::Axis::letter);
  for (Hyperstack::Axis& axis : std::views::reverse(axes)) {
    if (kept.contains(axis.letter)) continue;
    axis.letter = has_depth ? 'C' : 'Z';
    has_depth = true;
  }
}

// The shape is that of the whole array, and ends with a page's own.
Hyperstack from_tifffile(std::string_view text, const File& file, Index samples) {
  Hyperstack stack;
  const std::string_view letters = after(text, R"("axes": ")", "\"");
  std::string_view shape = after(text, R"("shape": [)", "]");
  while (!shape.empty()) {
    const char letter = stack.axes.size() < letters.size() ? letters[stack.axes.size()] : '?';
    stack.axes.push_back({letter == 'S' ? 'C' : letter, length(shape)});
    shape.remove_prefix(std::min(shape.find(','), shape.size() - 1) + 1);
  }
  const std::vector<Hyperstack::Axis> all = stack.axes;
  double in_page = static_cast<double>(samples) * file.tag<std::uint32_t>(TIFFTAG_IMAGELENGTH, 0) *
                   file.tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH, 0);
  for (; in_page > 1 && !stack.axes.empty(); stack.axes.pop_back())
    in_page /= static_cast<double>(stack.axes.back().length);
  if (in_page != 1) return {};  // a description that came along from another file
  const auto has_one = [&](char letter) {
    return std::ranges::count(all, letter, &Hyperstack::Axis::letter) == 1;
  };
  if (has_one('Y') && has_one('X') &&
      !are_page_axes(std::span(all).subspan(stack.axes.size()), file, samples)) {
    stack.is_exact = true;
    stack.array = all;
    name_other_axes(stack.array, "ZCTYX");
  }
  name_other_axes(stack.axes, "ZCT");
  if (text.contains(R"("truncated": true)")) stack.pages_at_least = pages_along(stack.axes);
  return stack;
}

}  // namespace

bool has_planes(const File& file) {
  return file.tag<std::uint16_t>(TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG) == PLANARCONFIG_SEPARATE;
}

Hyperstack hyperstack_of(const File& file) {
  const std::string_view text = file.tag<const char*>(TIFFTAG_IMAGEDESCRIPTION, "");
  const Index samples = file.tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1);
  if (text.starts_with("ImageJ=")) return from_imagej(text, file, samples);
  if (text.starts_with('{')) return from_tifffile(text, file, samples);
  return text.contains("DimensionOrder=") ? from_ome(text, samples) : Hyperstack();
}

std::string describe_hyperstack(const TiffStack& stack) {
  const Index channels = stack.voxels.extent('C');
  const Index slices = stack.voxels.extent('D');
  std::string text = fmt::format("ImageJ=1.11a\nimages={}\n", channels * slices);
  if (channels > 1) text += fmt::format("channels={}\nhyperstack=true\nmode=grayscale\n", channels);
  text += fmt::format("slices={}\n", slices);
  if (!stack.spacing) return text;
  if ((*stack.spacing)[0] > 0) text += fmt::format("spacing={}\n", (*stack.spacing)[0]);
  if (!stack.unit.empty()) text += fmt::format("unit={}\n", after(stack.unit, "", "\r\n"));
  return text;
}

}  // namespace foveal::tiff
