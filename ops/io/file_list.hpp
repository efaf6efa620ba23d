// A text file that names a job's inputs, one a line.
#pragma once

#include "core/sources.hpp"

namespace foveal {

/// In the list's order, whether they exist or not, and named from their common parent. Throws UsageError.
Sources read_file_list(const std::filesystem::path& list);

}  // namespace foveal
