// restore_boxes: takes boxes back to the pixels of the source image.
#include "backends/gpu_loops.hpp"
#include "backends/map_items.hpp"
#include "core/error.hpp"
#include "core/prepared.hpp"
#include "core/registry.hpp"
#include "ops/detection/detections.hpp"

namespace foveal {
namespace {

Schema schema() {
  return {
      .name = "restore_boxes",
      .summary = "Takes boxes back to the pixels of the source image.",
      .details =
          "It undoes every resize, crop, pad, flip and pooling that the image went through before the model, "
          "with each axis's own recorded scale. Boxes that are in the source's pixels already stay as they "
          "are. Detection writers do this themselves, so the step is needed only for `clip`, or before "
          "`write_npy`.\n\n"
          "Plain boxes give f32, or f64 from f64.",
      .inputs = {{"boxes", "detections, or corners `[..., 4]`"}},
      .outputs = {{"boxes", "the same, in the source's pixels"}},
      .parameters = {{.name = "clip",
                      .kind = Kind::boolean,
                      .help = "whether to keep corners within the source image, from 0 to its size",
                      .fallback = false}}};
}

// span_to_source for both axes, and the clip. Each number has operands of its own, so that the host divides
// all four at once.
struct RestoreBox {
  double scales[4];
  double offsets[4];
  double lows[4];
  double highs[4];

  RestoreBox(const Geometry& geometry, bool clip) {
    for (int i = 0; i < 4; ++i) {
      const AxisMap& map = i % 2 == 0 ? geometry.x : geometry.y;
      scales[i] = map.scale;
      offsets[i] = map.offset;
      lows[i] = clip ? 0 : -HUGE_VAL;
      highs[i] = clip ? static_cast<double>(map.source_length) : HUGE_VAL;
    }
  }

  template <class Real>
  FOVEAL_FUNCTION Pack<Real, 4> operator()(const Pack<Real, 4>& box) const {
    using Bits = SignedOf<Real>;
    Pack<Real, 4> result;
    FOVEAL_UNROLL
    for (int i = 0; i < 4; ++i) {
      // A mirrored axis swaps its corners. GCC makes a branch of a conditional here, but not of a mask.
      const Bits mirrored = bits_as<Bits>(static_cast<Real>(scales[i])) >> (8 * sizeof(Real) - 1);
      const Bits corner = (bits_as<Bits>(box[i ^ 2]) & mirrored) | (bits_as<Bits>(box[i]) & ~mirrored);
      const double source = AxisMap{scales[i], offsets[i]}.to_source(bits_as<Real>(corner));
      result[i] = clamped(static_cast<Real>(source), static_cast<Real>(lows[i]), static_cast<Real>(highs[i]));
    }
    return result;
  }
};

struct RestoreDetections {
  const Detection* from;
  Detection* to;
  Index rows;
  Index image_rows;  // with the header
  RestoreBox restore;

  Index size() const { return rows; }
  Index bytes() const { return rows * 2 * Index{sizeof(Detection)}; }

  FOVEAL_FUNCTION void operator()(Index row) const {
    const Index place = row % image_rows;
    const float count = reinterpret_cast<const float*>(from + row - place)[CountHeader::count];
    Detection detection = from[row];
    if (place > 0 && static_cast<float>(place) <= count) {
      const auto box = restore(Pack<float, 4>{{detection.x1, detection.y1, detection.x2, detection.y2}});
      detection.x1 = box[0];
      detection.y1 = box[1];
      detection.x2 = box[2];
      detection.y2 = box[3];
    }
    to[row] = detection;
  }
};

class RestoreBoxes : public ReusableOp {
 public:
  explicit RestoreBoxes(const Parameters& parameters) : clip_(parameters.boolean("clip")) {}

  void infer(Inputs inputs, Outputs outputs) const override {
    const Sample& input = inputs[0];
    const Tensor& boxes = input.tensor;
    if (boxes.counted) {
      require_detections(input);
    } else if (boxes.rank() == 0 || boxes.shape.back() != 4) {
      throw UsageError("it takes detections, or boxes with a last axis of length 4, but {} is {}",
                       input.name(), to_string(boxes));
    }
    require_corners(input);
    require_known_frame(input);
    if (clip_ && (input.geometry.y.source_length == 0 || input.geometry.x.source_length == 0)) {
      throw ParameterError("clip", "clip needs the size of the source image, which {} does not record",
                           input.name());
    }
    outputs[0].tensor = Tensor::describe(boxes.dtype == DType::f64 ? DType::f64 : DType::f32, boxes.shape);
    outputs[0].tensor.counted = boxes.counted;
    outputs[0].geometry = input.geometry.in_source();
  }

  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override {
    if (inputs[0][0].tensor.counted) {
      return launch(context, inputs[0], outputs[0],
                    [](const Tensor& from, const Tensor& to, const RestoreBox& restore) {
                      return RestoreDetections{from.as<Detection>(), to.as<Detection>(),
                                               from.size() / from.shape.back(), from.shape[1], restore};
                    });
    }
    with_type(inputs[0][0].tensor.dtype,
              [&]<class T>(T) { restore_plain<T>(context, inputs[0], outputs[0]); });
  }

  bool reads_counted() const override { return true; }

 private:
  template <class T>
  void restore_plain(Context& context, const Batch& inputs, const Batch& outputs) const {
    using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;
    launch(context, inputs, outputs, [](const Tensor& from, const Tensor& to, const RestoreBox& restore) {
      return MapItems<T, Real, 4, RestoreBox, Real>{from.as<T>(), to.as<Real>(), from.size(), restore};
    });
  }

  template <class MakeJob>
  void launch(Context& context, const Batch& inputs, const Batch& outputs, const MakeJob& job_of) const {
    using Job = std::invoke_result_t<MakeJob, Tensor, Tensor, RestoreBox>;
    PooledVector<Job> jobs;
    jobs.reserve(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i)
      jobs.push_back(job_of(inputs[i].tensor, outputs[i].tensor, {inputs[i].geometry, clip_}));
    for_each_item<Job>(context, {"foveal::restore_boxes", "each box stands alone"}, jobs);
  }

  bool clip_;
};

const bool registered = register_op<RestoreBoxes>(schema());

}  // namespace
}  // namespace foveal
