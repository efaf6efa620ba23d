// A text file with one entry a line, as editors save it.
#pragma once

#include <filesystem>
#include <string_view>

#include "backends/function_ref.hpp"

namespace foveal {

/// Calls `use` with every line, without its ending, a byte order mark or blanks around it. Throws UsageError.
void for_each_list_line(const std::filesystem::path& list, FunctionRef<std::string_view> use);

}  // namespace foveal
