// Tar files, whose members a reader takes as if they had been unpacked.
#pragma once

#include "core/batch.hpp"
#include "core/component.hpp"

namespace foveal {

class TarComponent : public Component {
 public:
  /// Calls `use` with the path and the place of each file in `archive`, in order. Throws InputError.
  virtual void list(const std::filesystem::path& archive,
                    FunctionRef<std::string_view, Source::Member> use) const = 0;
};

}  // namespace foveal
