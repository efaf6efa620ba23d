// A whole plugin with a kernel for every backend. Its op is not named as the plugin is.
#include "backends/gpu_loops.hpp"
#include "core/plugin.hpp"

using namespace foveal;

namespace {

struct NegateJob {
  const float* from;
  float* to;
  Index count;

  Index size() const { return count; }
  Index bytes() const { return count * 8; }
  FOVEAL_FUNCTION void operator()(Index i) const { to[i] = -from[i]; }
};

struct Negate : Op {
  explicit Negate(const Parameters& /*parameters*/) {}

  void infer(Inputs inputs, Outputs outputs) const override {
    const Tensor& input = inputs[0].tensor;
    if (input.dtype != DType::f32) throw UsageError("{} is not f32", inputs[0].name());
    outputs[0].tensor = Tensor::describe(input.dtype, input.shape, input.layout);
  }

  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override {
    std::vector<NegateJob> jobs(inputs[0].size());
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      const Tensor& input = inputs[0][i].tensor;
      jobs[i] = {input.as<float>(), outputs[0][i].tensor.as<float>(), input.size()};
    }
    for_each_item<NegateJob>(context, {"negate", "each value stands alone"}, jobs);
  }
};

std::string start() {
  register_op<Negate>({.name = "negate",
                       .summary = "Changes the sign of each value.",
                       .inputs = {{"input", "f32"}},
                       .outputs = {{"output", "the same shape"}}});
  return "an example";
}

}  // namespace

FOVEAL_PLUGIN(start);
