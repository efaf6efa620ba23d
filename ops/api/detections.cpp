#include "ops/api/detections.hpp"

#include "core/error.hpp"

namespace foveal {

std::span<const Detection> detections(const Tensor& found, std::optional<Index> image) {
  require_detections({found});
  if (found.memory != Memory::host || !found.is_dense())
    throw UsageError(
        "the detections are on the GPU or strided; fetch them with Pipeline::to_host or dense_in");
  if (!image && found.shape[0] > 1)
    throw UsageError("these are the detections of {} images; say which", found.shape[0]);
  const Index chosen = image.value_or(0);
  if (chosen < 0 || chosen >= found.shape[0])
    throw UsageError("there is no image {} among the detections of {}", chosen, found.shape[0]);
  return detections_of(found, chosen);
}

}  // namespace foveal
