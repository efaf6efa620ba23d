// solarize: a whole op, with one kernel for the CPU and the GPU.
#include <foveal/kokkos.hpp>
#include <foveal/plugin.hpp>

using namespace foveal;

namespace {

// One sample's work.
struct Job {
  const std::uint8_t* from;
  std::uint8_t* to;
  Index count;
  Index threshold;

  Index size() const { return count; }
  Index bytes() const { return 2 * count; }
  FOVEAL_FUNCTION void operator()(Index i) const { to[i] = from[i] < threshold ? from[i] : 255 - from[i]; }
};

struct Solarize : Op {
  Index threshold;

  explicit Solarize(const Parameters& parameters) : threshold(parameters.integer("threshold")) {}

  void infer(Inputs inputs, Outputs outputs) const override {
    const Tensor& image = inputs[0].tensor;
    if (image.dtype != DType::u8) throw UsageError("it takes u8, but got {}", to_string(image));
    outputs[0].tensor = Tensor::describe(image.dtype, image.shape, image.layout);
  }

  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override {
    PooledVector<Job> jobs;
    for (std::size_t i = 0; i < inputs[0].size(); ++i) {
      const Tensor& image = inputs[0][i].tensor;
      const Tensor& result = outputs[0][i].tensor;
      jobs.push_back({image.as<std::uint8_t>(), result.as<std::uint8_t>(), image.size(), threshold});
    }
    for_each_item<Job>(context, {"solarize", "each value stands alone"}, jobs);
  }
};

std::string start() {
  const Parameter threshold{.name = "threshold", .kind = Kind::integer, .help = "a level", .fallback = 128};
  register_op<Solarize>({.name = "solarize",
                         .summary = "Inverts every value from a threshold up.",
                         .inputs = {{"image", "u8"}},
                         .outputs = {{"image", "the same shape"}},
                         .parameters = {threshold}});
  return "solarize 1.0";
}

}  // namespace

FOVEAL_PLUGIN(start);
