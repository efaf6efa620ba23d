#include "ops/image/parameters.hpp"

#include "core/error.hpp"

namespace foveal {

Parameter extent_parameter(std::string name, std::string help, Index least, bool required) {
  return {.name = std::move(name),
          .kind = Kind::integer,
          .nesting = Nesting::list,
          .help = std::move(help),
          .required = required,
          .least = static_cast<double>(least),
          .most = longest_side};
}

Extent extent_of(const Parameters& parameters, std::string_view name) {
  const Value::List& list = parameters.list(name);
  if (list.empty() || list.size() > 2) {
    throw ParameterError(name, "{} must be [H, W], or one number for both, but has {} values", name,
                         list.size());
  }
  return {list.front().as<Index>(), list.back().as<Index>()};
}

Extent volume_extent_of(const Parameters& parameters, std::string_view name, bool one_has_depth) {
  const Value::List& list = parameters.list(name);
  if (list.empty() || list.size() > 3)
    throw ParameterError(name, "{} must be {}, but has {} values", name, volume_size_help, list.size());
  if (list.size() == 3) return {list[1].as<Index>(), list[2].as<Index>(), list[0].as<Index>()};
  Extent extent = extent_of(parameters, name);
  if (list.size() == 1 && one_has_depth) extent.z = extent.y;
  return extent;
}

Parameter fill_parameter(double fallback) {
  return {.name = "fill",
          .kind = Kind::real,
          .nesting = Nesting::list,
          .help = "the value of new pixels, or one a channel, in the input's own range",
          .fallback = fallback};
}

Parameter seed_parameter() {
  return {.name = "seed", .kind = Kind::integer, .help = "another seed gives other draws", .fallback = 0};
}

std::vector<Parameter> with_filtering(std::vector<Parameter> parameters) {
  parameters.push_back({.name = "interpolation",
                        .kind = Kind::word,
                        .help = "the filter",
                        .fallback = "linear",
                        .words = {"nearest", "linear", "cubic", "area"}});
  parameters.push_back({.name = "antialias",
                        .kind = Kind::boolean,
                        .help = "widen `linear` and `cubic` when shrinking, as Pillow does",
                        .fallback = false});
  return parameters;
}

Filtering filtering_of(const Parameters& parameters) {
  return {parameters.choice<Interpolation>("interpolation"), parameters.boolean("antialias")};
}

std::vector<double> per_channel(const Parameters& parameters, std::string_view name) {
  if (parameters.list(name).empty())
    throw ParameterError(name, "{} needs one value, or one for each channel", name);
  return parameters.reals(name);
}

std::vector<Port> image_input() { return {{"input", "any dtype, and any layout with H and W"}}; }

std::vector<Port> image_output(std::string help) { return {{"output", std::move(help)}}; }

Index rounded_ratio(Index numerator, Index denominator) {
  const Index quotient = numerator / denominator;
  const Index twice_rest = 2 * (numerator % denominator);
  return quotient + (twice_rest > denominator || (twice_rest == denominator && quotient % 2 == 1) ? 1 : 0);
}

}  // namespace foveal
