// Pipelines with seeded inputs, and the few helpers that the programs of this folder share.
#pragma once

#include <foveal/foveal.hpp>

namespace foveal::test {

struct Workload {
  std::string name;
  Pipeline pipeline;
  Batches inputs;  // in the context's memory

  /// Complete, on the host.
  std::vector<std::byte> bytes_of(const Batch& results) const;
  std::vector<std::byte> result() const { return bytes_of(pipeline.run_ports(inputs)[0]); }

  /// Memory for the result, from the context's pool.
  Batches make_outputs() const;
};

/// Letterboxing, a classifier's input, pooling, video frames, and two decoders with NMS. Inputs are one
/// uniform tensor a port, or ragged.
std::vector<Workload> workloads(Context& context, unsigned seed, bool ragged);

/// All but the emulated one, which only the thread that started Kokkos can run.
std::vector<Backend> real_backends();

/// Runs all workloads on four threads at once, and then compares with one thread. On a GPU, two of the
/// threads have a stream of their own, and two share the process's.
void check_threads(Backend backend);

/// Prints the outcome, and remembers a failure for `exit_status`.
void expect(bool holds, const std::string& what);
int exit_status();

}  // namespace foveal::test
