// The parts of a call that can be kept for the next one, where only the tensors' addresses differ.
#pragma once

#include "core/op.hpp"

namespace foveal {

/// An op's plan for batches of one sample.
class Prepared {
 public:
  virtual ~Prepared() = default;

  /// As Op::run, for tensors like those that it was made for.
  virtual void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) = 0;
};

/// An op that holds nothing but its parameters, so that calls by name may keep it for as long as they like.
class ReusableOp : public Op {
 public:
  /// Takes what `run` does. Null leaves such tensors to `run`.
  virtual std::unique_ptr<Prepared> prepare(std::span<const Batch> /*inputs*/,
                                            std::span<const Batch> /*outputs*/) const {
    return nullptr;
  }
};

/// run_op, after the shape rule has given `results`, which get their memory here. `outputs` has the caller's
/// own, and an empty batch for each of the others. `run` stands for Op::run.
void run_inferred(const Op& op, Context& context, std::span<const Batch> inputs, std::span<Batch> results,
                  std::span<const Batch> outputs,
                  FunctionRef<std::span<const Batch>, std::span<const Batch>> run);

}  // namespace foveal
