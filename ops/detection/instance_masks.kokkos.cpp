// instance_masks: a mask for each detection of a segmentation model.
#include <cstring>

#include "backends/gemm.hpp"
#include "backends/gpu_loops.hpp"
#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/detection/class_count.hpp"
#include "ops/detection/detections.hpp"
#include "ops/detection/element.hpp"

namespace foveal {
namespace {

constexpr Index most_values_an_image = Index{1} << 28;

constexpr const char* details =
    R"(A detection's mask is the sum of the prototypes, weighted by the last M channels of its entry in the
predictions, and covers what is above 0. The masks stay at the prototypes' size, so memory does not grow with the
source image. `write_detections` takes each to the source, crops it to its box and writes it as run lengths;
[results.md](results.md#masks) has a whole pipeline.

Inputs are floats, and the product is in f32. K is the detections' capacity, `max_detections`; masks beyond an image's
count are zeros. An image's masks may take 1 GiB. The op needs a build with Kokkos Kernels.)";

Schema schema() {
  return {
      .name = "instance_masks",
      .summary = "Gives each detection of a segmentation model its mask.",
      .details = details,
      .inputs = {{"detections", "from `nms`"},
                 {"predictions", "the model's output that `yolo_decode` took"},
                 {"prototypes", "the model's other output, `[N, M, h, w]`"}},
      .outputs = {{"masks", "f32 logits `[N, K, h, w]`, in the order of the detections"}},
      .parameters = {
          {.name = "format",
           .kind = Kind::word,
           .help =
               "as `yolo_decode`'s: v8, taken by default, is `[N, ...+M, B]`, and the others `[N, B, ...+M]`",
           .words = {"v5", "v8", "yolox", "end2end"}}}};
}

// Makes one image's two factors f32 and dense: each detection's coefficients, then any prototypes to widen.
struct Gather {
  const Detection* rows;  // from the header on
  const void* predictions;
  const void* prototypes;
  float* to;
  Index first_coefficient;  // of the first entry
  Index entries;
  Index entry_stride;
  Index channel_stride;
  Index channels;  // M
  Index coefficients;
  Index prototype_values;  // 0 where they are f32 already
  DType prediction_dtype;
  DType prototype_dtype;

  Index size() const { return coefficients + prototype_values; }
  Index bytes() const { return size() * 8; }

  FOVEAL_FUNCTION void operator()(Index item) const {
    to[item] = item < coefficients ? coefficient(item / channels, item % channels)
                                   : load_as<float>(prototype_dtype, prototypes, item - coefficients);
  }

  FOVEAL_FUNCTION float count() const { return reinterpret_cast<const float*>(rows)[CountHeader::count]; }

  FOVEAL_FUNCTION float coefficient(Index row, Index channel) const {
    const float entry = rows[1 + row].box;
    if (static_cast<float>(row) >= count() || !(entry >= 0 && entry < static_cast<float>(entries))) return 0;
    return load_as<float>(
        prediction_dtype, predictions,
        first_coefficient + static_cast<Index>(entry) * entry_stride + channel * channel_stride);
  }
};

// On the host, the masks beyond an image's count.
struct Clear {
  float* values;
  Index count;

  Index size() const { return count; }
  Index bytes() const { return count * Index{sizeof(float)}; }
  void operator()(Index begin, Index end) const {
    std::memset(values + begin, 0, (end - begin) * sizeof(float));
  }
};

const void* image_of(const Tensor& tensor, Index image) {
  return tensor.as<std::byte>() + image * (tensor.bytes() / tensor.shape[0]);
}

class InstanceMasks : public Op {
 public:
  explicit InstanceMasks(const Parameters& parameters)
      : has_format_(parameters.has("format")),
        is_end2end_(has_format_ && parameters.text("format") == "end2end"),
        entry_axis_(!has_format_ || parameters.text("format") == "v8" ? 2 : 1) {
    if (!has_gemm()) {
      throw UsageError(
          "this build of Foveal has no Kokkos Kernels, whose matrix product makes the masks; install it "
          "beside Kokkos, or name it with -DKokkosKernels_ROOT, and build again");
    }
  }

  void infer(Inputs inputs, Outputs outputs) const override {
    require_detections(inputs[0]);
    const Index images = inputs[0].tensor.shape[0];
    const Index capacity = inputs[0].tensor.shape[1] - 1;
    const Tensor& predictions = inputs[1].tensor;
    const Tensor& prototypes = inputs[2].tensor;
    const auto refuse = [&](std::string_view fault) {
      return UsageError("{}, but {} has predictions {} and prototypes {}", fault, inputs[0].name(),
                        to_string(predictions), to_string(prototypes));
    };
    if (predictions.counted || predictions.rank() != 3 || prototypes.rank() != 4 ||
        predictions.shape[0] != images || prototypes.shape[0] != images) {
      throw refuse(
          fmt::format("it takes predictions of 3 axes and prototypes [N, M, h, w], with N = {}", images));
    }
    if (!is_float(predictions.dtype) || !is_float(prototypes.dtype)) throw refuse("it takes floats");
    const Index channels = predictions.shape[3 - entry_axis_];
    if (prototypes.shape[1] < 1 || prototypes.shape[1] > channels)
      throw refuse("an entry needs a channel for each prototype");
    if (!has_format_ && channels > predictions.shape[entry_axis_]) {
      throw refuse("without `format` it takes v8's [N, channels, entries], with more entries than channels");
    }
    if (const Index classes = class_count_of(inputs[0].geometry);
        !is_end2end_ && 4 + classes + prototypes.shape[1] > channels && classes > 0) {
      throw refuse(
          fmt::format("the detections are of {} classes, which leaves no channels for the coefficients; give "
                      "yolo_decode `mask_count: {}`",
                      classes, prototypes.shape[1]));
    }
    const Dims shape{images, capacity, prototypes.shape[2], prototypes.shape[3]};
    outputs[0].tensor = Tensor::describe(DType::f32, shape);
    outputs[0].geometry = inputs[2].geometry;
    if (capacity * shape[2] * shape[3] > most_values_an_image) {
      throw UsageError("{} masks of {}x{} would take over 1 GiB an image; lower max_detections", capacity,
                       shape[2], shape[3]);
    }
  }

  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override {
    PooledVector<Gather> gathers;
    PooledVector<MatrixProduct> products;
    PooledVector<Buffer> factors;
    for (std::size_t i = 0; i < inputs[0].size(); ++i) {
      const Tensor& masks = outputs[0][i].tensor;
      const Index cells = masks.shape[2] * masks.shape[3];
      for (Index image = 0; image < masks.shape[0] && masks.size() > 0; ++image) {
        Gather& gather = gathers.emplace_back(gather_of({inputs, i}, image));
        gather.to = static_cast<float*>(factors.emplace_back(context.allocate(gather.size() * 4)).get());
        const auto* right = gather.prototype_values > 0 ? gather.to + gather.coefficients
                                                        : static_cast<const float*>(gather.prototypes);
        products.push_back({gather.to, right, masks.as<float>() + image * masks.shape[1] * cells,
                            masks.shape[1], gather.channels, cells});
      }
    }
    for_each_item<Gather>(context, {"foveal::instance_masks::gather", "each coefficient stands alone"},
                          gathers);
    // A GPU multiplies the spare rows' zeros, which is quicker than waiting for the count.
    if (!context.is_gpu()) {
      PooledVector<Clear> spare;
      for (std::size_t i = 0; i < products.size(); ++i) {
        MatrixProduct& product = products[i];
        const auto count = static_cast<Index>(gathers[i].count());
        spare.push_back({product.result + count * product.columns, (product.rows - count) * product.columns});
        product.rows = count;
      }
      for_each_span<Clear>(context, {"foveal::instance_masks::clear", "spare masks are zeros"}, spare);
    }
    for (const MatrixProduct& product : products) {
      if (product.rows > 0) gemm(context, {"foveal::instance_masks", "one product an image"}, product);
    }
  }

  bool reads_counted() const override { return true; }

 private:
  Gather gather_of(Inputs inputs, Index image) const {
    const Tensor& predictions = inputs[1].tensor;
    const Tensor& prototypes = inputs[2].tensor;
    const Index channels = prototypes.shape[1];
    const Index channel_stride = entry_axis_ == 2 ? predictions.shape[2] : 1;
    return {.rows = static_cast<const Detection*>(image_of(inputs[0].tensor, image)),
            .predictions = image_of(predictions, image),
            .prototypes = image_of(prototypes, image),
            .to = nullptr,
            .first_coefficient = (predictions.shape[3 - entry_axis_] - channels) * channel_stride,
            .entries = predictions.shape[entry_axis_],
            .entry_stride = entry_axis_ == 2 ? 1 : predictions.shape[2],
            .channel_stride = channel_stride,
            .channels = channels,
            .coefficients = (inputs[0].tensor.shape[1] - 1) * channels,
            .prototype_values = prototypes.dtype == DType::f32 ? 0 : prototypes.size() / prototypes.shape[0],
            .prediction_dtype = predictions.dtype,
            .prototype_dtype = prototypes.dtype};
  }

  bool has_format_;
  bool is_end2end_;
  int entry_axis_;  // of the predictions; the other of 1 and 2 runs over channels
};

const bool registered = register_op<InstanceMasks>(schema());

}  // namespace
}  // namespace foveal
