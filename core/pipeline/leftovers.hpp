// What earlier runs of a job wrote for inputs that it no longer lists.
#pragma once

#include "core/pipeline/history.hpp"

namespace foveal {

class Leftovers {
 public:
  /// `history` is of the journal in `folder`, and has been indexed with `sources`.
  Leftovers(const History& history, const Sources& sources, const std::filesystem::path& folder);

  bool empty() const { return texts_.empty(); }

  /// Whether the file is such a result, and unchanged. `path` counts from the journal's folder.
  bool has_result(std::string_view path, std::string_view stamp) const;

  /// Whether such a result was made from the input that has this stamp.
  bool come_from(std::string_view input_stamp) const;

 private:
  TextHashes texts_;
};

}  // namespace foveal
