// NIfTI-1 and NIfTI-2 files. The headers, their quaternions and byte swapping are nifti_clib's. Its calls for
// whole files are not used: they print, need a file name, and turn NaN into 0.
#include <nifti2_io.h>

#include <algorithm>
#include <cmath>

#include "core/atomic_file.hpp"
#include "core/error.hpp"
#include "ops/io/byte_order.hpp"
#include "ops/io/gzip.hpp"
#include "ops/io/host_copy.hpp"
#include "ops/io/list_sources.hpp"
#include "ops/volume/formats.hpp"
#include "ops/volume/units.hpp"

namespace foveal {
namespace {

using Known = Placement::Known;
using namespace std::string_view_literals;

constexpr Index extender_bytes = 4;  // after a header; they say whether extensions follow

constexpr std::array<std::string_view, 4> unit_names{"", "m", "mm", "um"};  // by their codes

struct VoxelType {
  int code;
  DType stored;  // of the same size, if Foveal lacks the type
  Index channels = 1;
};

// The writer takes the first entry for a dtype.
constexpr std::array<VoxelType, 12> voxel_types{{{DT_UINT8, DType::u8},
                                                 {DT_INT8, DType::i8},
                                                 {DT_UINT16, DType::u16},
                                                 {DT_INT16, DType::i16},
                                                 {DT_INT32, DType::i32},
                                                 {DT_INT64, DType::i64},
                                                 {DT_FLOAT32, DType::f32},
                                                 {DT_FLOAT64, DType::f64},
                                                 {DT_UINT32, DType::i32},
                                                 {DT_UINT64, DType::i64},
                                                 {DT_RGB24, DType::u8, 3},
                                                 {DT_RGBA32, DType::u8, 4}}};

template <class Header>
constexpr int version_of = std::is_same_v<Header, nifti_1_header> ? 1 : 2;

Affine affine_of(const nifti_dmat44& matrix) {
  Affine affine{};
  for (int row = 0; row < 3; ++row) std::ranges::copy(matrix.m[row], affine[row].begin());
  return affine;
}

// For a file that states no orientation, NiBabel's and SPM's convention: centred, with i running to the left.
Affine centred(const Spacing& spacing, const Tensor& voxels) {
  Affine affine = scaling({spacing[0], spacing[1], -spacing[2]});
  for (int axis = 0; axis < 3; ++axis) {
    auto& row = affine[column_of(axis)];
    row[3] = -row[column_of(axis)] * static_cast<double>(voxels.extent(volume_axes[axis]) - 1) / 2;
  }
  return affine;
}

// The sform comes before the qform, as in NiBabel, and either is passed over if it makes no sense.
template <class Header>
Placement placement_of(const Header& header, const Tensor& voxels) {
  Placement placement{.known = Known::spacing};
  Spacing spacing{1, 1, 1};
  for (int axis = 0; axis < 3; ++axis) {
    const int number = column_of(axis) + 1;
    const double stated = std::abs(header.pixdim[number]);
    if (std::isnormal(stated)) {
      spacing[axis] = stated;
    } else if (number <= header.dim[0]) {
      placement.known = Known::nothing;
    }
  }
  placement.affine = centred(spacing, voxels);
  const auto offer = [&](const Affine& affine, int code) {
    constexpr int last_code = 5;
    if (code < 1 || code > last_code || !is_sound(affine)) return 0;
    placement.affine = affine;
    placement.known = Known::orientation;
    return code;
  };
  placement.qform = affine_of(nifti_quatern_to_dmat44(header.quatern_b, header.quatern_c, header.quatern_d,
                                                      header.qoffset_x, header.qoffset_y, header.qoffset_z,
                                                      spacing[2], spacing[1], spacing[0], header.pixdim[0]));
  placement.qform_code = offer(placement.qform, header.qform_code);
  Affine sform{};
  for (int column = 0; column < 4; ++column) {
    sform[0][column] = header.srow_x[column];
    sform[1][column] = header.srow_y[column];
    sform[2][column] = header.srow_z[column];
  }
  placement.sform_code = offer(sform, header.sform_code);
  if (const int unit = XYZT_TO_SPACE(header.xyzt_units); unit <= NIFTI_UNITS_MICRON)
    placement.unit = unit_names[unit];
  placement.time_unit = XYZT_TO_TIME(header.xyzt_units);
  if (header.dim[0] > 3) placement.time_step = header.pixdim[4];
  return placement;
}

// The voxels as the file holds them, without data.
template <class Header>
Tensor describe_stored(const Header& header, const VoxelType& type, Index max_voxels) {
  const Index rank = header.dim[0];
  if (rank < 1 || rank > 7) throw InputError("the NIfTI header is damaged: it gives {} axes", rank);
  std::array<Index, 8> lengths{1, 1, 1, 1, 1, 1, 1, 1};
  for (int number = 1; number <= rank; ++number) {
    lengths[number] = header.dim[number];
    if (lengths[number] < 0) throw InputError("the NIfTI header is damaged: a length is {}", lengths[number]);
  }
  Dims beyond(&lengths[4], lengths.data() + lengths.size());
  beyond.push_back(type.channels);
  if (std::ranges::count(beyond, 1) < beyond.size() - 1) {
    throw InputError("has more than one axis beyond the three of space, but a volume has only channels");
  }
  Dims shape{lengths[3], lengths[2], lengths[1]};
  const char* layout = "DHW";
  if (type.channels > 1) {
    shape.push_back(type.channels);
    layout = "DHWC";
  } else if (rank > 3) {
    shape = {beyond.product(), shape[0], shape[1], shape[2]};
    layout = "CDHW";
  }
  check_voxel_count(shape, max_voxels);
  return Tensor::describe(type.stored, shape, Layout(layout));
}

template <class From, class To, class Function>
Tensor converted(const Tensor& stored, DType dtype, Context& context, Function function) {
  Tensor result = Tensor::allocate(context, Memory::host, dtype, stored.shape, stored.layout);
  std::transform(stored.as<From>(), stored.as<From>() + stored.size(), result.as<To>(), function);
  return result;
}

Tensor scaled(const Tensor& stored, double slope, double intercept, Context& context) {
  return with_type(stored.dtype, [&]<class T>(T) {
    using Real = RealOf<T>;
    return converted<T, Real>(
        stored, needs_double(stored.dtype) ? DType::f64 : DType::f32, context,
        [=](T value) { return static_cast<Real>(widen<Real>(value) * slope + intercept); });
  });
}

// `size` is the header's first field, which has been read.
template <class Header>
Volume read_rest(GzipInput& file, std::int32_t size, Index max_voxels, Context& context) {
  constexpr Index header_bytes = sizeof(Header);
  Header header{};
  header.sizeof_hdr = size;
  file.read(reinterpret_cast<char*>(&header) + sizeof size, header_bytes - sizeof size);
  const bool swapped = size != header_bytes;
  if (swapped) swap_nifti_header(&header, version_of<Header>);
  if (!std::string_view(header.magic, 4).starts_with("n+")) {
    throw InputError(
        "is the header of an Analyze or NIfTI pair (.hdr and .img); convert the two to one .nii file");
  }

  const int code = header.datatype;
  const auto* type = std::ranges::find(voxel_types, code, &VoxelType::code);
  if (type == voxel_types.end())
    throw InputError("has voxels of type {} ({}), which no dtype can take", nifti_datatype_string(code),
                     code);
  Tensor voxels = describe_stored(header, *type, max_voxels);
  // The standard takes a smaller offset as the least possible one.
  const double start = std::max<double>(header.vox_offset, header_bytes + extender_bytes);
  if (!(start - header_bytes + voxels.bytes() <= static_cast<double>(file.most_remaining()))) {
    throw InputError("the file is cut short: it cannot hold {}, which takes {} bytes from byte {} on",
                     to_string(voxels), voxels.bytes(), start);
  }
  const double slope = header.scl_slope;
  const double intercept = header.scl_inter;
  const bool scales =
      std::isfinite(slope) && slope != 0 && (slope != 1 || intercept != 0) && type->channels == 1;
  if (scales && !std::isfinite(intercept))
    throw InputError("the NIfTI header is damaged: its intercept is {}", intercept);

  // What is only passed through takes none of a GPU's scarce pinned memory.
  const bool is_final = !scales && code != DT_UINT32 && type->channels == 1;
  voxels = Tensor::allocate(is_final ? context : Context::of(Backend::serial), Memory::host, voxels.dtype,
                            voxels.shape, voxels.layout);
  file.skip(static_cast<Index>(start) - header_bytes);
  file.read(voxels.data, voxels.bytes(), &context);
  file.finish();
  if (swapped) swap_bytes(voxels.data, size_of(voxels.dtype), voxels.size());
  if (code == DT_UINT64) check_fits_i64(voxels);
  if (code == DT_UINT32)
    voxels = converted<std::uint32_t, std::int64_t>(voxels, DType::i64, context, std::identity());
  return {scales ? scaled(voxels, slope, intercept, context) : voxels, placement_of(header, voxels)};
}

// A length that NIfTI has no code for is converted.
Placement in_nifti_unit(const Placement& placement) {
  if (std::ranges::contains(unit_names, placement.unit)) return placement;
  return placement.in_unit(unit_ratio(placement.unit, "mm").value_or(1) < 1 ? "um" : "mm");
}

template <class Header>
void record(const Placement& placement, const Tensor& voxels, Header& header) {
  Spacing spacing = spacing_of(placement.affine);
  double handedness = 1;
  if (placement.qform_code != 0) {
    nifti_dmat44 matrix{};
    for (int row = 0; row < 3; ++row) std::ranges::copy(placement.qform[row], matrix.m[row]);
    double b = 0, c = 0, d = 0, x = 0, y = 0, z = 0;
    nifti_dmat44_to_quatern(matrix, &b, &c, &d, &x, &y, &z, &spacing[2], &spacing[1], &spacing[0],
                            &handedness);
    header.qform_code = placement.qform_code;
    header.quatern_b = b;
    header.quatern_c = c;
    header.quatern_d = d;
    header.qoffset_x = x;
    header.qoffset_y = y;
    header.qoffset_z = z;
  }
  for (int number = 0; number < 8; ++number) header.pixdim[number] = 1;
  header.pixdim[0] = handedness;
  for (int axis = 0; axis < 3; ++axis) header.pixdim[column_of(axis) + 1] = spacing[axis];
  if (voxels.layout.has('C')) header.pixdim[4] = placement.time_step;
  const auto* unit = std::ranges::find(unit_names, placement.unit);
  header.xyzt_units = (unit == unit_names.end() ? 0 : unit - unit_names.begin()) | placement.time_unit;

  // An orientation is made up only where a step has to be recorded.
  if (placement.known != Known::orientation && placement.affine == centred(spacing, voxels)) return;
  const int code = placement.sform_code != 0 ? placement.sform_code : placement.qform_code;
  header.sform_code = code != 0 ? code : NIFTI_XFORM_ALIGNED_ANAT;
  for (int column = 0; column < 4; ++column) {
    header.srow_x[column] = placement.affine[0][column];
    header.srow_y[column] = placement.affine[1][column];
    header.srow_z[column] = placement.affine[2][column];
  }
}

// With its extender.
template <class Header>
std::string header_for(const Tensor& voxels, const Placement& placement) {
  Header header{};
  header.sizeof_hdr = sizeof header;
  const std::string_view magic = version_of<Header> == 1 ? "n+1\0"sv : "n+2\0\r\n\x1A\n"sv;
  magic.copy(header.magic, sizeof header.magic);
  header.vox_offset = sizeof header + extender_bytes;
  header.datatype = std::ranges::find(voxel_types, voxels.dtype, &VoxelType::stored)->code;
  header.bitpix = 8 * size_of(voxels.dtype);
  header.scl_slope = 1;
  header.dim[0] = voxels.rank();
  for (int number = 1; number < 8; ++number)
    header.dim[number] = number <= voxels.rank() ? voxels.shape[voxels.rank() - number] : 1;
  record(in_nifti_unit(placement), voxels, header);
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) +
         std::string(extender_bytes, '\0');
}

class Nifti : public VolumeFormat {
 public:
  std::string about() const override { return "NIfTI-1 and NIfTI-2 volumes, with nifti_clib"; }

