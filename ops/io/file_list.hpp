// A text file that names a job's inputs, one a line.
#pragma once

#include "core/batch.hpp"

namespace foveal {

/// In the list's order, whether they exist or not, and named from their common parent. Throws UsageError.
std::vector<Source> read_file_list(const std::filesystem::path& list);

}  // namespace foveal
