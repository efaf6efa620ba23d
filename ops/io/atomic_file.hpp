// Writes files so that none ever stands half-written under its final name.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <string_view>

namespace foveal {

/// Writes `parts`, one after another, to a hidden file beside `file`, and renames that to `file`. Makes the
/// folders above it. A pipe or a device, such as /dev/stdout, is written to and not replaced.
///
/// Throws std::runtime_error, naming the file and the cause; what stood at `file` then stays as it was. The
/// data is not forced to disk, so this guards against a killed process and a full disk, not a power cut.
void write_file_atomically(const std::filesystem::path& file, std::initializer_list<std::string_view> parts);

}  // namespace foveal
