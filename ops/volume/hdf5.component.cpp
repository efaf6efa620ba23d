// One dataset of an HDF5 file as a volume, with its placement in attributes.
#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "core/atomic_file.hpp"
#include "ops/io/input_file.hpp"
#include "ops/volume/formats.hpp"
#include "ops/volume/hdf5_chunks.hpp"
#include "ops/volume/hdf5_support.hpp"
#include "ops/volume/units.hpp"

namespace foveal::hdf5 {
namespace {

using Known = Placement::Known;

constexpr const char* elsewhere = "keeps its values in other files; give those as the inputs";

// The caller owns it.
hid_t type_for(DType dtype) {
  // In DType's order. The 16-bit floats are cut from a float, as h5py does it.
  const std::array types{H5T_NATIVE_UINT8, H5T_NATIVE_INT8,  H5T_NATIVE_UINT16, H5T_NATIVE_INT16,
                         H5T_NATIVE_INT32, H5T_NATIVE_INT64, H5T_NATIVE_FLOAT,  H5T_NATIVE_FLOAT,
                         H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE};
  const hid_t type = H5Tcopy(types[static_cast<int>(dtype)]);
  if (dtype == DType::f16) {
    H5Tset_fields(type, 15, 10, 5, 0, 10);
    H5Tset_size(type, 2);
    H5Tset_ebias(type, 15);
  }
  return type;
}

DType dtype_for(hid_t type) {
  const H5T_class_t kind = H5Tget_class(type);
  const std::size_t bytes = H5Tget_size(type);
  // h5py's booleans are enumerations of two signed bytes.
  if (kind == H5T_ENUM && bytes == 1 && H5Tget_nmembers(type) == 2) return DType::u8;
  if (kind == H5T_ENUM) return dtype_for(Id(H5Tget_super(type)));
  if (kind == H5T_FLOAT && bytes == 2 && H5Tget_ebias(type) == 15) return DType::f16;
  if (kind == H5T_FLOAT) return bytes <= 4 ? DType::f32 : DType::f64;
  if (kind != H5T_INTEGER || bytes > 8)
    throw InputError("the dataset holds something other than plain numbers");
  const bool is_signed = H5Tget_sign(type) == H5T_SGN_2;
  if (bytes == 1) return is_signed ? DType::i8 : DType::u8;
  if (bytes == 2) return is_signed ? DType::i16 : DType::u16;
  return bytes <= 4 && is_signed ? DType::i32 : DType::i64;
}

// The caller owns it.
hid_t open_file(const Source& source) {
  const Id access(H5Pcreate(H5P_FILE_ACCESS));
  if (!source.member) return checked(H5Fopen(source.file.c_str(), H5F_ACC_RDONLY, access));
  InputFile member(source);
  std::string image = member.read_up_to(member.remaining());
  checked(H5Pset_fapl_core(access, 1, false));
  checked(H5Pset_file_image(access, image.data(), image.size()));
  // No file may have the name of an image, and none can lie within the archive's path.
  return checked(H5Fopen((source.file / "member").c_str(), H5F_ACC_RDONLY, access));
}

// Those with two axes or more.
std::vector<std::string> datasets_in(hid_t file) {
  std::vector<std::string> names;
  const auto take = [](hid_t group, const char* name, const H5L_info_t* link, void* found) -> herr_t {
    const hid_t dataset = link->type == H5L_TYPE_HARD ? H5Dopen2(group, name, H5P_DEFAULT) : -1;
    if (dataset < 0) return 0;
    const hid_t space = H5Dget_space(dataset);
    if (H5Sget_simple_extent_ndims(space) >= 2)
      static_cast<std::vector<std::string>*>(found)->emplace_back(name);
    H5Sclose(space);
    return H5Dclose(dataset);
  };
  checked(H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, take, &names));
  return names;
}

std::string listed(const std::vector<std::string>& names) {
  constexpr std::size_t most = 10;
  return fmt::format("[{}{}]", fmt::join(std::span(names).first(std::min(most, names.size())), ", "),
                     names.size() > most ? ", ..." : "");
}

// The caller owns it.
hid_t open_dataset(hid_t file, std::string name) {
  if (name.empty()) {
    const std::vector<std::string> names = datasets_in(file);
    if (names.empty()) throw InputError("holds no dataset with two axes or more");
    if (names.size() > 1) {
      throw UsageError("it holds the datasets {}; name one with `dataset`, or a map's with `label_dataset`",
                       listed(names));
    }
    name = names[0];
  }
  // Other files would be neither watched for changes nor guarded against being replaced.
  const auto refuse = [](const char*, const char*, const char*, const char*, unsigned*, hid_t,
                         void* was_asked) -> herr_t {
    *static_cast<bool*>(was_asked) = true;
    return -1;
  };
  bool is_link = false;
  const Id access(H5Pcreate(H5P_DATASET_ACCESS));
  checked(H5Pset_elink_cb(access, refuse, &is_link));
  const hid_t dataset = H5Dopen2(file, name.c_str(), access);
  if (dataset >= 0) return dataset;
  if (is_link) throw InputError("the dataset {} {}", name, elsewhere);
  throw UsageError("it has no readable dataset {}; its datasets are {}", name, listed(datasets_in(file)));
}

void check_storage(hid_t dataset, Index bytes, hsize_t file_bytes) {
  const Id creation(H5Dget_create_plist(dataset));
  const H5D_layout_t storage = H5Pget_layout(creation);
  if (storage == H5D_VIRTUAL || H5Pget_external_count(creation) > 0)
    throw InputError("the dataset {}", elsewhere);
  for (int number = 0; number < H5Pget_nfilters(creation); ++number) {
    std::array<char, 64> name{};
    const H5Z_filter_t filter =
        H5Pget_filter2(creation, number, nullptr, nullptr, nullptr, name.size(), name.data(), nullptr);
    if (H5Zfilter_avail(filter) > 0) continue;
    throw InputError("the dataset needs the filter {} ({}); set HDF5_PLUGIN_PATH to a folder with its plugin",
                     name.data(), filter);
  }
  // Chunks, and a dataset that was never written, may rightly take less room than their values.
  const auto stored = static_cast<Index>(H5Dget_storage_size(dataset));
  if (storage != H5D_CHUNKED && stored != 0 && (stored < bytes || std::cmp_less(file_bytes, bytes)))
    throw InputError("the file is cut short: it cannot hold the dataset's {} bytes", bytes);
}

// Whether HDF5 gives a fill value for what was never written. Otherwise it leaves the memory there alone.
bool is_filled(hid_t dataset) {
  const Id creation(H5Dget_create_plist(dataset));
  H5D_fill_time_t time{};
  H5D_fill_value_t value{};
  checked(H5Pget_fill_time(creation, &time));
  checked(H5Pfill_value_defined(creation, &value));
  return time != H5D_FILL_TIME_NEVER && value != H5D_FILL_VALUE_UNDEFINED;
}

Dims shape_of(hid_t dataset) {
  const Id space(H5Dget_space(dataset));
  std::array<hsize_t, H5S_MAX_RANK> lengths{};
  const int rank = checked(H5Sget_simple_extent_dims(space, lengths.data(), nullptr));
  if (rank < 2 || rank > 5) throw InputError("the dataset has {} axes, but a volume has 2 to 5", rank);
  Dims shape;
  for (int axis = 0; axis < rank; ++axis)
    shape.push_back(static_cast<Index>(std::min<hsize_t>(lengths[axis], std::numeric_limits<Index>::max())));
  return shape;
}

Layout stated_layout(hid_t dataset, const Dims& shape) {
  constexpr std::string_view letters = "NCDHW";
  if (H5Aexists(dataset, "layout") > 0) {
    const std::string stated = read_text(dataset, "layout");
    if (!stated.empty() && stated.find_first_not_of("NCDHWncdhw") == std::string::npos) return Layout(stated);
    throw UsageError(
        "the dataset's attribute layout, '{}', is not of the letters {}; name its axes with `layout`", stated,
        letters);
  }
  if (H5Aexists(dataset, "affine") > 0) {
    throw UsageError(
        "the dataset has an affine, but does not say which of its axes are i, j and k; set `layout` to WHD "
        "(or WHDC) if it is NiBabel's array, or to DHW (or CDHW) if it is the transpose");
  }
  return Layout(letters.substr(letters.size() - shape.size()));
}

Layout layout_of(hid_t dataset, const Dims& shape, Layout layout) {
  if (layout.empty()) layout = stated_layout(dataset, shape);
  if (layout.size() != shape.size() || (layout.has('N') && shape[layout.find('N')] != 1)) {
    throw UsageError("the dataset is {}, which is not one volume with the axes {}; see `layout`",
                     to_string(shape), layout.letters());
  }
  return layout;
}

// What the entries of the attribute `spacing` stand for: H, W and perhaps D, in the dataset's order.
std::vector<std::size_t> spacing_axes(const Layout& layout, bool with_depth) {
  std::vector<std::size_t> axes;
  if (with_depth && !layout.has('D')) axes.push_back(0);
  for (const char letter : layout.letters()) {
    if (letter == 'H' || letter == 'W' || (letter == 'D' && with_depth))
      axes.push_back(volume_axes.find(letter));
  }
  return axes;
}

// One number for all axes, one for each of `spacing_axes`, or one for each axis of the dataset.
std::optional<Spacing> read_spacing(hid_t dataset, const char* name, const Layout& layout) {
  std::vector<std::size_t> every_axis;
  for (const char letter : layout.letters()) every_axis.push_back(volume_axes.find(letter));
  if (double all = 0; read_numbers(dataset, name, {&all, 1})) return Spacing{all, all, all};
  for (const auto& axes : {spacing_axes(layout, true), spacing_axes(layout, false), every_axis}) {
    std::vector<double> stated(axes.size());
    if (!read_numbers(dataset, name, stated)) continue;
    Spacing spacing{};
    for (const auto [axis, length] : std::views::zip(axes, stated)) {
      if (axis < spacing.size()) spacing[axis] = length;
    }
    return spacing;
  }
  return {};
}

Placement placement_of(hid_t dataset, const Layout& layout, bool replaces_spacing) {
  const auto unusable = [&](const char* name, const char* wanted) {
    if (replaces_spacing) return Placement{};
    throw UsageError(
        "the dataset's attribute {} is not {}; give `spacing` and `replace_spacing: true` in its place", name,
        wanted);
  };
  const std::string unit = plain_unit(read_text(dataset, "unit"));
  if (H5Aexists(dataset, "affine") > 0) {
    std::array<double, 16> numbers{};
    if (!read_numbers(dataset, "affine", numbers) &&
        !read_numbers(dataset, "affine", std::span(numbers).first(12)))
      return unusable("affine", "4x4 or 3x4 numbers");
    Affine affine{};
    for (int row = 0; row < 3; ++row) std::copy_n(&numbers[4 * row], 4, affine[row].begin());
    return Placement::of(affine, Known::orientation, unit);
  }
  for (const auto& [name, axes, own_unit] :
       {std::tuple("spacing", layout, unit),
        std::tuple("element_size_um", Layout("DHW"), std::string("um"))}) {
    if (H5Aexists(dataset, name) <= 0) continue;
    const std::optional<Spacing> spacing = read_spacing(dataset, name, axes);
    return spacing ? Placement::of(*spacing, own_unit) : unusable(name, "one number, or one an axis");
  }
  return {};
}

void record(const Placement& placement, const Layout& layout, hid_t dataset) {
  if (placement.known == Known::nothing) return;
  std::vector<double> spacing;
  for (const std::size_t axis : spacing_axes(layout, placement.known != Known::slice))
    spacing.push_back(placement.stated_spacing()[axis]);
  write_numbers(dataset, "spacing", {spacing.size()}, spacing.data());
  if (!placement.unit.empty()) write_text(dataset, "unit", placement.unit);
  if (placement.known != Known::orientation) return;
  std::array<double, 16> numbers{};
  for (int row = 0; row < 3; ++row) std::ranges::copy(placement.affine[row], &numbers[4 * row]);
  numbers.back() = 1;
  write_numbers(dataset, "affine", {4, 4}, numbers.data());
}

// Gives the place of its values in the file. Only the first of them is written.
haddr_t add_dataset(hid_t file, const std::string& name, const Tensor& voxels, const Placement& placement) {
  const Id linking(H5Pcreate(H5P_LINK_CREATE));
  checked(H5Pset_create_intermediate_group(linking, 1));
  const Id creation(H5Pcreate(H5P_DATASET_CREATE));
  checked(H5Pset_obj_track_times(creation, false));
  const std::vector<hsize_t> shape(voxels.shape.begin(), voxels.shape.end());
  const Id space(H5Screate_simple(voxels.rank(), shape.data(), nullptr));
  const Id type(type_for(voxels.dtype));
  const Id dataset(H5Dcreate2(file, name.c_str(), type, space, linking, creation, H5P_DEFAULT));
  write_text(dataset, "layout", voxels.layout.letters());
  record(placement, voxels.layout, dataset);
  const std::vector<hsize_t> first(shape.size());
  checked(H5Sselect_elements(space, H5S_SELECT_SET, 1, first.data()));
  checked(H5Dwrite(dataset, type, Id(H5Screate(H5S_SCALAR)), space, H5P_DEFAULT, voxels.data));
  return H5Dget_offset(dataset);
}

// A file but for its dataset's values, which belong at `start`.
struct Frame {
  std::string image;
  std::size_t start = 0;
};

// It is made in memory, so that the lock is not held while the disk is slow, and HDF5 never meets a full one,
// after which it cannot close the file. The values come last, so HDF5 takes no memory for them.
Frame frame_for(const std::string& dataset, const Tensor& voxels, const Placement& placement) {
  Frame frame;
  H5FD_file_image_callbacks_t memory{};
  memory.image_realloc = [](void*, std::size_t bytes, H5FD_file_image_op_t, void* image) -> void* {
    try {
      static_cast<std::string*>(image)->resize(bytes);
      return static_cast<std::string*>(image)->data();
    } catch (const std::bad_alloc&) {
      return nullptr;  // an exception may not pass through C
    }
  };
  memory.image_free = [](void*, H5FD_file_image_op_t, void*) -> herr_t { return 0; };
  memory.udata_copy = [](void* image) { return image; };
  memory.udata_free = [](void*) -> herr_t { return 0; };
  memory.udata = &frame.image;
  {
    const Session session;
    const Id access(H5Pcreate(H5P_FILE_ACCESS));
    checked(H5Pset_fapl_core(access, 1, false));
    checked(H5Pset_file_image_callbacks(access, &memory));
    // HDF5 first tries to open a file of this name, which cannot exist.
    const Id file(H5Fcreate("/dev/null/image", H5F_ACC_TRUNC, H5P_DEFAULT, access));
    frame.start = add_dataset(file, dataset, voxels, placement);
  }
  if (frame.start >= frame.image.size()) throw InputError("HDF5 did not complete the file");
  return frame;
}

// All that needs no help from HDF5 is left for when its lock is free again.
struct Opened {
  Volume volume;
  bool is_u64 = false;
  haddr_t start = HADDR_UNDEF;  // of plain values that are yet to be read
  std::optional<DeflatedChunks> chunks{};
};

Opened read_locked(const Source& source, const VolumeOptions& options, Context& context) {
  const Session session;
  const Id file(open_file(source));
  const Id dataset(open_dataset(file, options.dataset));
  const Id type(H5Dget_type(dataset));
  const DType dtype = dtype_for(type);
  const Dims shape = shape_of(dataset);
  const Layout layout = layout_of(dataset, shape, options.layout);
  check_voxel_count(shape, options.max_voxels);
  const auto stored_bytes = static_cast<Index>(H5Tget_size(type));
  hsize_t file_bytes = 0;
  checked(H5Fget_filesize(file, &file_bytes));
  check_storage(dataset, shape.product() * stored_bytes, file_bytes);

  const Tensor voxels = Tensor::allocate(context, Memory::host, dtype, shape, layout);
  // Converted, the largest would saturate unnoticed.
  Opened opened{{voxels, placement_of(dataset, layout, options.replaces_spacing)},
                dtype == DType::i64 && stored_bytes == 8 && H5Tget_sign(type) == H5T_SGN_NONE};
  const Id wanted(opened.is_u64 ? H5Tcopy(H5T_NATIVE_UINT64) : type_for(dtype));
  H5D_space_status_t status{};
  checked(H5Dget_space_status(dataset, &status));
  if (H5Tequal(type, wanted) > 0 && status != H5D_SPACE_STATUS_NOT_ALLOCATED) {
    opened.start = H5Dget_offset(dataset);
    if (opened.start == HADDR_UNDEF)
      opened.chunks = DeflatedChunks::read(dataset, voxels, static_cast<Index>(file_bytes));
    if (opened.start < file_bytes || opened.chunks) return opened;
    opened.start = HADDR_UNDEF;
  }
  if (status != H5D_SPACE_STATUS_ALLOCATED && !is_filled(dataset))
    std::fill_n(voxels.as<char>(), voxels.bytes(), 0);
  checked(H5Dread(dataset, wanted, H5S_ALL, H5S_ALL, H5P_DEFAULT, voxels.data));
  return opened;
}

class Hdf5 : public VolumeFormat {
 public:
  std::string about() const override {
    return fmt::format("HDF5 volumes, with HDF5 {}.{}.{}", H5_VERS_MAJOR, H5_VERS_MINOR, H5_VERS_RELEASE);
  }

