#include "core/pipeline/input_stamp.hpp"

#include <fmt/core.h>

#include "core/pipeline/journal_file.hpp"

namespace foveal {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t place_letters = 1 + checksum_digits;

}  // namespace

std::string version_of(const Reader& reader, const Source& source) {
  const std::string own = stamp_of(source.file);
  const std::optional<fs::path> companion = reader.companion(source);
  return companion && !own.empty() ? fmt::format("{} {}", own, stamp_of(*companion)) : own;
}

std::string InputStamps::stamp(const Source& source, std::string_view version) const {
  if (version.empty()) return {};
  std::uint32_t from_root = 0;
  std::uint32_t from_journal = 0;
  for (const std::optional<fs::path>& file : {std::optional(source.file), reader_.companion(source)}) {
    if (!file) continue;
    std::error_code absent;
    const fs::path real =
        fs::is_symlink(*file, absent) ? fs::canonical(*file, absent) : fs::path(entry_names_(*file));
    from_root = checksum_of(real.native(), from_root);
    from_journal = checksum_of(real.lexically_relative(journal_).native(), from_journal);
  }
  return fmt::format("{} {:08x} {:08x}", version, from_root, from_journal);
}

std::string InputStamps::stamp(const Source& source) const {
  return stamp(source, version_of(reader_, source));
}

std::array<std::string, 2> InputStamps::identities(std::string_view stamp) {
  if (stamp.size() < 2 * place_letters) return {};
  std::array identities{std::string(stamp), std::string(stamp)};
  identities[0].erase(stamp.size() - place_letters);
  identities[1].erase(stamp.size() - 2 * place_letters, place_letters);
  return identities;
}

}  // namespace foveal
