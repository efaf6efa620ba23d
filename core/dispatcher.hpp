// Runs an op: picks where, applies its shape rule, and finds memory for its results.
#pragma once

#include "core/registry.hpp"

namespace foveal {

/// The context of the backend that the user named, or else of this build's fastest. It never falls back.
Context& choose_context(std::optional<Backend> backend);

/// The same, but without a named backend the work goes where `memory` is.
Context& choose_context(std::optional<Backend> backend, Memory memory);

/// The ports of `op`, which may be null for a reader or a writer: its own, or else its schema's.
std::span<const Port> input_ports(const Op* op, const Schema& schema);
std::span<const Port> output_ports(const Op* op, const Schema& schema);

/// How many tensors a port takes under these parameters.
std::size_t tensors_at(const Port& port, const Parameters& parameters);

/// The least and the most tensors that `ports` take.
struct PortCount {
  std::size_t least = 0;
  std::size_t most = 0;
};
PortCount count_ports(std::span<const Port> ports, const Parameters& parameters);

/// Throws UsageError unless `op` can be called with so many inputs and outputs. Sets an `output_count` of 0
/// to the outputs that are not optional.
void check_counts(const Op& op, const Parameters& parameters, std::size_t input_count,
                  std::size_t& output_count);

/// Puts the op's name before the words of a UsageError from `body`.
void as_op(std::string_view name, FunctionRef<> body);

/// Applies the shape rule to every sample. The results have no data.
Batches infer_outputs(const Op& op, std::span<const Batch> inputs, std::size_t output_count);

/// Runs `op` on `context`, first moving there any input that is elsewhere. An empty batch among `outputs` is
/// allocated. Any other is the caller's: in the context's memory, and as the shape rule describes it.
void run_op(const Op& op, Context& context, std::span<const Batch> inputs, std::span<Batch> outputs);

struct CallOptions {
  std::optional<Backend> backend{};  // by default, where the first input is
  std::size_t output_count = 0;      // by default, the outputs that are not optional
  std::vector<Tensor> outputs{};     // the caller's memory for the results
  Context* context = nullptr;        // in place of `backend`, as for a stream of the caller's
};

/// Runs an op by name: `call("flip", {x}, {{"axes", -1}})`. The results lie in the backend's memory; on a GPU
/// they are complete after Context::wait. Throws UsageError.
std::vector<Tensor> call(std::string_view name, const std::vector<Tensor>& inputs,
                         const Arguments& arguments = {}, const CallOptions& options = {});

/// The same for ragged batches, with all outputs allocated.
Batches call_batched(std::string_view name, Context& context, std::span<const Batch> inputs,
                     const Arguments& arguments = {}, std::size_t output_count = 0);

/// The op that `name` and `arguments` describe, after check_counts. Throws UsageError, for readers and
/// writers too.
std::shared_ptr<const Op> make_op(std::string_view name, const Arguments& arguments, std::size_t input_count,
                                  std::size_t& output_count);

}  // namespace foveal
