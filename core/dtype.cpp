#include "core/dtype.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.hpp"

namespace foveal {

const std::vector<std::string>& dtype_names() {
  static const std::vector<std::string> names{"u8",  "i8",  "u16",  "i16", "i32",
                                              "i64", "f16", "bf16", "f32", "f64"};
  return names;
}

std::string_view name_of(DType dtype) { return dtype_names()[static_cast<std::size_t>(dtype)]; }

DType parse_dtype(std::string_view name) {
  const auto& names = dtype_names();
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end())
    throw UsageError("unknown dtype '{}'; use one of {}", name, fmt::join(names, ", "));
  return static_cast<DType>(found - names.begin());
}

}  // namespace foveal
