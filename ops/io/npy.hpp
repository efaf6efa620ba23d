// NumPy's .npy files.
#pragma once

#include <filesystem>

#include "core/batch.hpp"

namespace foveal {

/// A dense tensor without layout, in host memory from `context`. Booleans read as u8, and the two-byte void
/// type that ml_dtypes saves as bf16. Throws InputError, whose message does not name the file.
Tensor read_npy_file(const std::filesystem::path& file, Context& context);
Tensor read_npy_source(const Source& source, Context& context);

/// Writes a host tensor of any strides atomically. Only a job's results are forced to the disk. Throws
/// std::runtime_error.
void write_npy_file(const std::filesystem::path& file, const Tensor& tensor, bool is_for_job = false);

}  // namespace foveal
