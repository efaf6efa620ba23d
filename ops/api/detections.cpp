#include "ops/api/detections.hpp"

#include "core/error.hpp"

namespace foveal {

std::span<const Detection> detections(const Tensor& found, Index image) {
  require_detections({found});
  if (found.memory != Memory::host || !found.is_dense())
    throw UsageError(
        "the detections are on the GPU or strided; fetch them with Pipeline::to_host or dense_in");
  if (image < 0 || image >= found.shape[0])
    throw UsageError("there is no image {} among the detections of {}", image, found.shape[0]);
  return detections_of(found, image);
}

}  // namespace foveal
