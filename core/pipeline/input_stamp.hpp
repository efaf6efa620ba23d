// Tells whether an input is still the one that a journal has recorded.
#pragma once

#include "core/op.hpp"
#include "core/pipeline/destinations.hpp"

namespace foveal {

/// The sizes and times of an input's files. Empty if it cannot be found.
std::string version_of(const Reader& reader, const Source& source);

/// Files from one archive often agree in size and time, so a stamp also says where they lie: from the root,
/// and from the journal's folder. Either is enough, so results may move, with their inputs or without.
class InputStamps {
 public:
  InputStamps(const Reader& reader, std::filesystem::path journal)
      : reader_(reader), journal_(std::move(journal)) {}

  /// `version` is from before the input was read.
  std::string stamp(const Source& source, std::string_view version) const;

  /// As the input is now. Empty if it cannot be found.
  std::string stamp(const Source& source) const;

  /// Two stamps are of one input if they share either of these.
  static std::array<std::string, 2> identities(std::string_view stamp);

 private:
  const Reader& reader_;
  std::filesystem::path journal_;
  mutable EntryNames entry_names_;
};

}  // namespace foveal
