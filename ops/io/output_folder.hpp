// Where a writer that makes one file a sample puts each.
#pragma once

#include "core/batch.hpp"
#include "core/parameters.hpp"

namespace foveal {

class OutputFolder {
 public:
  /// The `path` of a writer's schema.
  static Parameter parameter();

  /// Makes nothing yet. Throws ParameterError.
  explicit OutputFolder(const Parameters& parameters);

  /// The source's relative path in this folder, with `extension` in place of its own. Throws UsageError for
  /// a name that leads out of the folder.
  std::filesystem::path file_for(const Source& source, std::string_view extension) const;

 private:
  std::filesystem::path folder_;
};

/// Throws ParameterError, for `path`, unless `folder` is one or can become one.
void check_output_folder(const std::filesystem::path& folder);

/// The `path` of a writer that makes one file for all inputs. Throws ParameterError.
std::filesystem::path common_file_path(const Parameters& parameters);

/// Throws UsageError if the sample has none to name its file after.
const Source& source_of(const Sample& sample);

}  // namespace foveal
