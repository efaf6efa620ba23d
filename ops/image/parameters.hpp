// Parameters that several image ops share.
#pragma once

#include "core/parameters.hpp"
#include "ops/image/builder.hpp"

namespace foveal {

/// A list of pixel counts from `least` up, to be read by extent_of.
Parameter extent_parameter(std::string name, std::string help, Index least, bool required);

/// [H, W], or one number for both. Throws ParameterError.
Extent extent_of(const Parameters& parameters, std::string_view name);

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
