// Variants are looked up by the op's address. A wrapper around the op would hide its type from fusion rules.
#include "core/variant.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

namespace foveal {
namespace {

using Variants = std::map<Backend, std::shared_ptr<const Variant>>;

std::mutex mutex;
std::atomic<bool> any_exists{false};

// Never destroyed, since a program's static pipelines may outlive it.
std::map<const Op*, const Variants*>& by_op() {
  static auto* table = new std::map<const Op*, const Variants*>;
  return *table;
}

struct Joined {
  Joined(std::shared_ptr<const Op> its_op, Variants its_variants)
      : op(std::move(its_op)), variants(std::move(its_variants)) {
    const std::lock_guard lock(mutex);
    by_op()[op.get()] = &variants;
    any_exists = true;
  }
  Joined(const Joined&) = delete;
  Joined& operator=(const Joined&) = delete;
  ~Joined() {
    const std::lock_guard lock(mutex);
    by_op().erase(op.get());
  }

  std::shared_ptr<const Op> op;
  Variants variants;
};

std::shared_ptr<const Variant> variant_of(const Op& op, Backend backend) {
  const std::lock_guard lock(mutex);
  const auto entry = by_op().find(&op);
  if (entry == by_op().end()) return nullptr;
  const auto found = entry->second->find(backend);
  return found == entry->second->end() ? nullptr : found->second;
}

}  // namespace

std::shared_ptr<const Op> with_variants(std::shared_ptr<const Op> op, const Parameters& parameters,
                                        std::span<const VariantDefinition> definitions) {
  if (definitions.empty()) return op;
  Variants variants;
  for (const VariantDefinition& definition : definitions)
    variants[definition.backend] = definition.make(parameters);
  const auto joined = std::make_shared<const Joined>(std::move(op), std::move(variants));
  return {joined, joined->op.get()};
}

bool run_variant(const Op& op, Context& context, std::span<const Batch> inputs,
                 std::span<const Batch> outputs) {
  if (!any_exists) return false;
  const auto variant = variant_of(op, context.backend());
  const auto is_dense = [](const Batch& batch) {
    return std::ranges::all_of(batch, [](const Sample& sample) { return sample.tensor.is_dense(); });
  };
  return variant && std::ranges::all_of(inputs, is_dense) && variant->run(context, inputs, outputs);
}

}  // namespace foveal
