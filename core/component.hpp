// Optional parts of Foveal, each on a library that may be absent or slow to load. A component is a module in
// the folder `foveal` beside libfoveal.so, built from *.component.cpp files by a file in cmake/components/.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace foveal {

/// Each component's interface derives from this.
class Component {
 public:
  virtual ~Component() = default;

  /// For `foveal info`: what it adds, and its library's version.
  virtual std::string about() const = 0;
};

/// Loads it on first use. Null if this build lacks it. Throws std::runtime_error if it cannot be loaded.
const Component* find_component(std::string_view name);

/// Throws UsageError if this build lacks it. `needed_by` starts the message: "a tar file".
const Component& require_component(std::string_view name, std::string_view needed_by);

template <class Interface>
const Interface& component(std::string_view name, std::string_view needed_by) {
  return dynamic_cast<const Interface&>(require_component(name, needed_by));
}

/// Sorted.
std::vector<std::string> built_components();

}  // namespace foveal

/// Once in a component, outside any namespace.
#define FOVEAL_COMPONENT(Type)                             \
  extern "C" const foveal::Component* foveal_component() { \
    static const Type instance;                            \
    return &instance;                                      \
  }
