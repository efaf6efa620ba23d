// box_convert and xyxy2xywh: rewrite boxes in another format.
#include "backends/gpu_loops.hpp"
#include "backends/map_items.hpp"
#include "core/error.hpp"
#include "core/prepared.hpp"
#include "core/registry.hpp"

namespace foveal {
namespace {

constexpr const char* format_names[] = {"xyxy", "cxcywh", "ltwh"};

Parameter format_parameter(const char* name, const char* help) {
  return {.name = name,
          .kind = Kind::word,
          .help = help,
          .required = true,
          .words = {std::begin(format_names), std::end(format_names)},
          .refusals = {{"xywh",
                        "it means centre and size to some libraries (write cxcywh), and top left corner and "
                        "size to others (write ltwh)"}}};
}

Schema schema(const char* name, const char* summary, const std::string& meaning,
              std::vector<Parameter> parameters = {}) {
  return {.name = name,
          .summary = summary,
          .details =
              meaning +
              "\n\nThe last axis must have length 4; any axes may come before it. Floats keep their dtype, "
              "and integers give f32. Sizes are plain differences: no pixel is added, and they are "
              "negative where corners are swapped. May run in place.",
          .inputs = {{"boxes", "`[..., 4]`, any dtype"}},
          .outputs = {{"boxes", "the same shape"}},
          .parameters = std::move(parameters)};
}

// Along each axis a box is two numbers, and each becomes a weighted sum of itself and the other.
struct Weights {
  float first[2];   // the new first number, from the old first and second
  float second[2];  // likewise
};

constexpr Weights weights[3][3] = {
    // to xyxy, to cxcywh, to ltwh
    {{{1, 0}, {0, 1}}, {{0.5, 0.5}, {-1, 1}}, {{1, 0}, {-1, 1}}},    // from xyxy
    {{{1, -0.5}, {1, 0.5}}, {{1, 0}, {0, 1}}, {{1, -0.5}, {0, 1}}},  // from cxcywh
    {{{1, 0}, {1, 1}}, {{1, 0.5}, {0, 1}}, {{1, 0}, {0, 1}}}};       // from ltwh

// All of the arithmetic, for every backend and dtype.
template <class Real>
struct ConvertBox {
  using Bits = UnsignedOf<Real>;

  Real own[4];
  Real other[4];
  Bits masks[4]{};  // leave out a number that does not count, since 0 times infinity is NaN

  explicit ConvertBox(const Weights& w)
      : own{w.first[0], w.first[0], w.second[1], w.second[1]},
        other{w.first[1], w.first[1], w.second[0], w.second[0]} {
    for (int i = 0; i < 4; ++i) masks[i] = other[i] == 0 ? 0 : ~Bits{0};
  }

  FOVEAL_FUNCTION Pack<Real, 4> operator()(const Pack<Real, 4>& box) const {
    Pack<Real, 4> result;
    FOVEAL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const auto partner = bits_as<Real>(bits_as<Bits>(box[i ^ 2]) & masks[i]);
      result[i] = own[i] * box[i] + other[i] * partner;
    }
    return result;
  }
};

class BoxConvert : public ReusableOp {
 public:
  BoxConvert(BoxFormat from, BoxFormat to) : from_(from), to_(to) {}
  explicit BoxConvert(const Parameters& parameters)
      : BoxConvert(parameters.choice<BoxFormat>("from"), parameters.choice<BoxFormat>("to")) {}

  void infer(Inputs inputs, Outputs outputs) const override {
    const Tensor& boxes = inputs[0].tensor;
    if (boxes.rank() == 0 || boxes.shape.back() != 4) {
      throw UsageError("boxes need a last axis of length 4, but {} is {}", inputs[0].name(),
                       to_string(boxes));
    }
    if (const BoxFormat known = inputs[0].geometry.box_format.value_or(from_); known != from_) {
      throw UsageError("it takes {} boxes, but an earlier step gave {}",
                       format_names[static_cast<int>(from_)], format_names[static_cast<int>(known)]);
    }
    outputs[0].geometry.box_format = to_;
    outputs[0].tensor = Tensor::describe(fractional(boxes.dtype), boxes.shape, boxes.layout);
  }

  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override {
    with_type(inputs[0][0].tensor.dtype, [&]<class T>(T) { convert<T>(context, inputs[0], outputs[0]); });
  }

  bool runs_in_place() const override { return true; }

 private:
  template <class In>
  void convert(Context& context, const Batch& inputs, const Batch& outputs) const {
    using Out = FractionalOf<In>;
    using Function = ConvertBox<RealOf<In>>;
    using Job = MapItems<In, Out, 4, Function>;
    const Function function(weights[static_cast<int>(from_)][static_cast<int>(to_)]);
    PooledVector<Job> jobs;
    jobs.reserve(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Tensor& boxes = inputs[i].tensor;
      jobs.push_back({boxes.as<In>(), outputs[i].tensor.as<Out>(), boxes.size(), function});
    }
    for_each_item<Job>(context, {"foveal::box_convert", "each box stands alone"}, jobs);
  }

  BoxFormat from_;
  BoxFormat to_;
};

struct CornersToCentres : BoxConvert {
  explicit CornersToCentres(const Parameters& /*parameters*/)
      : BoxConvert(BoxFormat::xyxy, BoxFormat::cxcywh) {}
};

const bool registered =
    register_op<BoxConvert>(schema(
        "box_convert", "Rewrites boxes in another format.",
        "`xyxy` is the top left and bottom right corners, `cxcywh` the centre, width and height, and "
        "`ltwh` the top left corner, width and height, as in COCO. A bare `xywh` is refused, because "
        "libraries use it for both of the last two.",
        {format_parameter("from", "the input's format"), format_parameter("to", "the output's format")})) &&
    register_op<CornersToCentres>(
        schema("xyxy2xywh", "Turns corners into centre x, centre y, width and height.",
               "As the Ultralytics function of that name, and as `box_convert` from `xyxy` to `cxcywh`. For "
               "COCO's boxes, which start at the top left corner, use `box_convert` to `ltwh`."));

}  // namespace
}  // namespace foveal
