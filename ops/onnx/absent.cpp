// Takes the plugin's place in a build without ONNX Runtime, to tell whoever asks for the op why it is
// missing.
#include "core/plugin.hpp"

namespace {

std::string start() {
  throw foveal::UsageError(
      "this Foveal was built without ONNX Runtime; install it and build again, as docs/building.md tells");
}

}  // namespace

FOVEAL_PLUGIN(start);
