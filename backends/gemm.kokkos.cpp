#include "backends/gemm.hpp"

#include <stdexcept>

#if defined(FOVEAL_HAS_KOKKOS_KERNELS)

#include <KokkosBlas3_gemm.hpp>
#include <mutex>

#include "backends/host_team.hpp"
#include "backends/kokkos.hpp"

namespace foveal {
namespace {

#if defined(KOKKOS_ENABLE_SERIAL)
using OneThread = Kokkos::Serial;
#else
using OneThread = HostSpace;
#endif

// These are the very types for which Kokkos Kernels calls a vendor's BLAS.
template <class Space, class T>
using Matrix = Kokkos::View<T**, Kokkos::LayoutRight, Kokkos::Device<Space, typename Space::memory_space>,
                            Kokkos::MemoryTraits<Kokkos::Unmanaged>>;

template <class Space>
void multiply(const Space& space, const MatrixProduct& product) {
  const Matrix<Space, const float> left(product.left, product.rows, product.inner);
  const Matrix<Space, const float> right(product.right, product.inner, product.columns);
  const Matrix<Space, float> result(product.result, product.rows, product.columns);
#if KOKKOS_VERSION >= 40000
  KokkosBlas::gemm(space, "N", "N", 1.0F, left, right, 0.0F, result);
#else
  // This runs on the default instance, which is not ordered with a context's own stream.
  space.fence();
  KokkosBlas::gemm("N", "N", 1.0F, left, right, 0.0F, result);
  Space().fence();
#endif
}

}  // namespace

bool has_gemm() { return true; }

void gemm(const Context& context, const Kernel& kernel, const MatrixProduct& product) {
  // Neither Serial's team scratch nor the vendor's one handle bears two callers.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const bool on_gpu = device_is_real && context.is_gpu();
  const bool alone = !on_gpu && (context.backend() == Backend::serial || !may_start_host_team());
  LaunchTrace::record({kernel, alone ? Backend::serial : context.backend(), "KokkosBlas::gemm",
                       product.rows * product.columns});
  if (on_gpu) {
    multiply(device_space(context), product);
  } else if (alone) {
    multiply(OneThread(), product);
  } else {
    multiply(HostSpace(), product);
  }
}

}  // namespace foveal

#else

namespace foveal {

bool has_gemm() { return false; }

void gemm(const Context& /*context*/, const Kernel& /*kernel*/, const MatrixProduct& /*product*/) {
  throw std::logic_error("this build has no Kokkos Kernels");
}

}  // namespace foveal

#endif
