// Finds each scan's label map by its name.
#pragma once

#include <map>

#include "core/parameters.hpp"
#include "core/sources.hpp"

namespace foveal {

class LabelFiles {
 public:
  /// `path` is as a reader's. In a scan's name, `renaming[0]` gives way to `renaming[1]`, unless there are no
  /// entries. A scan's own file is its map only if `may_share_file`. Throws UsageError if there are no files.
  LabelFiles(const std::filesystem::path& path, const std::filesystem::path& scans,
             std::vector<std::string> renaming, bool may_share_file);

  /// Nothing if there is no map, or it is unclear which is meant.
  std::optional<Source> find(const Source& scan) const;

  /// For a message.
  std::string why_not_found(const Source& scan) const;

  /// Takes out the maps of other scans, which a search finds where both lie in one folder.
  void leave_out_maps(Sources& scans) const;

 private:
  /// What the map may be called, without its extension, the likelier first.
  std::vector<std::string> stems_for(const Source& scan) const;

  bool may_pair(const Source& scan, const Source& map) const;
  std::vector<Source> maps_called(const std::string& stem, const Source& scan) const;

  std::filesystem::path path_;
  std::vector<std::string> renaming_;
  Sources maps_;
  std::multimap<std::string, std::size_t> places_;  // by stem
  bool is_one_pair_;                                // whatever their names
  bool may_share_file_;
};

}  // namespace foveal
