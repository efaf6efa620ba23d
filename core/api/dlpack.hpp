// Tensors to and from DLPack, without a copy. It needs DLPack's own header, 0.6 or later.
#pragma once

#include <dlpack/dlpack.h>

#include "backends/gpu_turn.hpp"
#include "core/api/arrays.hpp"

namespace foveal {
namespace detail {

inline DLDataType dlpack_type(DType dtype) {
  const auto with_code = [&](DLDataTypeCode code) {
    return DLDataType{static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
  };
  if (is_float(dtype)) return with_code(dtype == DType::bf16 ? kDLBfloat : kDLFloat);
  return with_code(dtype == DType::u8 || dtype == DType::u16 ? kDLUInt : kDLInt);
}

inline DType dtype_from(DLDataType type) {
  constexpr int boolean_code = 6;  // since DLPack 0.8
  const int code = type.code == boolean_code ? int{kDLUInt} : type.code;
  for (std::size_t i = 0; i < dtype_names().size(); ++i) {
    const DLDataType known = dlpack_type(static_cast<DType>(i));
    if (code == known.code && type.bits == known.bits && type.lanes == 1) return static_cast<DType>(i);
  }
  throw std::invalid_argument("Foveal has no dtype for DLPack's type code " + std::to_string(type.code) +
                              " with " + std::to_string(type.bits) + " bits and " +
                              std::to_string(type.lanes) + " lane(s)");
}

inline DLDevice dlpack_device(Memory memory) {
  const Backend backend = built_backends().front();
  if (memory == Memory::host || !is_gpu(backend)) return {kDLCPU, 0};
  return {backend == Backend::cuda ? kDLCUDA : kDLROCM, gpu_number()};
}

inline Memory memory_from(DLDevice device) {
  const DLDeviceType type = device.device_type;
  if (type == kDLCPU || type == kDLCUDAHost || type == kDLROCMHost) return Memory::host;
  const DLDevice own = dlpack_device(Memory::device);
  if (type == kDLCUDAManaged ? own.device_type == kDLCUDA
                             : type == own.device_type && device.device_id == own.device_id)
    return Memory::device;
  throw std::invalid_argument("the DLPack tensor is on device " + std::to_string(device.device_id) +
                              " of type " + std::to_string(type) + ", but Foveal runs on " +
                              std::string(name_of(built_backends().front())) + " device " +
                              std::to_string(own.device_id));
}

}  // namespace detail

/// Borrows the memory. DLPack knows no layout.
inline Tensor from_dlpack(const DLTensor& tensor, std::string_view layout = {}) {
  Arrangement arrangement{detail::memory_from(tensor.device)};
  if (tensor.strides != nullptr) arrangement.strides = Dims(tensor.strides, tensor.strides + tensor.ndim);
  return borrow(static_cast<const std::byte*>(tensor.data) + tensor.byte_offset,
                detail::dtype_from(tensor.dtype), Dims(tensor.shape, tensor.shape + tensor.ndim), layout,
                arrangement);
}

/// Takes it over, unless this throws: the result's last copy calls its deleter.
inline Tensor from_dlpack(DLManagedTensor* managed, std::string_view layout = {}) {
  Tensor tensor = from_dlpack(managed->dl_tensor, layout);
  tensor.owner = Buffer(managed, [](DLManagedTensor* self) {
    if (self->deleter != nullptr) self->deleter(self);
  });
  return tensor;
}

/// Keeps pooled memory alive until its deleter is called.
inline DLManagedTensor* to_dlpack(const Tensor& tensor) {
  struct Export {
    Tensor tensor;
    DLManagedTensor managed{};  // NOLINT(bugprone-invalid-enum-default-initialization): it is set below
  };
  const DLDevice device = detail::dlpack_device(tensor.memory);
  auto* held = new Export{tensor};
  held->managed = {{tensor.data, device, tensor.rank(), detail::dlpack_type(tensor.dtype),
                    &held->tensor.shape[0], &held->tensor.strides[0], 0},
                   held,
                   [](DLManagedTensor* self) { delete static_cast<Export*>(self->manager_ctx); }};
  return &held->managed;
}

}  // namespace foveal
