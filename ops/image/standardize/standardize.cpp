// standardize: (x - mean) / deviation, with each sample's own mean and deviation.
#include "core/error.hpp"
#include "core/prepared.hpp"
#include "core/registry.hpp"
#include "ops/image/builder.hpp"
#include "ops/image/parameters.hpp"
#include "ops/image/standardize/runs.hpp"
#include "ops/volume/track.hpp"

namespace foveal::standardize {
namespace {

Schema schema() {
  return {
      .name = "standardize",
      .summary = "Gives each sample a mean of 0 and a deviation of 1.",
      .details =
          "The deviation is the population's, as NumPy's `std`. Each image along N has its own. Values that "
          "are all equal become 0, and a NaN or an infinity makes all of them NaN. It computes in f64, in an "
          "order that depends only on the sample's size and the backend. It may run in place.",
      .inputs = {{"input", "any dtype; N, if there is one, comes first"}},
      .outputs = image_output("floats keep their dtype, and integers give f32"),
      .parameters = {{.name = "per_channel",
                      .kind = Kind::boolean,
                      .help = "a mean and a deviation for each channel; C comes first or last, behind any N",
                      .fallback = false}}};
}

class Standardize : public ReusableOp {
 public:
  explicit Standardize(const Parameters& parameters) : per_channel_(parameters.boolean("per_channel")) {}

  void infer(Inputs inputs, Outputs outputs) const override {
    require_intensities(inputs[0]);
    const Tensor& input = inputs[0].tensor;
    const Layout layout = input.layout;
    if (per_channel_ && layout.empty())
      throw UsageError("per_channel needs a layout, such as HWC or NCDHW, but {} has none", inputs[0].name());
    const bool has_inner_channels = layout.find('C') > layout.find('N') + 1 && !has_channels_last(input);
    if (layout.find('N') > 0 || (per_channel_ && has_inner_channels)) {
      throw UsageError("it needs N first, and then C first or last, but {} is {}; transpose it",
                       inputs[0].name(), to_string(input));
    }
    require_channel_count(input);
    outputs[0].tensor = Tensor::describe(fractional(input.dtype), input.shape, layout);
    note_changed_values(input, outputs[0].geometry);
  }

  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override {
    PooledVector<Runs> batch;
    batch.reserve(inputs[0].size());
    Index sums = 0;
    Index kinds = 0;
    for (std::size_t i = 0; i < inputs[0].size(); ++i) {
      const Tensor& input = inputs[0][i].tensor;
      if (input.size() == 0) continue;
      const Index channels = per_channel_ ? input.extent('C') : 1;
      const Index in_turn = has_channels_last(input) ? channels : 1;
      const Index count = input.extent('N') * channels / in_turn;
      batch.push_back({input.data, outputs[0][i].tensor.data, input.dtype, count, input.size() / count,
                       static_cast<int>(in_turn)});
      sums += batch.back().kinds() * batch.back().bands();
      kinds += batch.back().kinds();
    }

    const Buffer memory = context.allocate(sums * Index{sizeof(Sums)} + kinds * Index{sizeof(Scaling)});
    auto* next_sums = static_cast<Sums*>(memory.get());
    auto* next_scalings = reinterpret_cast<Scaling*>(next_sums + sums);
    for (Runs& runs : batch) {
      runs.sums = std::exchange(next_sums, next_sums + runs.kinds() * runs.bands());
      runs.scalings = std::exchange(next_scalings, next_scalings + runs.kinds());
    }
    context.is_gpu() ? run_on_gpu(context, batch) : run_on_host(context, batch);
  }

  bool runs_in_place() const override { return true; }

 private:
  static bool has_channels_last(const Tensor& input) { return input.layout.letters().ends_with('C'); }

  bool per_channel_;
};

const bool registered = register_op<Standardize>(schema());

}  // namespace
}  // namespace foveal::standardize
