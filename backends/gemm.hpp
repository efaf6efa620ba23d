// Matrix products, by Kokkos Kernels and so by the vendor's BLAS where that was built with one.
#pragma once

#include "backends/context.hpp"

namespace foveal {

/// Whether this build has Kokkos Kernels, without which `gemm` throws.
bool has_gemm();

/// Dense, row-major and in the context's memory. No size is 0, and each fits an int.
struct MatrixProduct {
  const float* left;   // rows x inner
  const float* right;  // inner x columns
  float* result;       // rows x columns
  Index rows;
  Index inner;
  Index columns;
};

void gemm(const Context& context, const Kernel& kernel, const MatrixProduct& product);

}  // namespace foveal
