// Other kernels for ops that exist, each on one backend.
#pragma once

#include <functional>

#include "core/op.hpp"

namespace foveal {

/// Its constructor takes the op's `const Parameters&`. The op keeps its schema, shape rule and fusion.
class Variant {
 public:
  virtual ~Variant() = default;

  /// As Op::run, and always on dense tensors. False, with nothing written, leaves the batch to the op.
  virtual bool run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const = 0;
};

struct VariantDefinition {
  std::string op;
  Backend backend;
  std::function<std::shared_ptr<const Variant>(const Parameters&)> make;
};

/// Serves the ops that are made from then on. Throws UsageError if there is no such op, or if it has a
/// variant on that backend already. Like Registry::add, it is held back while a plugin starts.
void add_variant(VariantDefinition definition);

/// Whether any has been added.
bool has_variants();

template <class T>
void register_variant(std::string op, Backend backend) {
  add_variant({std::move(op), backend,
               [](const Parameters& parameters) { return std::make_shared<const T>(parameters); }});
}

/// `op`, joined by the variants of these `definitions` for as long as the result lives.
std::shared_ptr<const Op> with_variants(std::shared_ptr<const Op> op, const Parameters& parameters,
                                        std::span<const VariantDefinition> definitions);

/// Runs the variant that `op` has on this context, if it has one, and tells whether that took the batch.
bool run_variant(const Op& op, Context& context, std::span<const Batch> inputs,
                 std::span<const Batch> outputs);

}  // namespace foveal
