// write_volumes: one NIfTI, TIFF or HDF5 file for each sample.
#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/io/output_folder.hpp"
#include "ops/volume/formats.hpp"
#include "ops/volume/track.hpp"

namespace foveal {
namespace {

namespace fs = std::filesystem;

Schema schema() {
  return {
      .name = "write_volumes",
      .summary = "Writes each sample as a NIfTI file, a TIFF stack or an HDF5 dataset.",
      .details =
          "The file is at the input's relative path. Without `format`, an input with a volume's extension "
          "keeps it, and any other gets `.nii.gz`.\n\n"
          "NIfTI and HDF5 get the affine under which the result overlays its source, and TIFF gets the "
          "spacing. A NIfTI file is refused if a step has lost that relation. "
          "[volumes.md](volumes.md#writing) says what each format holds.",
      .inputs = {{"volumes", "any dtype; a layout with H and W, and usually D, in any order"}},
      .parameters = {
          OutputFolder::parameter(),
          {.name = "format",
           .kind = Kind::word,
           .help = "by default the input's; nifti gives .nii, tiff .tif and hdf5 .h5",
           .words = {"nii", "nii.gz", "nifti", "tif", "tiff", "h5", "hdf5"}},
          {.name = "dataset", .kind = Kind::text, .help = "its name in an HDF5 file", .fallback = "data"}}};
}

// For each of the format's words.
constexpr std::array<std::string_view, 7> extensions{".nii", ".nii.gz", ".nii", ".tif", ".tif", ".h5", ".h5"};

void check_volume(const Sample& sample) {
  const Tensor& voxels = sample.tensor;
  if (!voxels.layout.has('H') || !voxels.layout.has('W') || voxels.extent('N') != 1) {
    throw UsageError(
        "it takes one volume, with a layout such as DHW or CDHW, but {} is {}; write_npy takes any",
        sample.name(), to_string(voxels));
  }
  if (voxels.size() > 0) return;
  if (is_label_map(sample.geometry) && !VolumeTrack::of(sample.geometry)->origin().map)
    throw UsageError("there is no label map to write; give read_volumes its `labels`");
  throw UsageError("{} has no voxels to write", to_string(voxels));
}

class WriteVolumes : public Writer {
 public:
  explicit WriteVolumes(const Parameters& parameters)
      : folder_(parameters), dataset_(parameters.text("dataset")) {
    if (parameters.has("format")) extension_ = extensions[parameters.choice<std::size_t>("format")];
    const fs::path name = fs::path(dataset_).filename();
    if (name.empty() || name == ".")
      throw ParameterError("dataset", "dataset must end in a name, but is '{}'", dataset_);
  }

  std::optional<fs::path> destination(const Source& source) const override { return file_for(source); }

  void check(Inputs inputs) const override {
    const Sample& sample = inputs[0];
    const fs::path file = file_for(source_of(sample));
    check_volume(sample);
    format_named_by(file).check(sample.tensor);
    // The other formats can leave the placement out, but every reader of NIfTI assumes one.
    if (!names_nifti(file) || VolumeTrack::of(sample.geometry) == nullptr) return;
    if (const char* why = VolumeTrack::why_lost(sample)) {
      throw UsageError(
          "{} would not overlay its source, since {}; `format: hdf5` or write_npy needs no affine",
          sample.name(), why);
    }
    const VolumeTrack::Origin& origin = VolumeTrack::of(sample.geometry)->origin();
    if (origin.placement.known == Placement::Known::slice && origin.lengths[0] > 1) {
      throw UsageError(
          "NIfTI needs a spacing along D, but {} states only those of H and W; give read_volumes a `spacing`",
          sample.name());
    }
  }

  std::string write(Inputs inputs) const override {
    const Sample& sample = inputs[0];
    Volume volume{sample.tensor};
    if (VolumeTrack::why_lost(sample) == nullptr)
      volume.placement = VolumeTrack::of(sample.geometry)->placement();
    const fs::path file = file_for(source_of(sample));
    format_named_by(file).write(file, volume, dataset_);
    return {};
  }

 private:
  fs::path file_for(const Source& source) const {
    const std::string_view extension = extension_.empty() ? volume_extension_of(source.name) : extension_;
    return folder_.file_for(source, extension.empty() ? ".nii.gz" : extension);
  }

  OutputFolder folder_;
  std::string dataset_;
  std::string_view extension_;  // empty: the input's
};

const bool registered = register_op<WriteVolumes>(schema());

}  // namespace
}  // namespace foveal
