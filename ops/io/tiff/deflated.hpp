// Strips and tiles that are compressed with Deflate. libtiff stops inflating once its buffer is full, and so
// would give damaged data without a complaint.
#pragma once

#include <span>

#include "ops/io/tiff/file.hpp"

namespace foveal::tiff {

/// Of the current page.
bool is_deflated(const File& file);

/// As TIFFReadEncodedStrip, for a strip or tile of the current page. Where it is damaged and not `strict`,
/// the rest of `rows` is made of what they held.
void read_deflated(File& file, Index piece, std::span<std::uint8_t> rows, Index row_bytes, bool strict);

}  // namespace foveal::tiff
