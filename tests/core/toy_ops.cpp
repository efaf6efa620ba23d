#include "tests/core/toy_ops.hpp"

#include "core/error.hpp"

namespace foveal::test {
namespace {

void infer_like_first(Inputs inputs, Outputs outputs) {
  const Tensor& first = inputs[0].tensor;
  if (first.dtype != DType::f32) throw UsageError("{} is not f32", inputs[0].name());
  for (std::size_t port = 0; port < outputs.size(); ++port) {
    outputs[port].tensor = Tensor::describe(first.dtype, first.shape, first.layout);
  }
}

struct Add : Op {
  explicit Add(const Parameters& parameters)
      : amount(static_cast<float>(parameters.real("amount"))), alone(parameters.boolean("alone")) {}

  void infer(Inputs inputs, Outputs outputs) const override { infer_like_first(inputs, outputs); }

  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override {
    context.run_tasks({"test::add", "the only variant"}, std::ssize(inputs[0]), [&](Index sample) {
      const Tensor& input = inputs[0][sample].tensor;
      for (Index i = 0; i < input.size(); ++i)
        outputs[0][sample].tensor.as<float>()[i] = input.as<float>()[i] + amount;
    });
  }

  bool runs_in_place() const override { return true; }

  float amount;
  bool alone;
};

struct Mix : Op {
  explicit Mix(const Parameters& parameters) : weights(parameters.reals("weights")) {}

  void infer(Inputs inputs, Outputs outputs) const override { infer_like_first(inputs, outputs); }

  void run(Context& /*context*/, std::span<const Batch> inputs,
           std::span<const Batch> outputs) const override {
    for (std::size_t sample = 0; sample < inputs[0].size(); ++sample) {
      for (Index i = 0; i < inputs[0][sample].tensor.size(); ++i) {
        double sum = 0;
        for (std::size_t port = 0; port < inputs.size(); ++port) {
          sum += (port < weights.size() ? weights[port] : 1) * inputs[port][sample].tensor.as<float>()[i];
        }
        for (std::size_t port = 0; port < outputs.size(); ++port) {
          outputs[port][sample].tensor.as<float>()[i] = static_cast<float>(port == 0 ? sum : -sum);
        }
      }
    }
  }

  std::vector<double> weights;
};

Fusion merge_adds(const Op& first, const Op& second) {
  const auto* a = dynamic_cast<const Add*>(&first);
  const auto* b = dynamic_cast<const Add*>(&second);
  if (a == nullptr || b == nullptr) return {};
  if (a->alone || b->alone) return {nullptr, "one of them wants to be alone"};
  auto merged = std::make_shared<Add>(*a);
  merged->amount += b->amount;
  return {merged};
}

const bool add_registered = register_op<Add>(
    {.name = "test_add",
     .summary = "Adds a number.",
     .inputs = {{"input", "f32"}},
     .outputs = {{"output", "f32"}},
     .parameters = {{.name = "amount", .kind = Kind::real, .help = "what to add", .required = true},
                    {.name = "alone", .kind = Kind::boolean, .help = "never fuse", .fallback = false}}});

const bool mix_registered =
    register_op<Mix>({.name = "test_mix",
                      .summary = "Sums tensors with weights.",
                      .inputs = {{"parts", "f32", false, "weights"}, {"bias", "f32", true}},
                      .outputs = {{"sum", "f32"}, {"negative", "f32", true}},
                      .parameters = {{.name = "weights",
                                      .kind = Kind::real,
                                      .nesting = Nesting::list,
                                      .help = "one a part",
                                      .required = true}}});

const bool rule_registered = Registry::add(FusionRule(merge_adds));

}  // namespace

PipelineDescription toy_pipeline(const std::string& steps) {
  return parse_pipeline("backend: serial\nsteps:\n" + steps, "p.yaml");
}

}  // namespace foveal::test
