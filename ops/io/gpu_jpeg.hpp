// Decodes JPEG files on the GPU, in batches made of whatever requests are waiting.
#pragma once

#include <future>

#include "core/component.hpp"
#include "core/tensor.hpp"

namespace foveal {

class GpuJpegDecoder {
 public:
  /// Waits for the batches in hand.
  virtual ~GpuJpegDecoder() = default;

  /// Fills `image`, dense u8 HWC in device memory, from the first `bytes` of `file`. The result is false if
  /// the decoder refuses the file. Safe from any thread.
  virtual std::shared_future<bool> decode(Buffer file, Index bytes, Tensor image) = 0;
};

class NvjpegComponent : public Component {
 public:
  /// Throws std::runtime_error.
  virtual std::unique_ptr<GpuJpegDecoder> start(bool bgr) const = 0;
};

}  // namespace foveal
