// max_pool and avg_pool: the maximum or the mean of each window over the spatial axes.
#include "core/error.hpp"
#include "core/prepared.hpp"
#include "core/registry.hpp"
#include "ops/pooling/host.hpp"
#include "ops/pooling/tiles.hpp"
#include "ops/pooling/window_parameters.hpp"
#include "ops/volume/track.hpp"

namespace foveal::pooling {
namespace {

Schema max_schema() {
  return {.name = "max_pool",
          .summary = "Takes the maximum of each window, and on request its index.",
          .details = WindowParameters::details() +
                     "\n\nAny dtype. Padding never wins. The first maximum in row-major order wins a tie, "
                     "and -0 ties with 0. "
                     "A NaN wins its window, the last one if there are several, as in PyTorch. With "
                     "`propagate_nan: false`, NaN wins only "
                     "a window that has nothing else.\n\n"
                     "`index: spatial` counts pixels within one channel of one sample, as PyTorch does. "
                     "`index: flat` is the row-major "
                     "offset in the whole input, in its own layout. Asking for indices is an error if the "
                     "input is so large that one "
                     "could overflow `index_dtype`.",
          .inputs = {{"input", "any dtype, with a layout"}},
          .outputs = {{"output", "the same dtype and layout"},
                      {.name = "indices", .help = "where each maximum lies in the input", .optional = true}},
          .parameters = WindowParameters::schema({{.name = "propagate_nan",
                                                   .kind = Kind::boolean,
                                                   .help = "whether a NaN beats every number",
                                                   .fallback = true},
                                                  {.name = "index",
                                                   .kind = Kind::word,
                                                   .help = "what the indices count",
                                                   .fallback = "spatial",
                                                   .words = {"spatial", "flat"}},
                                                  {.name = "index_dtype",
                                                   .kind = Kind::word,
                                                   .help = "the dtype of the indices",
                                                   .fallback = "i32",
                                                   .words = {"i32", "i64"}}})};
}

Schema average_schema() {
  return {
      .name = "avg_pool",
      .summary = "Takes the mean of each window.",
      .details =
          WindowParameters::details() +
          "\n\nAny dtype. Floats keep theirs, and integers give f32. Sums are made in f32 or wider, and in "
          "f64 for i32, i64 "
          "and f64. On one backend their order depends only on the window, the layout and the sample's own "
          "size, so a result "
          "does not change with the batch or the number of threads. Backends may differ in the last bits.\n\n"
          "The sum is divided by the number of taps in the data. `count_include_pad` also counts those in "
          "the padding, but "
          "never those that `ceil_mode` hangs beyond it.",
      .inputs = {{"input", "any dtype, with a layout"}},
      .outputs = {{"output", "the same layout; f32 for integers, otherwise the same dtype"}},
      .parameters = WindowParameters::schema({{.name = "count_include_pad",
                                               .kind = Kind::boolean,
                                               .help = "whether padding counts as zeros",
                                               .fallback = false}})};
}

// The host parts W from the other axes by itself, and that is enough unless columns of windows are large.
bool takes_passes(const Plan& plan, bool on_gpu) {
  const bool has_large_columns = plan.d.reach() > 1 && plan.d.reach() * plan.h.reach() > 64;
  return (on_gpu || has_large_columns) && gains_from_passes(plan);
}

class Pooling : public ReusableOp {
 public:
  Pooling(const Parameters& parameters, const Rule& rule) : window_(parameters), rule_(rule) {}

  void infer(Inputs inputs, Outputs outputs) const override {
    require_intensities(inputs[0]);
    const Tensor& input = inputs[0].tensor;
    window_.describe(input, rule_.average ? fractional(input.dtype) : input.dtype, outputs[0]);
    if (outputs.size() == 1) return;
    window_.describe(input, rule_.wide_indices ? DType::i64 : DType::i32, outputs[1]);
    if (rule_.wide_indices || input.size() == 0) return;
    const Index places =
        rule_.flat_indices ? input.size() : input.size() / input.extent('N') / input.extent('C');
    if (places - 1 > highest_of<std::int32_t>) {
      throw ParameterError("index_dtype",
                           "indices into {} reach {}, which overflows i32; set index_dtype: i64",
                           to_string(input), places - 1);
    }
  }

  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override {
    const Rule rule = rule_for(inputs, outputs);
    PooledVector<Plan> direct;
    PooledVector<Plan> in_passes;
    PooledVector<Plan> in_tiles;
    for (std::size_t i = 0; i < inputs[0].size(); ++i) {
      const Tensor& input = inputs[0][i].tensor;
      if (input.size() == 0) continue;
      Plan plan = window_.plan(input);
      point_at(plan, {inputs, i}, {outputs, i});
      if (context.is_gpu() && suits_tiles(rule, plan)) {
        in_tiles.push_back(plan);
      } else {
        (takes_passes(plan, context.is_gpu()) ? in_passes : direct).push_back(plan);
      }
    }
    if (!in_tiles.empty()) pool_in_tiles(context, rule, in_tiles);
    if (!direct.empty()) pool_directly(context, rule, direct);
    if (!in_passes.empty()) pool_in_passes(context, rule, in_passes);
  }

  std::unique_ptr<Prepared> prepare(std::span<const Batch> inputs,
                                    std::span<const Batch> outputs) const override {
    const Tensor& input = inputs[0][0].tensor;
    if (input.memory != Memory::host) return nullptr;
    const Plan plan = window_.plan(input);
    return takes_passes(plan, false) ? nullptr : prepare_on_host(rule_for(inputs, outputs), plan);
  }

 private:
  Rule rule_for(std::span<const Batch> inputs, std::span<const Batch> outputs) const {
    Rule rule = rule_;
    rule.dtype = inputs[0][0].tensor.dtype;
    rule.indexed = outputs.size() > 1;
    return rule;
  }

  WindowParameters window_;
  Rule rule_;
};

struct MaxPool : Pooling {
  explicit MaxPool(const Parameters& parameters)
      : Pooling(parameters, {.propagate_nan = parameters.boolean("propagate_nan"),
                             .flat_indices = parameters.text("index") == "flat",
                             .wide_indices = parameters.text("index_dtype") == "i64"}) {}
};

struct AveragePool : Pooling {
  explicit AveragePool(const Parameters& parameters)
      : Pooling(parameters, {.average = true, .count_include_pad = parameters.boolean("count_include_pad")}) {
  }
};

const bool registered = register_op<MaxPool>(max_schema()) && register_op<AveragePool>(average_schema());

}  // namespace

void pool_directly(Context& context, const Rule& rule, std::span<const Plan> plans) {
  if (!context.is_gpu()) return pool_on_host(context, rule, plans);
  PooledVector<Plan> small;
  PooledVector<Plan> large;
  for (const Plan& plan : plans) (has_small_windows(plan) ? small : large).push_back(plan);
  if (!small.empty()) pool_small_windows(context, rule, small);
  if (!large.empty()) pool_large_windows(context, rule, large);
}

}  // namespace foveal::pooling
