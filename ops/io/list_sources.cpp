#include "ops/io/list_sources.hpp"

#include <fmt/format.h>
#include <strings.h>

#include <tuple>

#include "core/error.hpp"
#include "ops/io/file_list.hpp"
#include "ops/io/file_search.hpp"

namespace foveal {
namespace {

namespace fs = std::filesystem;
using Extensions = std::span<const std::string_view>;

bool has_wildcard(const fs::path& path) { return path.native().find_first_of("*?[") != std::string::npos; }

std::vector<Source> search_folder(const fs::path& folder, Extensions extensions) {
  std::vector<Source> sources = search_files(folder, {"**"}, extensions);
  if (sources.empty()) {
    throw UsageError("there are no {} files in {} or below it", fmt::join(extensions, ", "), folder.string());
  }
  return sources;
}

std::vector<Source> search_glob(const fs::path& glob, Extensions extensions) {
  fs::path fixed;
  auto part = glob.begin();
  std::error_code absent;
  for (; part != glob.end() && (!has_wildcard(*part) || fs::is_directory(fixed / *part, absent)); ++part) {
    fixed /= *part;
  }
  if (part == glob.end()) throw UsageError("{} does not exist", glob.string());
  // `*.raw` says which files are meant, but `*` does not.
  const std::string extension = glob.extension();
  if (!extension.empty() && extension.find('*') == std::string::npos) extensions = {};
  std::vector<Source> sources = search_files(fixed, {part, glob.end()}, extensions);
  if (sources.empty()) {
    throw UsageError("no {}{}files match {}; letter case counts, and only ** searches in depth",
                     fmt::join(extensions, ", "), extensions.empty() ? "" : " ", glob.string());
  }
  return sources;
}

std::vector<Source> find_sources(const fs::path& path, Extensions extensions) {
  constexpr std::array<std::string_view, 1> list_extension{".txt"};
  if (path.empty()) throw UsageError("path is empty; give a file, a folder, a glob or a .txt list");
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::is_directory(status)) return search_folder(path, extensions);
  if (fs::exists(status)) {
    if (has_extension(path, list_extension)) return read_file_list(path);
    return {{path, path.filename()}};
  }
  if (*path.begin() == "~")
    throw UsageError("{}: only a shell expands ~; write ${{env:HOME}}", path.string());
  if (has_wildcard(path)) return search_glob(path, extensions);
  if (status.type() == fs::file_type::not_found) throw UsageError("{} does not exist", path.string());
  throw UsageError("{} cannot be opened: {}", path.string(), error.message());
}

// One name can stand for two files only in a list that goes through a link and then `..`.
bool is_repeat(const Source& a, const Source& b) {
  std::error_code absent;
  return a.name == b.name && (fs::equivalent(a.file, b.file, absent) || absent);
}

}  // namespace

std::vector<Source> list_sources(const fs::path& path, Extensions extensions) {
  std::vector<Source> sources = find_sources(path, extensions);
  std::sort(sources.begin(), sources.end(), [](const Source& a, const Source& b) {
    return std::tie(a.name, a.file.native()) < std::tie(b.name, b.file.native());
  });
  sources.erase(std::unique(sources.begin(), sources.end(), is_repeat), sources.end());
  return sources;
}

bool has_extension(const fs::path& file, Extensions extensions) {
  const std::string& name = file.native();
  return std::ranges::any_of(extensions, [&](std::string_view extension) {
    return name.size() >= extension.size() &&
           strncasecmp(&name[name.size() - extension.size()], extension.data(), extension.size()) == 0;
  });
}

Parameter input_path_parameter() {
  return {.name = "path",
          .kind = Kind::text,
          .help = "a file, a folder (searched in depth), a glob, or a .txt list of files",
          .required = true};
}

}  // namespace foveal
