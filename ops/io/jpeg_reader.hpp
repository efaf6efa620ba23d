// Chooses how each JPEG file of a job is decoded: by which decoder, and at what scale.
#pragma once

#include <mutex>

#include "core/reading.hpp"
#include "ops/io/codecs.hpp"
#include "ops/io/gpu_jpeg.hpp"

namespace foveal {

/// What read_images gives for an upright image.
std::vector<Sample> image_and_size(const Tensor& image, Context& context);

class JpegReader {
 public:
  /// `decoder`, `gpu_share` and `reduce`, after `others`.
  static std::vector<Parameter> with_parameters(std::vector<Parameter> others);

  JpegReader(const Parameters& parameters, const DecodeOptions& options);

  /// As JobReader::read_for_job, for a file that is the first `bytes` of `file`. Nothing if it is to be
  /// decoded in the plain way: in full, on the host.
  std::optional<std::vector<Sample>> read(const Buffer& file, Index bytes, Context& context,
                                          Reading& reading) const;

 private:
  struct Unchecked {
    std::vector<Scan> scans;
    std::vector<std::shared_ptr<std::optional<bool>>> verdicts;
  };

  GpuJpegDecoder* gpu_decoder() const;
  bool start_on_gpu(const Buffer& file, Index bytes, const JpegHeader& header, Tensor& image,
                    Context& context, Reading& reading) const;
  void check_waiting_scans() const;

  DecodeOptions options_;
  double gpu_share_;
  bool reduces_;
  mutable std::once_flag started_;
  mutable std::unique_ptr<GpuJpegDecoder> gpu_decoder_;
  mutable std::mutex mutex_;
  mutable Unchecked unchecked_;
};

}  // namespace foveal
