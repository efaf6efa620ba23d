#pragma once

#include <filesystem>

namespace foveal {

/// The absolute path of the folder that holds libfoveal.so.
const std::filesystem::path& library_folder();

}  // namespace foveal
