// Pools heavily overlapping windows one axis at a time, so that an output costs the sum of the window's sides
// and not their product. W goes first and D last, which keeps the winners of ties those of a row-major scan.
#include <array>

#include "backends/gpu_loops.hpp"
#include "ops/pooling/plan.hpp"

namespace foveal::pooling {
namespace {

constexpr int pass_count = 3;

// What each pass sees: a plan with one spatial axis.
std::array<Plan, pass_count> passes_of(const Plan& plan) {
  std::array<Plan, pass_count> passes;
  Index outer = plan.outer * plan.d.length * plan.h.length * plan.w.length;
  Index inner = plan.inner;
  const std::array axes{plan.w, plan.h, plan.d};
  for (int i = 0; i < pass_count; ++i) {
    outer /= axes[i].length;
    passes[i].outer = outer;
    passes[i].inner = inner;
    passes[i].w = axes[i];
    inner *= axes[i].outputs;
  }
  return passes;
}

bool changes_nothing(const Axis& axis) {
  return axis.kernel == 1 && axis.outputs == axis.length && (axis.stride == 1 || axis.length == 1);
}

// Converts to or from the type that the means of one pass are handed to the next in.
struct Convert {
  const void* from;
  void* to;
  DType from_dtype;
  DType to_dtype;
  Index count;

  struct Load {
    const void* from;
    Index item;
    template <class T>
    FOVEAL_FUNCTION double operator()(T /*type*/) const {
      return widen<double>(static_cast<const T*>(from)[item]);
    }
  };

  Index size() const { return count; }
  Index bytes() const { return count * (size_of(from_dtype) + size_of(to_dtype)); }
  FOVEAL_FUNCTION void operator()(Index item) const {
    with_type(to_dtype, Total::Narrow{to, item, with_type(from_dtype, Load{from, item})});
  }
};

// Follows each maximum back through the passes to the input.
struct TraceBack {
  Plan plan;
  Rule rule;
  const Index* offsets[pass_count];  // into each pass's input; null where it was skipped

  Index size() const { return plan.output_size(); }
  Index bytes() const { return size() * pass_count * Index{sizeof(Index)}; }
  FOVEAL_FUNCTION void operator()(Index item) const {
    Index offset = item;
    FOVEAL_UNROLL
    for (int pass = pass_count - 1; pass >= 0; --pass) {
      if (offsets[pass] != nullptr) offset = offsets[pass][offset];
    }
    store_index(plan, rule, item, offset);
  }
};

// Holds the results between passes until all of them are queued.
class Temporaries {
 public:
  explicit Temporaries(Context& context) : context_(context) {}

  void* take(Index count, DType dtype) {
    return buffers_.emplace_back(context_.allocate(count * size_of(dtype))).get();
  }

 private:
  Context& context_;
  PooledVector<Buffer> buffers_;
};

// `rule.dtype` is one that a pass gives too, or one that it widens to f32.
void run_passes(Context& context, const Rule& rule, std::span<const Plan> plans, Temporaries& temporaries) {
  Rule pass_rule = rule;
  pass_rule.flat_indices = pass_rule.wide_indices = true;
  PooledVector<TraceBack> traces;
  PooledVector<const void*> inputs;
  for (const Plan& plan : plans) {
    traces.push_back({plan, rule, {}});
    inputs.push_back(plan.input);
  }
  for (int number = 0; number < pass_count; ++number) {
    PooledVector<Plan> passes;
    for (std::size_t i = 0; i < plans.size(); ++i) {
      const int last = changes_nothing(plans[i].d) ? 1 : 2;
      if (number > last) continue;
      Plan pass = passes_of(plans[i])[number];
      pass.input = inputs[i];
      inputs[i] = pass.output =
          number == last ? plans[i].output : temporaries.take(pass.output_size(), rule.output_dtype());
      if (rule.indexed) pass.indices = temporaries.take(pass.output_size(), DType::i64);
      traces[i].offsets[number] = static_cast<const Index*>(pass.indices);
      passes.push_back(pass);
    }
    if (!passes.empty()) pool_directly(context, pass_rule, passes);
    pass_rule.dtype = rule.output_dtype();
  }
  if (rule.indexed)
    for_each_item<TraceBack>(context, {rule.label(), "indices are traced back through the passes"}, traces);
}

}  // namespace

bool gains_from_passes(const Plan& plan) {
  // A pass costs about as much for each value that it writes as this many taps do.
  constexpr double pass_overhead = 12;
  const auto real = [](Index value) { return static_cast<double>(value); };
  const double rows = real(plan.d.length) * real(plan.h.length) * real(plan.w.outputs);
  const double slices = real(plan.d.length) * real(plan.h.outputs) * real(plan.w.outputs);
  const double windows = real(plan.windows());
  const double in_passes = rows * (real(plan.w.reach()) + pass_overhead) +
                           slices * (real(plan.h.reach()) + pass_overhead) +
                           (changes_nothing(plan.d) ? 0 : windows * (real(plan.d.reach()) + pass_overhead));
  return 1.5 * in_passes < windows * real(plan.reach());
}

void pool_in_passes(Context& context, const Rule& rule, std::span<const Plan> plans) {
  Temporaries temporaries(context);
  Rule wide_rule = rule;
  wide_rule.dtype = needs_double(rule.dtype) ? DType::f64 : DType::f32;
  if (!rule.average || rule.output_dtype() == wide_rule.dtype)
    return run_passes(context, rule, plans, temporaries);

  // Means rounded to the output's dtype after each pass would lose the precision that sums are promised.
  PooledVector<Plan> wide(plans.begin(), plans.end());
  PooledVector<Convert> widenings;
  PooledVector<Convert> narrowings;
  for (Plan& plan : wide) {
    void* input = temporaries.take(plan.outer * plan.volume(), wide_rule.dtype);
    void* output = temporaries.take(plan.output_size(), wide_rule.dtype);
    widenings.push_back({plan.input, input, rule.dtype, wide_rule.dtype, plan.outer * plan.volume()});
    narrowings.push_back({output, plan.output, wide_rule.dtype, rule.output_dtype(), plan.output_size()});
    plan.input = input;
    plan.output = output;
  }
  const Kernel kernel{rule.label(), "means pass from axis to axis in a wider dtype"};
  for_each_item<Convert>(context, kernel, widenings);
  run_passes(context, wide_rule, wide, temporaries);
  for_each_item<Convert>(context, kernel, narrowings);
}

}  // namespace foveal::pooling
