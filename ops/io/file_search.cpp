#include "ops/io/file_search.hpp"

#include <fnmatch.h>

#include <set>
#include <tuple>

#include "core/error.hpp"
#include "ops/io/list_sources.hpp"

namespace foveal {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view any_depth = "**";

// Pictures and volumes that no reader takes. A job must not pass for whole without them.
constexpr std::array<std::string_view, 16> foreign_extensions{
    ".avif", ".bmp", ".dcm", ".dng", ".gif",  ".heic", ".heif", ".jp2",
    ".jxl",  ".mgz", ".mha", ".mhd", ".nrrd", ".pgm",  ".ppm",  ".webp"};

bool is_above(const fs::path& folder, const fs::path& other) {
  const auto [mine, theirs] = std::mismatch(folder.begin(), folder.end(), other.begin(), other.end());
  return mine == folder.end() && theirs != other.end();
}

class Search {
 public:
  Search(fs::path root, const std::vector<std::string>& pattern, std::span<const std::string_view> extensions)
      : root_(std::move(root)), extensions_(extensions) {
    for (const std::string& part : pattern) {
      const bool repeats = part == any_depth && !pattern_.empty() && pattern_.back() == any_depth;
      if (!part.empty() && part != "." && !repeats) pattern_.push_back(part);
    }
    if (pattern_.back() == any_depth) pattern_.emplace_back("*");
  }

  Sources run() && {
    std::error_code absent;
    real_root_ = fs::canonical(root_ / ".", absent);
    if (!absent) pending_.insert({0, "", 0});
    while (!pending_.empty()) {
      const Visit visit = pending_.extract(pending_.begin()).value();
      if (pattern_[visit.level] != any_depth || is_new(visit)) search(visit);
    }
    if (foreign_ > 0) {
      found_.notice = fmt::format("passed over {} file{} in formats that it cannot read, such as {}",
                                  foreign_, foreign_ == 1 ? "" : "s", (root_ / first_foreign_).string());
    }
    return std::move(found_);
  }

 private:
  // Visits go in this order, so a folder with several names gets the one through the fewest links.
  struct Visit {
    int links;
    std::string prefix;  // the relative path, empty or ending in a slash
    std::size_t level;   // in the pattern

    bool operator<(const Visit& other) const {
      return std::tie(links, prefix, level) < std::tie(other.links, other.prefix, other.level);
    }
  };

  fs::path folder_of(const Visit& visit) const { return root_ / visit.prefix / "."; }

  // `**` enters a folder once and never climbs above the root, which ends every loop of links.
  bool is_new(const Visit& visit) {
    std::error_code unreadable;  // `search` reports it
    const fs::path real = fs::canonical(folder_of(visit), unreadable);
    return unreadable || (!is_above(real, real_root_) && seen_.emplace(real, visit.level).second);
  }

  void search(const Visit& visit) {
    std::error_code error;
    for (fs::directory_iterator entry(folder_of(visit), error), end; entry != end; entry.increment(error)) {
      consider(visit, *entry);
    }
    if (!error) return;
    if (visit.prefix.empty()) throw UsageError("{} cannot be searched: {}", root_.string(), error.message());
    add(visit.prefix.substr(0, visit.prefix.size() - 1));
  }

  void consider(const Visit& visit, const fs::directory_entry& entry) {
    const std::string name = entry.path().filename();
    const bool in_depth = pattern_[visit.level] == any_depth;
    const std::size_t level = visit.level + (in_depth ? 1 : 0);
    const bool is_last = level + 1 == pattern_.size();
    const bool matches =
        name == pattern_[level] || fnmatch(pattern_[level].c_str(), name.c_str(), FNM_PERIOD) == 0;
    std::error_code broken;  // a dangling link is reported when it is read
    if (!entry.is_directory(broken)) {
      const bool wanted = extensions_.empty() || has_extension(entry.path(), extensions_);
      if (!matches || !is_last) return;
      if (wanted) return add(visit.prefix + name);
      if (has_extension(entry.path(), foreign_extensions) && foreign_++ == 0)
        first_foreign_ = visit.prefix + name;
      return;
    }
    const int links = visit.links + (entry.is_symlink(broken) ? 1 : 0);
    const std::string prefix = visit.prefix + name + '/';
    if (matches && !is_last) pending_.insert({links, prefix, level + 1});
    if (in_depth && !name.starts_with('.')) pending_.insert({links, prefix, visit.level});
  }

  void add(const std::string& name) { found_.add({root_ / name, name}); }

  fs::path root_;
  fs::path real_root_;
  std::vector<std::string> pattern_;
  std::span<const std::string_view> extensions_;
  std::set<Visit> pending_;
  std::set<std::pair<std::string, std::size_t>> seen_;  // real folders, with the level
  Sources found_;
  Index foreign_ = 0;
  std::string first_foreign_;
};

}  // namespace

Sources search_files(const fs::path& root, const std::vector<std::string>& pattern,
                     std::span<const std::string_view> extensions) {
  return Search(root, pattern, extensions).run();
}

}  // namespace foveal
