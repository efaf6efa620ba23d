// A dataset's gzip chunks, which HDF5 would inflate with zlib and under its lock.
#pragma once

#include <optional>
#include <vector>

#include "core/tensor.hpp"
#include "ops/volume/hdf5_support.hpp"

namespace foveal::hdf5 {

class DeflatedChunks {
 public:
  /// Reads them as they are stored, within a Session. The dataset has the shape and the very type of
  /// `values`. Gives nothing if one is missing, or has other filters than gzip, with or without shuffle
  /// before it.
  static std::optional<DeflatedChunks> read(hid_t dataset, const Tensor& values, Index file_bytes);

  /// Needs no Session. Throws InputError.
  void inflate(const Tensor& values, const Context& context) const;

 private:
  Dims corner_of(Index number, const Tensor& values) const;
  void put(const std::uint8_t* chunk, const Dims& corner, const Tensor& values) const;

  Dims shape_;
  bool is_shuffled_ = false;
  Buffer stored_;
  std::vector<Index> starts_{0};  // of each within `stored_`, and the end of the last
};

}  // namespace foveal::hdf5
