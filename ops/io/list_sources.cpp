#include "ops/io/list_sources.hpp"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <ranges>

#include "core/error.hpp"
#include "ops/io/file_list.hpp"
#include "ops/io/file_search.hpp"
#include "ops/io/input_file.hpp"
#include "ops/io/tar.hpp"

namespace foveal {
namespace {

namespace fs = std::filesystem;
using Extensions = std::span<const std::string_view>;

constexpr std::array<std::string_view, 1> tar_extension{".tar"};

bool ends_in(std::string_view name, Extensions extensions) {
  return std::ranges::any_of(extensions, [&](std::string_view extension) {
    return name.size() >= extension.size() &&
           strncasecmp(&name[name.size() - extension.size()], extension.data(), extension.size()) == 0;
  });
}

bool has_wildcard(const fs::path& path) { return path.native().find_first_of("*?[") != std::string::npos; }

bool holds_inputs(const fs::path& archive, Extensions extensions) {
  const auto* tar = dynamic_cast<const TarComponent*>(find_component("tar"));
  bool holds = false;
  try {
    if (tar != nullptr)
      tar->list(archive,
                [&](std::string_view path, Source::Member) { holds = holds || ends_in(path, extensions); });
  } catch (const InputError&) {
    return holds;
  }
  return holds;
}

Sources search_folder(const fs::path& folder, Extensions extensions) {
  std::vector<std::string_view> with_tar(extensions.begin(), extensions.end());
  with_tar.push_back(tar_extension[0]);
  Sources sources = search_files(folder, {"**"}, with_tar);
  const auto is_tar = [&](std::size_t place) { return ends_in(sources.name(place), tar_extension); };
  // The loose ones may be what was packed, or a job's results.
  if (!std::ranges::all_of(std::views::iota(std::size_t{0}, sources.size()), is_tar)) {
    sources.remove_if([&](std::size_t place) {
      if (is_tar(place) && holds_inputs(sources[place].file, extensions)) {
        throw UsageError(
            "{} holds inputs both loose and in {}; write {} for the loose ones, or {} for the others",
            folder.string(), sources.name(place), (folder / "**").string(), (folder / "**/*.tar").string());
      }
      return is_tar(place);
    });
  }
  if (sources.empty()) {
    throw UsageError("there are no {} files in {} or below it", fmt::join(extensions, ", "), folder.string());
  }
  return sources;
}

Sources search_glob(const fs::path& glob, Extensions extensions) {
  fs::path fixed;
  auto part = glob.begin();
  std::error_code absent;
  for (; part != glob.end() && (!has_wildcard(*part) || fs::is_directory(fixed / *part, absent)); ++part) {
    fixed /= *part;
  }
  if (part == glob.end()) throw UsageError("{} does not exist", glob.string());
  // `*.raw` says which files are meant, but `*` does not.
  const std::string extension = glob.extension();
  if (!extension.empty() && !extension.contains('*')) extensions = {};
  Sources sources = search_files(fixed, {part, glob.end()}, extensions);
  if (sources.empty()) {
    throw UsageError("no {}{}files match {}; letter case counts, and only ** searches in depth",
                     fmt::join(extensions, ", "), extensions.empty() ? "" : " ", glob.string());
  }
  return sources;
}

Sources find_sources(const fs::path& path, Extensions extensions) {
  constexpr std::array<std::string_view, 1> list_extension{".txt"};
  if (path.empty()) throw UsageError("path is empty; give a file, a folder, a glob or a .txt list");
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::is_directory(status)) return search_folder(path, extensions);
  if (fs::exists(status)) {
    if (has_extension(path, list_extension)) return read_file_list(path);
    return {{path, has_extension(path, tar_extension) ? "" : path.filename()}};
  }
  if (*path.begin() == "~")
    throw UsageError("{}: only a shell expands ~; write ${{env:HOME}}", path.string());
  if (has_wildcard(path)) return search_glob(path, extensions);
  if (status.type() == fs::file_type::not_found) throw UsageError("{} does not exist", path.string());
  throw UsageError("{} cannot be opened: {}", path.string(), error.message());
}

// Each tar file gives way to its members, as if it were a folder of its name without the extension.
Sources unpacked(const Sources& files, Extensions extensions) {
  Sources sources;
  for (const Source& file : files) {
    if (!has_extension(file.file, tar_extension)) {
      sources.add(file);
      continue;
    }
    const fs::path folder = fs::path(file.name).replace_extension();
    const auto add = [&](std::string_view path, Source::Member member) {
      const fs::path name = fs::path(path).lexically_normal().relative_path();
      if (!has_extension(name, extensions)) return;
      if (*name.begin() == "..") throw InputError("has a member outside its folder, {}", path);
      if (std::none_of(name.begin(), name.end(),
                       [](const fs::path& part) { return part.native().starts_with('.'); }))
        sources.add({file.file, folder / name, member});
    };
    try {
      remember_archive(file.file);
      component<TarComponent>("tar", file.file.native()).list(file.file, add);
    } catch (const InputError& error) {
      throw UsageError("{} {}", file.file.string(), error.what());
    }
  }
  if (sources.empty())
    throw UsageError("{} holds no {} files", files[0].file.string(), fmt::join(extensions, ", "));
  return sources;
}

bool names_tar_files(const Sources& files) {
  constexpr std::array<std::string_view, 5> compressed{".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst"};
  bool found = false;
  for (std::size_t place = 0; place < files.size(); ++place) {
    const std::string_view name = files.name(place);
    if (ends_in(name, compressed))
      throw UsageError(
          "{} is compressed, so its members cannot be read in place; decompress it to a .tar file", name);
    found = found || name.empty() || ends_in(name, tar_extension);
  }
  return found;
}

// Of two sources with one name. They differ where a list goes through a link and then `..`.
bool is_repeat(const Source& a, const Source& b) {
  std::error_code absent;
  return fs::equivalent(a.file, b.file, absent) || absent;
}

}  // namespace

Sources list_sources(const fs::path& path, Extensions extensions) {
  Sources sources = find_sources(path, extensions);
  if (names_tar_files(sources)) sources = unpacked(sources, extensions);
  sources.sort();
  // The last stays, as it does when a tar file with a member twice is unpacked.
  sources.remove_if([&](std::size_t place) {
    return place + 1 < sources.size() && sources.name(place) == sources.name(place + 1) &&
           is_repeat(sources[place], sources[place + 1]);
  });
  return sources;
}

bool has_extension(const fs::path& file, Extensions extensions) { return ends_in(file.native(), extensions); }

Parameter input_path_parameter() {
  return {.name = "path",
          .kind = Kind::text,
          .help = "a file, a folder (searched in depth), a glob, a .txt list of files, or .tar shards",
          .required = true};
}

}  // namespace foveal
