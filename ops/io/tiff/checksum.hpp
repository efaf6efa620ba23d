// libtiff stops inflating once its buffer is full, and so gives damaged Deflate data without a complaint.
#pragma once

#include <span>

#include "ops/io/tiff/file.hpp"

namespace foveal::tiff {

/// Of the current page.
bool is_deflated(const File& file);

/// Whether `decoded`, the rows that libtiff made of a strip or tile of the current page, came from a sound
/// stream. True for other compressions, which have no checksum.
bool passes_checksum(File& file, Index piece, std::span<const std::uint8_t> decoded, Index row_bytes);

}  // namespace foveal::tiff
