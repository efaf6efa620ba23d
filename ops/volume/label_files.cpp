#include "ops/volume/label_files.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/pipeline/destinations.hpp"
#include "ops/io/list_sources.hpp"
#include "ops/volume/formats.hpp"

namespace foveal {
namespace {

namespace fs = std::filesystem;

std::string stem_of(std::string_view name) {
  return std::string(name.substr(0, name.size() - volume_extension_of(name).size()));
}

bool is_one_volume(const fs::path& path) {
  std::error_code absent;
  return fs::is_regular_file(path, absent) && has_extension(path, volume_extensions);
}

Index offset_of(const Source& source) { return source.member ? source.member->offset : 0; }

}  // namespace

LabelFiles::LabelFiles(const fs::path& path, const fs::path& scans, std::vector<std::string> renaming,
                       bool may_share_file)
    : path_(path),
      renaming_(std::move(renaming)),
      maps_(list_sources(path, volume_extensions)),
      is_one_pair_(is_one_volume(path) && is_one_volume(scans)),
      may_share_file_(may_share_file) {
  for (std::size_t place = 0; place < maps_.size(); ++place)
    places_.emplace(stem_of(maps_.name(place)), place);
}

std::vector<std::string> LabelFiles::stems_for(const Source& scan) const {
  std::string stem = stem_of(scan.name);
  if (!renaming_.empty()) {
    const std::size_t found = stem.rfind(renaming_[0]);
    if (found == std::string::npos) return {};
    return {stem.replace(found, renaming_[0].size(), renaming_[1])};
  }
  // nnU-Net ends a scan's name with the number of its modality, as in _0000. A year is no such number.
  const std::size_t end = stem.find_last_not_of("0123456789");
  if (end == std::string::npos || stem.size() - end != 5 || stem.compare(end, 3, "_00") != 0) return {stem};
  return {stem, stem.substr(0, end)};
}

bool LabelFiles::may_pair(const Source& scan, const Source& map) const {
  std::error_code absent;
  return may_share_file_ || offset_of(scan) != offset_of(map) || !fs::equivalent(scan.file, map.file, absent);
}

std::vector<Source> LabelFiles::maps_called(const std::string& stem, const Source& scan) const {
  std::vector<Source> maps;
  for (auto [entry, last] = places_.equal_range(stem); entry != last; ++entry) {
    if (Source map = maps_[entry->second]; may_pair(scan, map)) maps.push_back(std::move(map));
  }
  return maps;
}

std::optional<Source> LabelFiles::find(const Source& scan) const {
  if (is_one_pair_) return may_pair(scan, maps_[0]) ? std::optional(maps_[0]) : std::nullopt;
  for (const std::string& stem : stems_for(scan)) {
    const std::vector<Source> maps = maps_called(stem, scan);
    if (maps.empty()) continue;
    if (maps.size() == 1) return maps[0];
    const auto alike =
        std::ranges::find(maps, stem + std::string(volume_extension_of(scan.name)), &Source::name);
    return alike == maps.end() ? std::nullopt : std::optional(*alike);
  }
  return {};
}

std::string LabelFiles::why_not_found(const Source& scan) const {
  const std::vector<std::string> stems = stems_for(scan);
  if (stems.empty()) return fmt::format("its name lacks '{}', which label_name replaces", renaming_[0]);
  for (const std::string& stem : stems) {
    if (maps_called(stem, scan).size() > 1)
      return fmt::format("{} has several label maps called {}; keep one", path_.string(), stem);
  }
  if (std::ranges::any_of(stems, [&](const std::string& stem) { return places_.contains(stem); }))
    return fmt::format("the only file of that name in {} is the scan itself", path_.string());
  return fmt::format("{} has no label map called {}", path_.string(), fmt::join(stems, " or "));
}

void LabelFiles::leave_out_maps(Sources& scans) const {
  EntryNames entry_name;
  const auto identity = [&](const Source& source) {
    return std::pair(entry_name(source.file), offset_of(source));
  };
  std::set<std::pair<std::string, Index>> maps;
  for (const Source& scan : scans) {
    if (const auto map = find(scan); map && identity(*map) != identity(scan)) maps.insert(identity(*map));
  }
  scans.remove_if([&](std::size_t place) { return maps.contains(identity(scans[place])); });
}

}  // namespace foveal
