// A text file with one entry a line, as editors save it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace foveal {

/// Every line, without its ending, a byte order mark or blanks around it. Throws UsageError.
std::vector<std::string> read_list_lines(const std::filesystem::path& list);

}  // namespace foveal
