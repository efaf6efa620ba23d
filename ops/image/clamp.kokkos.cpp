// clamp: limits values to a range, such as an intensity window.
#include "backends/gpu_loops.hpp"
#include "backends/map_items.hpp"
#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/image/image_op.hpp"
#include "ops/image/parameters.hpp"

namespace foveal {
namespace {

Schema schema() {
  const auto bound = [](const char* name) {
    return Parameter{
        .name = name, .kind = Kind::real, .nesting = Nesting::list, .help = "one value, or one a channel"};
  };
  return {
      .name = "clamp",
      .summary = "Limits values to a range, such as an intensity window.",
      .details =
          "Give `min`, `max` or both. They are rounded and saturated to the input's dtype. NaN stays NaN. "
          "i64 is computed in f64. It may run in place.",
      .inputs = {{"input", "any dtype; values for each channel need a layout with C"}},
      .outputs = image_output("the same dtype and shape"),
      .parameters = {bound("min"), bound("max")}};
}

template <class Value>
struct Limit {
  Value low;
  Value high;
  FOVEAL_FUNCTION Pack<Value, 1> operator()(Pack<Value, 1> value) const {
    return {{clamped(value[0], low, high)}};
  }
};

template <class T>
void clamp_batch(Context& context, const Batch& inputs, const Batch& outputs, double low, double high) {
  using Value = std::conditional_t<std::is_integral_v<T> && sizeof(T) <= 4, T, RealOf<T>>;
  using Job = MapItems<T, T, 1, Limit<Value>, Value>;
  const DType dtype = inputs[0].tensor.dtype;
  const Limit<Value> limit{static_cast<Value>(round_to(dtype, low)),
                           static_cast<Value>(round_to(dtype, high))};
  PooledVector<Job> jobs;
  jobs.reserve(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i)
    jobs.push_back({inputs[i].tensor.as<T>(), outputs[i].tensor.as<T>(), inputs[i].tensor.size(), limit});
  for_each_item<Job>(context, {"foveal::clamp", "one range for all values; integers stay integers"}, jobs);
}

// Alone it streams in the input's own type; beside other image ops it becomes part of their kernel.
class Clamp : public ImageOp {
 public:
  explicit Clamp(const Parameters& parameters) {
    if (!parameters.has("min") && !parameters.has("max")) throw UsageError("give min, max or both");
    if (parameters.has("min")) low_ = per_channel(parameters, "min");
    if (parameters.has("max")) high_ = per_channel(parameters, "max");
    if (low_.size() > 1 && high_.size() > 1 && low_.size() != high_.size())
      throw ParameterError("max", "min has {} values, but max has {}", low_.size(), high_.size());
    for (std::size_t i = 0; i < std::max(low_.size(), high_.size()); ++i) {
      const double low = low_[i % low_.size()];
      const double high = high_[i % high_.size()];
      if (low > high) throw ParameterError("max", "min is {}, which is above max, {}", low, high);
    }
  }

  void apply(ImageBuilder& image) const override {
    image.require_per_channel("min", low_);
    image.require_per_channel("max", high_);
    image.clamp(low_, high_);
  }

  ImageTraits traits() const override { return {.changes_values = true, .moves_values = false}; }

  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override {
    const auto is_dense = [](const Sample& sample) { return sample.tensor.is_dense(); };
    if (low_.size() > 1 || high_.size() > 1 || !std::all_of(inputs[0].begin(), inputs[0].end(), is_dense))
      return ImageOp::run(context, inputs, outputs);
    with_type(inputs[0][0].tensor.dtype,
              [&]<class T>(T) { clamp_batch<T>(context, inputs[0], outputs[0], low_[0], high_[0]); });
  }

  std::unique_ptr<Prepared> prepare(std::span<const Batch> /*inputs*/,
                                    std::span<const Batch> /*outputs*/) const override {
    return nullptr;
  }

 private:
  std::vector<double> low_{-HUGE_VAL};
  std::vector<double> high_{HUGE_VAL};
};

const bool registered = register_op<Clamp>(schema());

}  // namespace
}  // namespace foveal
