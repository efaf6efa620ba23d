#include "ops/volume/formats.hpp"

#include <algorithm>

#include "backends/lines.hpp"
#include "core/error.hpp"
#include "ops/io/host_copy.hpp"
#include "ops/io/input_file.hpp"
#include "ops/io/list_sources.hpp"
#include "ops/io/tiff.hpp"

namespace foveal {
namespace {

constexpr auto nifti_extensions = std::span(volume_extensions).first<2>();
constexpr auto hdf5_extensions = std::span(volume_extensions).last<3>();

// A stack has a spacing at most, and no place in space.
class TiffStacks : public VolumeFormat {
 public:
  std::string about() const override { return tiff_component().about(); }

  Volume read(const Source& source, const VolumeOptions& options, Context& context) const override {
    const TiffStack stack = tiff_component().read_stack(source, options.max_voxels, context);
    if (!stack.spacing) return {stack.voxels};
    return {stack.voxels, Placement::of(*stack.spacing, stack.unit)};
  }

  void check(const Tensor& voxels) const override {
    tiff_component().check_fits_tiff(in_volume_order(voxels));
  }

  void write(const std::filesystem::path& file, const Volume& volume,
             const std::string& /*dataset*/) const override {
    TiffStack stack{dense_on_this_thread(Context::of(Backend::serial), in_volume_order(volume.voxels))};
    if (volume.placement.known != Placement::Known::nothing) {
      stack.spacing = volume.placement.stated_spacing();
      stack.unit = volume.placement.unit;
    }
    tiff_component().write_stack(file, stack);
  }
};

const TiffStacks tiff;
const VolumeFormat& nifti() { return component<VolumeFormat>("nifti", "a NIfTI file"); }
const VolumeFormat& hdf5() { return component<VolumeFormat>("hdf5", "an HDF5 file"); }

const VolumeFormat& format_of(const Source& source) {
  const std::string start = InputFile(source).read_up_to(4);
  if (start.empty()) throw InputError("the file is empty");
  if (is_tiff(start)) return tiff;
  return is_hdf5(source) ? hdf5() : nifti();
}

}  // namespace

std::string_view volume_extension_of(std::string_view name) {
  for (const std::string_view& extension : volume_extensions) {
    if (has_extension(name, {&extension, 1})) return name.substr(name.size() - extension.size());
  }
  return {};
}

bool names_nifti(const std::filesystem::path& file) { return has_extension(file, nifti_extensions); }

// Its signature may come after a block of anything, such as MATLAB's.
bool is_hdf5(const Source& source) {
  const std::string start = InputFile(source).read_up_to(4);
  return start == "\x89HDF" || start == "MATL" || has_extension(source.name, hdf5_extensions);
}

const VolumeFormat& format_named_by(const std::filesystem::path& file) {
  if (has_extension(file, tiff_extensions)) return tiff;
  return names_nifti(file) ? nifti() : hdf5();
}

Volume read_volume(const Source& source, const VolumeOptions& options, Context& context) {
  Volume volume = format_of(source).read(source, options, context);
  volume.voxels = dense_on_this_thread(context, in_volume_order(volume.voxels));
  return volume;
}

Tensor in_volume_order(const Tensor& tensor) {
  Tensor view = tensor;
  view.layout = Layout(tensor.layout.has('C') ? "CDHW" : "DHW");
  view.shape = view.strides = {};
  for (const char letter : view.layout.letters()) {
    view.shape.push_back(tensor.extent(letter));
    view.strides.push_back(tensor.stride(letter));
  }
  return view;
}

void check_voxel_count(const Dims& shape, Index most) {
  if (std::ranges::contains(shape, 0))
    throw InputError("the volume is {}, and has no voxels", to_string(shape));
  Index room = most;
  for (const Index length : shape) room /= length;
  if (room > 0) return;
  throw InputError("the volume has {} voxels, above the limit of {}; raise max_voxels to read it",
                   to_string(shape), most);
}

void check_fits_i64(const Tensor& values) {
  const auto* first = values.as<std::int64_t>();
  if (std::any_of(first, first + values.size(), [](std::int64_t value) { return value < 0; }))
    throw InputError("holds unsigned 64-bit values of 2^63 or more, which no dtype can take");
}

Tensor widened_to_f32(const Tensor& values) {
  Tensor wide =
      Tensor::allocate(Context::of(Backend::serial), Memory::host, DType::f32, values.shape, values.layout);
  if (values.dtype == DType::f16) {
    widen_line(values.as<const Half>(), wide.as<float>(), values.size());
  } else {
    widen_line(values.as<const BFloat16>(), wide.as<float>(), values.size());
  }
  return wide;
}

}  // namespace foveal
