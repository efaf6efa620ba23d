// restore_boxes: takes boxes back to the pixels of the source image.
#include "backends/gpu_loops.hpp"
#include "core/error.hpp"
#include "core/prepared.hpp"
#include "core/registry.hpp"
#include "ops/detection/detections.hpp"
#include "ops/detection/element.hpp"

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

struct Restore {
  const void* from;
  void* to;
  Index rows;
  Index image_rows;  // of detections, with the header; 0 for plain boxes
  DType dtype;
  AxisMap y;
  AxisMap x;
  bool clip;

  Index size() const { return rows; }
  Index bytes() const { return rows * 2 * Index{sizeof(Detection)}; }

  FOVEAL_FUNCTION void operator()(Index row) const {
    if (image_rows == 0) return dtype == DType::f64 ? plain_box<double>(row) : plain_box<float>(row);
    const Index place = row % image_rows;
    const auto* source = static_cast<const Detection*>(from) + row;
    const float count = reinterpret_cast<const float*>(source - place)[CountHeader::count];
    Detection detection = *source;
    if (place > 0 && static_cast<float>(place) <= count) {
      restore(x, detection.x1, detection.x2);
      restore(y, detection.y1, detection.y2);
    }
    static_cast<Detection*>(to)[row] = detection;
  }

  template <class Real>
  FOVEAL_FUNCTION void plain_box(Index row) const {
    Real box[4];
    FOVEAL_UNROLL
    for (int i = 0; i < 4; ++i) box[i] = load_as<Real>(dtype, from, 4 * row + i);
    restore(x, box[0], box[2]);
    restore(y, box[1], box[3]);
    FOVEAL_UNROLL
    for (int i = 0; i < 4; ++i) static_cast<Real*>(to)[4 * row + i] = box[i];
  }

  template <class Real>
  FOVEAL_FUNCTION void restore(const AxisMap& map, Real& low, Real& high) const {
    span_to_source(map, low, high);
    if (!clip) return;
    low = clamped<Real>(low, 0, static_cast<Real>(map.source_length));
    high = clamped<Real>(high, 0, static_cast<Real>(map.source_length));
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
    PooledVector<Restore> jobs;
    jobs.reserve(inputs[0].size());
    for (std::size_t i = 0; i < inputs[0].size(); ++i) {
      const Tensor& boxes = inputs[0][i].tensor;
      const Geometry& geometry = inputs[0][i].geometry;
      jobs.push_back({boxes.data, outputs[0][i].tensor.data, boxes.size() / boxes.shape.back(),
                      boxes.counted ? boxes.shape[1] : 0, boxes.dtype, geometry.y, geometry.x, clip_});
    }
    for_each_item<Restore>(context, {"foveal::restore_boxes", "each box stands alone"}, jobs);
  }

  bool reads_counted() const override { return true; }

 private:
  bool clip_;
};

const bool registered = register_op<RestoreBoxes>(schema());

}  // namespace
}  // namespace foveal
