// Volume files: what the formats share, and the choice among them.
#pragma once

#include "core/batch.hpp"
#include "core/component.hpp"
#include "ops/volume/placement.hpp"

namespace foveal {

struct Volume {
  Tensor voxels;  // in host memory
  Placement placement{};
};

struct VolumeOptions {
  std::string dataset{};  // of an HDF5 file; empty for its only one
  Layout layout{};        // of that dataset
  Index max_voxels = Index{1} << 31;
  bool replaces_spacing = false;  // so that one which cannot be understood does no harm
};

/// Prints nothing, and works on several threads at once.
class VolumeFormat : public Component {
 public:
  /// The voxels may have any strides, and any layout with H and W. Throws InputError.
  virtual Volume read(const Source& source, const VolumeOptions& options, Context& context) const = 0;

  /// Throws UsageError for what it cannot hold. It sees no data.
  virtual void check(const Tensor& /*voxels*/) const {}

  /// The voxels are dense, in any layout with H and W. The file is written atomically.
  virtual void write(const std::filesystem::path& file, const Volume& volume,
                     const std::string& dataset) const = 0;
};

inline constexpr std::array<std::string_view, 7> volume_extensions{".nii", ".nii.gz", ".tif", ".tiff",
                                                                   ".h5",  ".hdf5",   ".hdf"};

/// The end of `name` that is one of volume_extensions, in its own letter case; empty if there is none.
std::string_view volume_extension_of(std::string_view name);

/// Whether the name is a NIfTI file's.
bool names_nifti(const std::filesystem::path& file);

/// By its content, or else its extension. Throws InputError.
bool is_hdf5(const Source& source);

/// By its extension, which is one of volume_extensions. Throws UsageError if this build lacks the format.
const VolumeFormat& format_named_by(const std::filesystem::path& file);

/// By its content, as dense DHW or CDHW.
Volume read_volume(const Source& source, const VolumeOptions& options, Context& context);

/// A view that is DHW, or CDHW if the tensor has channels. N must be absent or 1.
Tensor in_volume_order(const Tensor& tensor);

/// Throws InputError if there are more than `most` of them, or none.
void check_voxel_count(const Dims& shape, Index most);

/// For u64 values that were read as i64. Throws InputError if one does not fit.
void check_fits_i64(const Tensor& values);

/// An f32 copy of dense 16-bit floats, for a format that lacks them.
Tensor widened_to_f32(const Tensor& values);

}  // namespace foveal
