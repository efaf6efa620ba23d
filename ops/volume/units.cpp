#include "ops/volume/units.hpp"

#include <algorithm>
#include <array>

namespace foveal {
namespace {

struct Unit {
  std::string_view name;
  double picometres;
  std::array<std::string_view, 8> spellings{};  // in UTF-8 or Latin-1, or as ImageJ or XML escapes them
};

constexpr std::array<Unit, 9> units{
    {{"", 0, {"pixel", "pixels", "px", "voxel", "voxels", "reference frame"}},
     {"pm", 1},
     {"angstrom", 1e2, {"\xC3\x85", "\xE2\x84\xAB", "\xC5", "\\u00C5", "\\u212B", "&#197;"}},
     {"nm", 1e3, {"nanometer", "nanometers", "nanometre"}},
     {"um",
      1e6,
      {"micron", "microns", "micrometer", "\xC2\xB5m", "\xCE\xBCm", "\xB5m", "\\u00B5m", "&#181;m"}},
     {"mm", 1e9, {"millimeter", "millimeters", "millimetre"}},
     {"cm", 1e10, {"centimeter", "centimeters", "centimetre"}},
     {"inch", 2.54e10, {"in", "inches"}},
     {"m", 1e12, {"meter", "meters", "metre"}}}};

}  // namespace

std::string plain_unit(std::string_view name) {
  for (const Unit& unit : units) {
    if (std::ranges::contains(unit.spellings, name)) return std::string(unit.name);
  }
  return std::string(name);
}

std::optional<double> unit_ratio(std::string_view from, std::string_view to) {
  if (from == to) return 1;
  const auto length = [](std::string_view name) {
    const auto* unit = std::ranges::find(units, name, &Unit::name);
    return unit == units.end() ? 0 : unit->picometres;
  };
  if (length(from) == 0 || length(to) == 0) return {};
  return length(from) / length(to);
}

}  // namespace foveal
