#include "ops/io/jpeg_reader.hpp"

#include <zlib.h>

#include <algorithm>
#include <utility>

#include "ops/io/exif.hpp"
#include "ops/io/host_copy.hpp"

namespace foveal {
namespace {

// A number in [0, 1) that the file's content decides, so that neither its name nor the load does.
double lot_of(Bytes file) {
  const std::size_t part = std::min<std::size_t>(file.size(), 1024);
  const uLong sum = crc32_z(crc32_z(file.size(), file.data(), part), file.last(part).data(), part);
  return static_cast<double>(static_cast<std::uint32_t>(sum * 0x9E3779B1U)) * 0x1p-32;
}

// The upright image at 1 / `reduction` of its size, without data.
Sample described(const JpegHeader& header, int orientation, Index reduction) {
  const bool is_turned = orientation >= 5;
  const Index height = is_turned ? header.width : header.height;
  const Index width = is_turned ? header.height : header.width;
  Sample image{Tensor::describe(DType::u8,
                                {divide_up(height, reduction), divide_up(width, reduction), header.channels},
                                Layout("HWC"))};
  if (reduction == 1) return image;
  // The last stored row and column cover less than the others, and come first where their axis is reversed.
  const double scale = 1.0 / static_cast<double>(reduction);
  const auto offset = [&](Index length, int axis) {
    return ((axis == 0) != is_turned ? reverses_rows : reverses_columns)(orientation)
               ? static_cast<double>(round_up(length, reduction) - length) * scale
               : 0;
  };
  image.geometry.add_step('H', height, scale, offset(height, 0));
  image.geometry.add_step('W', width, scale, offset(width, 1));
  return image;
}

}  // namespace

std::vector<Sample> image_and_size(const Tensor& image, Context& context) {
  const Tensor size = Tensor::allocate(context, Memory::host, DType::i32, {2});
  for (const int axis : {0, 1}) size.as<std::int32_t>()[axis] = static_cast<std::int32_t>(image.shape[axis]);
  return {{image}, {size}};
}

std::vector<Parameter> JpegReader::with_parameters(std::vector<Parameter> others) {
  others.push_back({.name = "decoder",
                    .kind = Kind::word,
                    .help = "for JPEG files in a CUDA job: nvJPEG beside libjpeg-turbo, or only the latter",
                    .fallback = "auto",
                    .words = {"auto", "cpu"}});
  others.push_back({.name = "gpu_share",
                    .kind = Kind::real,
                    .help = "the share of the JPEG files that nvJPEG takes, of those that it can",
                    .fallback = 0.85,
                    .least = 0,
                    .most = 1});
  others.push_back(
      {.name = "reduce",
       .kind = Kind::boolean,
       .help = "decode a JPEG at 1/2, 1/4 or 1/8 of its size if the pipeline shrinks it that far anyway",
       .fallback = false});
  return others;
}

JpegReader::JpegReader(const Parameters& parameters, const DecodeOptions& options)
    : options_(options),
      gpu_share_(parameters.text("decoder") == "cpu" ? 0 : parameters.real("gpu_share")),
      reduces_(parameters.boolean("reduce")) {}

GpuJpegDecoder* JpegReader::gpu_decoder() const {
  std::call_once(started_, [&] {
    if (const auto* nvjpeg = dynamic_cast<const NvjpegComponent*>(find_component("nvjpeg")))
      gpu_decoder_ = nvjpeg->start(options_.color == ReadColor::bgr);
  });
  return gpu_decoder_.get();
}

std::optional<std::vector<Sample>> JpegReader::read(const Buffer& file, Index bytes, Context& context,
                                                    Reading& reading) const {
  const Bytes content(static_cast<const std::uint8_t*>(file.get()), bytes);
  const bool is_for_gpu =
      reading.may_defer && context.backend() == Backend::cuda && lot_of(content) < gpu_share_;
  if (!is_for_gpu && !reduces_) return {};
  const JpegHeader header = read_jpeg_header(content, options_);
  const int orientation = exif_orientation(header.exif);
  std::vector<Sample> samples = image_and_size(described(header, orientation, 1).tensor, context);

  if (Tensor stored; is_for_gpu && start_on_gpu(file, bytes, header, stored, context, reading)) {
    samples[0].tensor = upright_view(stored, orientation);
    return samples;
  }

  for (int reduction = reduces_ && reading.may_coarsen ? 8 : 1; reduction > 1; reduction /= 2) {
    std::vector<Sample> coarse{described(header, orientation, reduction), samples[1]};
    if (!reading.may_coarsen(samples, coarse)) continue;
    const Tensor stored = decode_reduced_jpeg(content, options_, context, reduction).pixels;
    coarse[0].tensor = dense_on_this_thread(context, upright_view(stored, orientation));
    return coarse;
  }

  return {};
}

// `image` gets the pixels as they are stored, not yet upright.
bool JpegReader::start_on_gpu(const Buffer& file, Index bytes, const JpegHeader& header, Tensor& image,
                              Context& context, Reading& reading) const {
  if (!header.scan || gpu_decoder() == nullptr) return false;
  std::optional<Scan> scan = upload_scan(*header.scan, header.scan_data, context);
  if (!scan) return false;
  image =
      Tensor::allocate(context, Memory::device, DType::u8, {header.height, header.width, 3}, Layout("HWC"));
  const auto is_whole = std::make_shared<std::optional<bool>>();
  reading.await = [this, is_whole, is_decoded = gpu_decoder()->decode(file, bytes, image)] {
    if (!is_whole->has_value()) check_waiting_scans();
    return is_decoded.get() && **is_whole;
  };
  const std::lock_guard lock(mutex_);
  unchecked_.scans.push_back(std::move(*scan));
  unchecked_.verdicts.push_back(is_whole);
  return true;
}

// All at once, since one scan alone would leave the GPU nearly idle.
void JpegReader::check_waiting_scans() const {
  std::unique_lock lock(mutex_);
  const Unchecked taken = std::exchange(unchecked_, {});
  lock.unlock();
  const std::vector<bool> verdicts = check_scans(taken.scans, Context::of(Backend::cuda));
  for (std::size_t i = 0; i < verdicts.size(); ++i) *taken.verdicts[i] = verdicts[i];
}

}  // namespace foveal
