// A plugin that adds new things, some while it loads, and then an op whose name is taken.
#include "core/plugin.hpp"

namespace {

using namespace foveal;

bool add(const char* name) { return Registry::add(Definition{{.name = name, .summary = ""}}); }

const bool registered = add("added_while_loading");

std::string start() {
  add("added_at_start");
  Registry::add(FusionRule([](const Op&, const Op&) { return Fusion{}; }));
  add("flip");
  return "";
}

}  // namespace

FOVEAL_PLUGIN(start);
