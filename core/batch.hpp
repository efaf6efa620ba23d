// Samples, which remember where they came from, and ragged batches of them.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "backends/recycling.hpp"
#include "core/geometry.hpp"
#include "core/tensor.hpp"

namespace foveal {

/// One input of a job.
struct Source {
  /// Where it lies within `file`, an archive. `bytes` is negative for a member that is no plain file.
  struct Member {
    Index offset;
    Index bytes;
  };

  std::filesystem::path file;
  std::string name;  // its relative path, which names it in messages and outputs
  std::optional<Member> member{};
};

struct Sample {
  Tensor tensor;
  std::shared_ptr<const Source> source{};  // empty for arrays that a program passes in
  Geometry geometry{};

  /// For messages.
  std::string_view name() const { return source ? std::string_view(source->name) : "the input"; }
};

/// Samples of one dtype, rank, layout and channel count, and of any sizes. A uniform tensor with an N axis is
/// a batch of one sample.
using Batch = PooledVector<Sample>;

/// One for each port.
using Batches = PooledVector<Batch>;

/// Whether the two may share a batch.
bool batches_with(const Tensor& a, const Tensor& b);

/// Gives every sample dense memory out of one pooled block. Samples of one shape lie end to end, as one
/// array.
void allocate_samples(Context& context, Memory memory, Batch& batch);

/// The same samples, dense and in `memory`; those that already are so are shared. `context` is the GPU's if
/// either side is. The copies are complete on return wherever host memory is involved.
Batch dense_in(Context& context, Memory memory, const Batch& batch);
Tensor dense_in(Context& context, Memory memory, const Tensor& tensor);

/// One sample's place in each of several batches: the inputs or the outputs of an op, in port order.
template <class BatchType>
class SampleRow {
 public:
  SampleRow(std::span<BatchType> batches, std::size_t sample) : batches_(batches), sample_(sample) {}

  std::size_t size() const { return batches_.size(); }
  auto& operator[](std::size_t port) const { return batches_[port][sample_]; }

 private:
  std::span<BatchType> batches_;
  std::size_t sample_;
};

using Inputs = SampleRow<const Batch>;
using Outputs = SampleRow<Batch>;

}  // namespace foveal
