// A warm pipeline allocates nothing. The C library's functions are replaced by ones that count, and operator
// new calls those.
#include <atomic>
#include <cerrno>
#include <cstdio>

#include "workloads.hpp"

#if defined(__SANITIZE_ADDRESS__) || !defined(__GLIBC__)

int main() {
  std::puts("skipped: this build cannot replace malloc");
  return 77;
}

#else

namespace {

std::atomic<long> allocations{0};

void* counted(void* block) {
  ++allocations;
  return block;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {
void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_realloc(void*, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);

void* malloc(std::size_t bytes) noexcept { return counted(__libc_malloc(bytes)); }
void* calloc(std::size_t count, std::size_t bytes) noexcept { return counted(__libc_calloc(count, bytes)); }
void* realloc(void* block, std::size_t bytes) noexcept { return counted(__libc_realloc(block, bytes)); }
void* memalign(std::size_t alignment, std::size_t bytes) noexcept {
  return counted(__libc_memalign(alignment, bytes));
}
void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept { return memalign(alignment, bytes); }
int posix_memalign(void** block, std::size_t alignment, std::size_t bytes) noexcept {
  *block = memalign(alignment, bytes);
  return *block == nullptr ? ENOMEM : 0;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace foveal::test {
namespace {

// Those of the first round of 20 runs that has none, or else of the fifth. Which thread takes which task is
// chance, so the last thread's scratch may grow after the first round.
long warm_allocations(const Workload& workload, const Batches& outputs, bool counts_heap) {
  const auto count = [&] {
    return counts_heap ? allocations.load() : static_cast<long>(Pool::system_allocations());
  };
  long made = -1;
  for (int round = 0; round < 5 && made != 0; ++round) {
    const long before = count();
    for (int run = 0; run < 20; ++run) workload.pipeline.run_ports(workload.inputs, outputs);
    workload.pipeline.context().wait();
    made = count() - before;
  }
  return made;
}

void check(Backend backend, bool ragged) {
  // On a GPU, Kokkos and the driver use the heap in each launch.
  const bool counts_heap = !is_gpu(backend);
  const long before = allocations;
  const std::vector<Workload> all = workloads(Context::of(backend), 0, ragged);
  if (allocations == before) expect(false, "making pipelines is counted");
  std::string found;
  for (const Workload& workload : all) {
    const long count = warm_allocations(workload, {}, counts_heap) +
                       warm_allocations(workload, workload.make_outputs(), counts_heap);
    if (count != 0) found += ", but " + workload.name + " makes " + std::to_string(count) + " in 40 runs";
  }
  expect(found.empty(), std::string(counts_heap ? "no malloc" : "no pool grows") + " on " +
                            std::string(name_of(backend)) + (ragged ? ", ragged" : ", uniform") + found);
}

}  // namespace
}  // namespace foveal::test

int main() {
  for (const foveal::Backend backend : foveal::test::real_backends()) {
    for (const bool ragged : {false, true}) foveal::test::check(backend, ragged);
  }
  return foveal::test::exit_status();
}

#endif
