#pragma once

#include <utility>

namespace foveal {

/// A borrowed callable: std::function without the copy and the allocation. For parameters only.
template <class... Arguments>
class FunctionRef {
 public:
  template <class F>
  FunctionRef(const F& function)
      : function_(&function), call_([](const void* erased, Arguments... arguments) {
          (*static_cast<const F*>(erased))(std::forward<Arguments>(arguments)...);
        }) {}

  void operator()(Arguments... arguments) const { call_(function_, std::forward<Arguments>(arguments)...); }

 private:
  const void* function_;
  void (*call_)(const void*, Arguments...);
};

}  // namespace foveal
