#pragma once

#include "core/error.hpp"
#include "core/layout.hpp"
#include "core/parameters.hpp"

namespace foveal {

/// An op's optional text parameter `layout`; empty without it. Throws ParameterError for wrong letters.
inline Layout optional_layout(const Parameters& parameters) {
  try {
    return parameters.has("layout") ? Layout(parameters.text("layout")) : Layout();
  } catch (const UsageError& error) {
    throw ParameterError("layout", "{}", error.what());
  }
}

}  // namespace foveal
