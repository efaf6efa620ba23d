// Finds a tar file's members with libarchive. Their bytes are later read in place, by any thread.
#include "ops/io/tar.hpp"

#include <archive.h>
#include <archive_entry.h>

#include <unordered_map>

#include "core/error.hpp"
#include "ops/io/input_file.hpp"

namespace foveal {
namespace {

// libarchive takes a file that stops between two members for whole, and ignores all after two empty blocks.
void check_end(const std::filesystem::path& archive, Index end_of_members) {
  constexpr Index end_mark = 1024;
  constexpr Index longest_record = 64 << 10;
  InputFile file(archive);
  file.seek(std::min(end_of_members, file.size()));
  const std::string rest = file.read_up_to(end_mark + longest_record);
  if (std::ssize(rest) < end_mark) throw InputError("is cut short: it has no end mark");
  if (file.remaining() > 0 || rest.find_first_not_of('\0') != std::string::npos)
    throw InputError("goes on after its end mark, so it is damaged, or is several tar files joined");
}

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
    Index end = 0;
    check(archive_read_open_filename(tar, file.c_str(), 4096));
    std::unordered_map<std::string, Source::Member> earlier;
    for (archive_entry* entry = nullptr; check(archive_read_next_header(tar, &entry)) != ARCHIVE_EOF;) {
      const char* path = archive_entry_pathname(entry);
      const char* original = archive_entry_hardlink(entry);
      if (path == nullptr) throw InputError("has a member without a name");
      const Index start = archive_filter_bytes(tar, 0);
      check(archive_read_data_skip(tar));
      end = archive_filter_bytes(tar, 0);
      if (original == nullptr && archive_entry_filetype(entry) == AE_IFDIR) continue;
      // Links to elsewhere and files with holes have no bytes to read in place, and fail as inputs.
      Source::Member member{0, -1};
      if (original != nullptr) {
        if (const auto found = earlier.find(original); found != earlier.end()) member = found->second;
      } else if (archive_entry_filetype(entry) == AE_IFREG && archive_entry_sparse_count(entry) == 0) {
        member = {start, archive_entry_size(entry)};
      }
      earlier[path] = member;
      use(path, member);
    }
    check_end(file, end);
  }
};

}  // namespace
}  // namespace foveal

FOVEAL_COMPONENT(foveal::Tar)
