#include "core/library_folder.hpp"

#include <dlfcn.h>

namespace foveal {
namespace {

// Found as the library loads, since its path may be relative to a current folder that changes later.
const std::filesystem::path folder = [] {
  Dl_info library{};
  dladdr(&folder, &library);
  return std::filesystem::absolute(library.dli_fname).parent_path();
}();

}  // namespace

const std::filesystem::path& library_folder() { return folder; }

}  // namespace foveal
