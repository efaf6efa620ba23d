// Parameters that several image ops share.
#pragma once

#include "core/parameters.hpp"
#include "ops/image/builder.hpp"

namespace foveal {

/// A list of pixel counts from `least` up, to be read by extent_of.
Parameter extent_parameter(std::string name, std::string help, Index least, bool required);

/// [H, W], or one number for both. Throws ParameterError.
Extent extent_of(const Parameters& parameters, std::string_view name);

/// The same, or [D, H, W]. One number is for D too if `one_has_depth`.
Extent volume_extent_of(const Parameters& parameters, std::string_view name, bool one_has_depth = false);

/// The help of a size that volume_extent_of reads.
inline constexpr const char* volume_size_help = "[H, W], one number for both, or [D, H, W]";

Parameter fill_parameter(double fallback);
Parameter seed_parameter();

/// Appends `interpolation` and `antialias`.
std::vector<Parameter> with_filtering(std::vector<Parameter> parameters);
Filtering filtering_of(const Parameters& parameters);

/// A list with one number, or one for each channel. Throws ParameterError if it is empty.
std::vector<double> per_channel(const Parameters& parameters, std::string_view name);

/// The ports of an op that takes an image and gives one.
std::vector<Port> image_input();
std::vector<Port> image_output(std::string help);

/// `numerator` / `denominator`, rounded half to even.
Index rounded_ratio(Index numerator, Index denominator);

}  // namespace foveal
