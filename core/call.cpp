// Calls by name. On a small tensor, checking parameters and planning take longer than the work, so each
// thread keeps them for its last few calls.
#include <algorithm>
#include <bit>

#include "core/dispatcher.hpp"
#include "core/error.hpp"
#include "core/prepared.hpp"
#include "core/variant.hpp"

namespace foveal {
namespace {

bool is_same(const Value& a, const Value& b) {
  if (a.is<double>()) {  // by bits, since 0 and -0 give different results
    return b.is<double>() && std::bit_cast<Index>(a.as<double>()) == std::bit_cast<Index>(b.as<double>());
  }
  if (a.is<Index>()) return b.is<Index>() && a.as<Index>() == b.as<Index>();
  if (a.is<Value::List>())
    return b.is<Value::List>() && std::ranges::equal(a.as<Value::List>(), b.as<Value::List>(), is_same);
  if (a.is<std::string>()) return b.is<std::string>() && a.as<std::string>() == b.as<std::string>();
  return a.is<bool>() ? b.is<bool>() && a.as<bool>() == b.as<bool>() : b.empty();
}

bool is_alike(const Tensor& a, const Tensor& b) {
  return a.dtype == b.dtype && a.layout == b.layout && a.memory == b.memory && a.counted == b.counted &&
         a.shape == b.shape && a.strides == b.strides;
}

// An op with its arguments, and what it made of the last inputs. Between calls it holds no tensor's memory.
class Call {
 public:
  Call(std::string_view name, const Arguments& arguments, std::size_t input_count, std::size_t output_count)
      : name_(name),
        arguments_(arguments),
        asked_outputs_(output_count),
        op_(make_op(name, arguments, input_count, output_count)),
        inputs_(input_count, Batch(1)),
        given_(output_count) {}

  bool serves(std::string_view name, const Arguments& arguments, std::size_t input_count,
              std::size_t output_count) const {
    const auto agree = [](const Argument& a, const Argument& b) {
      return a.name == b.name && is_same(a.value, b.value);
    };
    return name == name_ && input_count == inputs_.size() && output_count == asked_outputs_ &&
           std::ranges::equal(arguments, arguments_, agree);
  }

  bool can_be_kept() const { return reusable_ != nullptr; }

  std::vector<Tensor> run(Context& context, const std::vector<Tensor>& inputs,
                          const std::vector<Tensor>& outputs) {
    bool is_repeat = !results_.empty();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      is_repeat = is_repeat && is_alike(inputs[i], inputs_[i][0].tensor);
      inputs_[i][0].tensor = inputs[i];
    }
    for (std::size_t i = 0; i < given_.size(); ++i) {
      given_[i].resize(i < outputs.size() ? 1 : 0);
      if (i < outputs.size()) given_[i][0].tensor = outputs[i];
    }
    if (!is_repeat) {
      prepared_.reset();
      results_ = infer_outputs(*op_, inputs_, given_.size());
    }
    run_inferred(*op_, context, inputs_, results_, given_,
                 [&](std::span<const Batch> from, std::span<const Batch> to) {
                   // Inputs that had to be moved may have other strides.
                   if (!is_repeat || from.data() != inputs_.data()) return op_->run(context, from, to);
                   if (!prepared_) prepared_ = reusable_->prepare(from, to);
                   prepared_ ? prepared_->run(context, from, to) : op_->run(context, from, to);
                 });

    std::vector<Tensor> tensors;
    tensors.reserve(results_.size());
    for (std::size_t i = 0; i < results_.size(); ++i) {
      Tensor& tensor = tensors.emplace_back(std::move(results_[i][0].tensor));
      if (i >= outputs.size()) continue;
      if (!outputs[i].is_dense()) tensor.strides = outputs[i].strides;
      given_[i][0].tensor.owner.reset();
    }
    for (Batch& batch : inputs_) batch[0].tensor.owner.reset();
    return tensors;
  }

 private:
  std::string name_;
  Arguments arguments_;
  std::size_t asked_outputs_;
  std::shared_ptr<const Op> op_;
  const ReusableOp* reusable_ = dynamic_cast<const ReusableOp*>(op_.get());
  Batches inputs_;
  Batches given_;
  Batches results_;
  std::unique_ptr<Prepared> prepared_;
};

// The newest comes last. One that is running is not among them, since an op may call others, or throw.
using RecentCalls = std::vector<std::unique_ptr<Call>>;

// Null once the thread is ending, when a static object's destructor may still call.
RecentCalls* recent_calls() {
  constinit thread_local bool has_ended = false;
  struct Keeper {
    RecentCalls calls;
    ~Keeper() { has_ended = true; }
  };
  if (has_ended) return nullptr;
  thread_local Keeper keeper;
  return &keeper.calls;
}

}  // namespace

std::vector<Tensor> call(std::string_view name, const std::vector<Tensor>& inputs, const Arguments& arguments,
                         const CallOptions& options) {
  constexpr std::size_t most_kept = 16;
  const std::size_t output_count = std::max(options.output_count, options.outputs.size());
  RecentCalls* const recent = has_variants() ? nullptr : recent_calls();  // they may hold anything
  std::unique_ptr<Call> own;
  for (std::size_t i = recent == nullptr ? 0 : recent->size(); i > 0 && !own; --i) {
    if (!(*recent)[i - 1]->serves(name, arguments, inputs.size(), output_count)) continue;
    own = std::move((*recent)[i - 1]);
    recent->erase(recent->begin() + static_cast<Index>(i - 1));
  }
  if (!own) own = std::make_unique<Call>(name, arguments, inputs.size(), output_count);

  Context& context =
      options.context != nullptr ? *options.context : choose_context(options.backend, inputs.at(0).memory);
  std::vector<Tensor> results;
  as_op(name, [&] { results = own->run(context, inputs, options.outputs); });
  if (recent != nullptr && own->can_be_kept()) {
    if (recent->size() == most_kept) recent->erase(recent->begin());
    recent->push_back(std::move(own));
  }
  return results;
}

}  // namespace foveal
