// For sources that are compiled with Foveal's own Kokkos: its Views as tensors, its execution-space instances
// as contexts, and the loops that a plugin's kernels run in.
#pragma once

#include "backends/gpu_loops.hpp"
#include "backends/map_items.hpp"
#include "core/api/arrays.hpp"

namespace foveal {

/// Borrows the memory of a View of any rank and layout.
template <class Data, class... Properties>
Tensor borrow(const Kokkos::View<Data, Properties...>& view, std::string_view layout = {}) {
  using View = Kokkos::View<Data, Properties...>;
  constexpr bool on_host = std::is_same_v<typename View::memory_space, Kokkos::HostSpace> ||
                           std::is_same_v<typename View::memory_space, PinnedMemory>;
  Dims shape;
  Arrangement arrangement{on_host ? Memory::host : Memory::device};
  for (int axis = 0; axis < static_cast<int>(View::traits::rank); ++axis) {
    shape.push_back(static_cast<Index>(view.extent(axis)));
    arrangement.strides.push_back(static_cast<Index>(view.stride(axis)));
  }
  return borrow(view.data(), shape, layout, arrangement);
}

/// An unmanaged View of a tensor, as `view_of<float***>(tensor)`. The tensor must outlive it.
template <class Data, class Space = Kokkos::DefaultExecutionSpace::memory_space>
auto view_of(const Tensor& tensor) {
  using View = Kokkos::View<Data, Kokkos::LayoutStride, Space, Kokkos::MemoryTraits<Kokkos::Unmanaged>>;
  using Element = typename View::value_type;
  if (tensor.dtype != dtype_of<Element>() || tensor.rank() != static_cast<int>(View::traits::rank))
    throw std::invalid_argument("the View's type or rank is not that of " + to_string(tensor));
  if (device_is_real && (tensor.memory == Memory::device) != std::is_same_v<Space, DeviceMemory>)
    throw std::invalid_argument("the View's memory space is not that of " + to_string(tensor));
  Kokkos::LayoutStride layout;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.strides[axis] < 0) throw std::invalid_argument("a View cannot have a negative stride");
    layout.dimension[axis] = static_cast<std::size_t>(tensor.shape[axis]);
    layout.stride[axis] = static_cast<std::size_t>(tensor.strides[axis]);
  }
  return View(tensor.as<Element>(), layout);
}

/// A context whose work is queued on `space`, which must outlive it. Making one allocates, so keep it. An
/// instance of a host space has no queue, and gives the process's context.
template <class Space>
std::shared_ptr<Context> context_on([[maybe_unused]] const Space& space) {
  if constexpr (device_is_real && std::is_same_v<Space, DeviceSpace>) {
    return Context::on_stream(stream_of(space));
  } else {
    const bool is_team = has_openmp && std::is_same_v<Space, HostSpace>;
    return {std::shared_ptr<Context>(), &Context::of(is_team ? Backend::openmp : Backend::serial)};
  }
}

}  // namespace foveal
