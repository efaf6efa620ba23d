// How a job's reading and writing share the machine with its kernels. docs/architecture.md gives the two
// ways.
#pragma once

#include "core/pipeline/history.hpp"
#include "core/pipeline/loading.hpp"

namespace foveal {

struct WriterStep {
  const Step* step;
  bool has_common_file;
};

/// What the host needs of a batch that has been computed.
struct Results {
  std::span<const WriterStep> writers;
  Values values;  // those that a writer reads or that tell of cut rows, dense but in any memory; others are
                  // empty
  std::vector<std::pair<std::size_t, InputRecord>> records;  // for each sample, with its input
};

/// Fetches one sample through `context`, writes it and completes its record. Any thread may call it.
void write_sample(Results& results, std::size_t sample, Context& context);

/// Only the thread that started Kokkos calls these.
class Stages {
 public:
  /// The inputs to do, by their turn.
  struct Queue {
    std::size_t count;
    std::function<Source(std::size_t)> source;

    /// Computes and writes the input of that turn, on whichever thread calls it. Empty unless the job allows
    /// that.
    std::function<InputRecord(std::size_t, const Loaded&)> finish{};
    const std::atomic<bool>* stop = nullptr;  // as in RunOptions
  };

  virtual ~Stages() = default;

  /// The next inputs in turn, at least one. At most a batch of them are not finished.
  virtual std::vector<Loaded> read() = 0;

  /// Writes now or later.
  virtual void write(Results results) = 0;

  /// Calls `use` with each batch that is written, having waited for `all`, or else for enough to bound the
  /// memory. After a write has failed it waits for all, and then throws.
  virtual void collect(bool all, FunctionRef<Results&> use) = 0;

  std::atomic<double> read_seconds = 0;
  std::atomic<double> write_seconds = 0;
};

/// For the host: they take turns with the kernels on its one team, or each thread finishes what it has read.
std::unique_ptr<Stages> stages_in_turn(const Plan& plan, Stages::Queue queue);

/// For a GPU: they run on threads and streams of their own.
std::unique_ptr<Stages> overlapping_stages(const Plan& plan, Stages::Queue queue);

}  // namespace foveal