  Volume read(const Source& source, const VolumeOptions& options, Context& context) const override {
    GzipInput file(source);
    std::int32_t size = 0;
    file.read(&size, sizeof size);
    const auto is = [&](std::uint32_t bytes) {
      return std::cmp_equal(size, bytes) || std::byteswap(static_cast<std::uint32_t>(size)) == bytes;
    };
    if (is(sizeof(nifti_1_header))) return read_rest<nifti_1_header>(file, size, options.max_voxels, context);
    if (is(sizeof(nifti_2_header))) return read_rest<nifti_2_header>(file, size, options.max_voxels, context);
    throw InputError("is not NIfTI, TIFF or HDF5; convert it to one of them");
  }

  void write(const std::filesystem::path& file, const Volume& volume,
             const std::string& /*dataset*/) const override {
    Tensor voxels = dense_on_this_thread(Context::of(Backend::serial), in_volume_order(volume.voxels));
    if (voxels.dtype == DType::f16 || voxels.dtype == DType::bf16) voxels = widened_to_f32(voxels);
    const bool is_long = std::ranges::max(voxels.shape) > std::numeric_limits<std::int16_t>::max();
    const std::string header =
        (is_long ? header_for<nifti_2_header> : header_for<nifti_1_header>)(voxels, volume.placement);
    constexpr std::array<std::string_view, 1> compressed{".gz"};
    (has_extension(file, compressed) ? write_gzip_atomically : write_file_atomically)(
        file, {header, {voxels.as<char>(), static_cast<std::size_t>(voxels.bytes())}});
  }
};

}  // namespace
}  // namespace foveal

FOVEAL_COMPONENT(foveal::Nifti)
