// Pooling as its definition reads, in doubles.
#pragma once

#include <string>

#include "core/parameters.hpp"
#include "tests/support/tensors.hpp"

namespace foveal::test {

/// Every list has one entry a spatial axis.
struct PoolCase {
  std::vector<Index> kernel{}, stride{}, dilation{}, leading{}, trailing{};
  bool ceil_mode = false;
  bool average = false;
  bool count_include_pad = false;
  bool propagate_nan = true;
  bool flat = false;
  DType index_dtype = DType::i32;

  const char* op() const { return average ? "avg_pool" : "max_pool"; }
  Arguments arguments() const;
  std::string text() const;
};

/// The output and, for a maximum, the indices. Nothing if no window fits or one holds only padding.
std::vector<Tensor> reference_pool(const Tensor& input, const PoolCase& pool);

}  // namespace foveal::test