  Volume read(const Source& source, const VolumeOptions& options, Context& context) const override {
    const Opened opened = read_locked(source, options, context);
    const Tensor& voxels = opened.volume.voxels;
    if (opened.chunks) opened.chunks->inflate(voxels, context);
    if (opened.start != HADDR_UNDEF) {
      InputFile file(source);
      file.seek(static_cast<Index>(opened.start));
      file.read(voxels.data, voxels.bytes(), &context);
    }
    if (opened.is_u64) check_fits_i64(voxels);
    return opened.volume;
  }

  void write(const std::filesystem::path& file, const Volume& volume,
             const std::string& dataset) const override {
    const Tensor voxels = volume.voxels.dtype == DType::bf16 ? widened_to_f32(volume.voxels) : volume.voxels;
    try {
      const auto [image, start] = frame_for(dataset, voxels, volume.placement);
      const std::string_view values(voxels.as<char>(), voxels.bytes());
      write_file_atomically(file, {image.substr(0, start), values,
                                   image.substr(std::min(start + values.size(), image.size()))});
    } catch (const InputError& error) {
      throw std::runtime_error(fmt::format("cannot write {}: {}", file.string(), error.what()));
    }
  }
};

}  // namespace
}  // namespace foveal::hdf5

FOVEAL_COMPONENT(foveal::hdf5::Hdf5)
