// Units of length, by the names that files give them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace foveal {

/// One spelling for each unit, such as "um" for "micron". Empty for pixels, and any other name as it is.
std::string plain_unit(std::string_view name);

/// How many of `to` make one of `from`. Both are plain. Nothing if they differ, and one is no known length.
std::optional<double> unit_ratio(std::string_view from, std::string_view to);

}  // namespace foveal
