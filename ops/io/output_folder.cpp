#include "ops/io/output_folder.hpp"

#include "core/error.hpp"
#include "ops/io/list_sources.hpp"

namespace foveal {

namespace fs = std::filesystem;

Parameter OutputFolder::parameter() {
  return {.name = "path",
          .kind = Kind::text,
          .help = "the folder to write to, which is made if it is missing",
          .required = true};
}

OutputFolder::OutputFolder(const Parameters& parameters) : folder_(parameters.text("path")) {
  if (folder_.empty()) throw ParameterError("path", "path is empty; give a folder");
  check_output_folder(folder_);
}

fs::path OutputFolder::file_for(const Source& source, std::string_view extension) const {
  fs::path name = source.name;
  if (name.is_absolute() || std::find(name.begin(), name.end(), "..") != name.end()) {
    throw UsageError("the name {} leads out of the folder {}", source.name, folder_.string());
  }
  constexpr std::array<std::string_view, 1> double_extension{".nii.gz"};
  if (has_extension(name, double_extension)) name.replace_extension();
  return folder_ / name.replace_extension(extension);
}

void check_output_folder(const fs::path& folder) {
  if (!folder.empty() && *folder.begin() == "~")
    throw ParameterError("path", "only a shell expands ~; write ${{env:HOME}}");
  std::error_code absent;
  fs::path above;
  for (const fs::path& part : folder) {
    above /= part;
    if (fs::exists(above, absent) && !fs::is_directory(above, absent)) {
      throw ParameterError("path", "path needs a folder, but {} is a file", above.string());
    }
  }
}

fs::path common_file_path(const Parameters& parameters) {
  fs::path file = parameters.text("path");
  std::error_code absent;
  if (!file.lexically_normal().has_filename() || fs::is_directory(file, absent)) {
    throw ParameterError("path", "path must name a file, not a folder, but is '{}'", file.string());
  }
  check_output_folder(file.parent_path());
  return file;
}

const Source& source_of(const Sample& sample) {
  if (!sample.source) throw UsageError("the sample has no source, whose name its file would take");
  return *sample.source;
}

}  // namespace foveal
