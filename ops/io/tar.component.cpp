// Finds a tar file's members with libarchive. Their bytes are later read in place, by any thread.
#include "ops/io/tar.hpp"

#include <archive.h>
#include <archive_entry.h>

#include <unordered_map>

#include "core/error.hpp"

namespace foveal {
namespace {

class Tar : public TarComponent {
 public:
  std::string about() const override { return fmt::format("tar shards, with {}", archive_version_string()); }

  void list(const std::filesystem::path& file,
            FunctionRef<std::string_view, Source::Member> use) const override {
    const std::unique_ptr<archive, decltype(&archive_read_free)> owner(archive_read_new(), archive_read_free);
    archive* const tar = owner.get();
    const auto check = [&](int status) {
      if (status >= ARCHIVE_WARN) return status;
      const char* cause = archive_error_string(tar);
      throw InputError("is cut short, damaged, compressed or no tar file ({})",
                       cause == nullptr ? "no cause given" : cause);
    };
    archive_read_support_format_tar(tar);
    check(archive_read_open_filename(tar, file.c_str(), 4096));
    std::unordered_map<std::string, Source::Member> earlier;
    for (archive_entry* entry = nullptr; check(archive_read_next_header(tar, &entry)) != ARCHIVE_EOF;) {
      const char* path = archive_entry_pathname(entry);
      const char* original = archive_entry_hardlink(entry);
      if (path == nullptr) throw InputError("has a member without a name");
      if (original == nullptr && archive_entry_filetype(entry) == AE_IFDIR) continue;
      // Links to elsewhere and files with holes have no bytes to read in place, and fail as inputs.
      Source::Member member{0, -1};
      if (original != nullptr) {
        if (const auto found = earlier.find(original); found != earlier.end()) member = found->second;
      } else if (archive_entry_filetype(entry) == AE_IFREG && archive_entry_sparse_count(entry) == 0) {
        member = {archive_filter_bytes(tar, 0), archive_entry_size(entry)};
      }
      earlier[path] = member;
      use(path, member);
    }
  }
};

}  // namespace
}  // namespace foveal

FOVEAL_COMPONENT(foveal::Tar)
