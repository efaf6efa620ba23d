// What a job has written, for comparing one run with another.
#pragma once

#include <map>

#include "tests/support/files.hpp"

namespace foveal::test {

/// The content of every file but the journal's, by its path from `folder`.
inline std::map<std::filesystem::path, std::string> files_in(const std::filesystem::path& folder) {
  std::map<std::filesystem::path, std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file() && entry.path().parent_path().filename() != ".foveal")
      files[entry.path().lexically_relative(folder)] = content_of(entry);
  }
  return files;
}

}  // namespace foveal::test
