// Finds the files under a folder that match a glob.
#pragma once

#include <span>

#include "core/sources.hpp"

namespace foveal {

/// `pattern` has one entry for each level below `root`, and `**` for any number of levels. Only files with
/// one of `extensions` are taken, unless there are none. Names count from `root`, in no order and possibly
/// repeated.
///
/// Wildcards pass over hidden files and folders. A folder that cannot be searched is given as a source, so
/// that it is reported with the other unreadable inputs.
Sources search_files(const std::filesystem::path& root, const std::vector<std::string>& pattern,
                     std::span<const std::string_view> extensions);

}  // namespace foveal
