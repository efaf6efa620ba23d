// Volume files for tests. NIfTI-1 is laid out here by the standard's byte offsets, without its library.
#pragma once

#include <cstring>

#include "core/component.hpp"
#include "ops/volume/track.hpp"
#include "tests/ops/io/steps.hpp"

namespace foveal::test {

#define FOVEAL_NEEDS_COMPONENT(name) \
  if (find_component(name) == nullptr) GTEST_SKIP() << "built without the " << (name) << " component"

/// Tilted, with three different spacings, and nearest to the orientation ASL.
inline constexpr Affine oblique{{{0, 0, -3, 10}, {1, -1.5, 0, -20}, {0.75, 2, 0, 30}}};

struct NiftiFile {
  enum Offset { dim = 40, datatype = 70, pixdim = 76, vox_offset = 108, slope = 112, intercept = 116 };
  enum MoreOffsets { qform_code = 252, sform_code = 254, quaternion = 256, srow = 280, magic = 344 };

  /// `voxels` is dense DHW or CDHW.
  explicit NiftiFile(const Tensor& voxels, const Affine& affine = oblique, bool big_endian = false)
      : big_endian(big_endian) {
    constexpr std::array<short, 10> codes{2, 256, 512, 4, 8, 1024, 0, 0, 16, 64};
    set<int>(0, {348}).set<short>(dim, {static_cast<short>(voxels.rank())});
    for (int i = 1; i <= voxels.rank(); ++i)
      set<short>(dim + 2 * i, {static_cast<short>(voxels.shape[voxels.rank() - i])});
    set<short>(datatype, {codes[static_cast<int>(voxels.dtype)]}).set<short>(sform_code, {1});
    set<float>(pixdim, {1, 1.25, 2.5, 3, 2}).set<float>(vox_offset, {352});
    for (int i = 0; i < 12; ++i) set<float>(srow + 4 * i, {static_cast<float>(affine[i / 4][i % 4])});
    bytes.replace(magic, 3, "n+1").append(voxels.as<char>(), voxels.bytes());
    for (auto value = bytes.begin() + 352; big_endian && value != bytes.end(); value += size_of(voxels.dtype))
      std::reverse(value, value + size_of(voxels.dtype));
  }

  template <class T>
  NiftiFile& set(int offset, std::initializer_list<T> values) {
    for (const T value : values) {
      std::memcpy(&bytes[offset], &value, sizeof value);
      if (big_endian) std::reverse(&bytes[offset], &bytes[offset] + sizeof value);
      offset += sizeof value;
    }
    return *this;
  }

  bool big_endian;
  std::string bytes = std::string(352, '\0');
};

/// The first input of `path`: its scan and its map.
inline std::vector<Sample> read_scan(const std::filesystem::path& path, const Arguments& arguments = {}) {
  const auto reader = make_reader("read_volumes", path, arguments);
  const auto source = std::make_shared<const Source>(reader->list()[0]);
  std::vector<Sample> samples = reader->read(*source, Context::of(Backend::serial));
  for (Sample& sample : samples) sample.source = source;
  return samples;
}

/// Gives the file.
inline std::filesystem::path write_volume(const std::filesystem::path& folder, const Sample& sample,
                                          const Arguments& arguments = {}) {
  const auto writer = make_writer("write_volumes", folder, arguments);
  const Batches inputs{{sample}};
  writer->check({inputs, 0});
  writer->write({inputs, 0});
  return *writer->destination(*sample.source);
}

inline Placement placement_of(const Sample& sample) { return VolumeTrack::require(sample).placement(); }

inline double largest_gap(const Affine& a, const Affine& b) {
  double gap = 0;
  for (int i = 0; i < 12; ++i) gap = std::max(gap, std::abs(a[i / 4][i % 4] - b[i / 4][i % 4]));
  return gap;
}

}  // namespace foveal::test
