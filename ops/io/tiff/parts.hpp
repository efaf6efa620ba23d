// The functions behind TiffComponent, which describes them.
#pragma once

#include "ops/io/tiff.hpp"

namespace foveal::tiff {

Tensor read_image(const Source& source, const TiffChoice& choice, const DecodeOptions& options,
                  Context& context);
std::unique_ptr<RegionReader> open_image(const Source& source, const TiffChoice& choice,
                                         const DecodeOptions& options);
TiffStack read_stack(const Source& source, Index max_values, Context& context);

void write_image(const std::filesystem::path& file, const Tensor& image);
void write_stack(const std::filesystem::path& file, const TiffStack& stack);
void check_fits(const Tensor& tensor);

}  // namespace foveal::tiff
