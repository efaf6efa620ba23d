#include "backends/host_loops.hpp"

#include "backends/tuning.hpp"

namespace foveal {
namespace {

struct alignas(64) CacheLine {
  std::byte bytes[64];
};

// The n-th request of a task always gets the n-th block, which grows to the largest such request.
struct ScratchStack {
  std::vector<std::vector<CacheLine>> blocks;
  std::size_t used = 0;
};

thread_local ScratchStack stack;

}  // namespace

Index bytes_of_task(const Context& context, Index bytes) {
  // Less work is done before a team of threads would have started.
  constexpr Index least_shared_bytes = Index{320} << 10;
  if (bytes < least_shared_bytes / 16 || context.concurrency() == 1) return 0;
  // Several tasks a thread even out ragged batches, but small work is cut no finer than it must be.
  const Index share = bytes / context.concurrency() + 1;
  const auto usual = static_cast<int>(bytes < least_shared_bytes ? 0 : std::clamp<Index>(share >> 20, 1, 16));
  const int tasks = tunable("tasks a thread", usual, {0, 1, 4, 16, 64});
  return tasks == 0 ? 0 : std::max(std::min(least_shared_bytes / 8, bytes / 2), share / tasks + 1);
}

HostScratch::HostScratch() : first_block_(stack.used) {}

HostScratch::~HostScratch() { stack.used = first_block_; }

void* HostScratch::take_bytes(Index bytes) {
  if (stack.used == stack.blocks.size()) stack.blocks.emplace_back();
  auto& block = stack.blocks[stack.used++];
  const auto lines = static_cast<std::size_t>(divide_up<Index>(bytes, sizeof(CacheLine)) + 1);
  if (block.size() < lines) block = std::vector<CacheLine>(lines);
  return block.data();
}

bool exceeds_cache(Index bytes) {
  // Servers report the cache of a whole socket, of which a core reaches only a part.
  constexpr Index most_within_reach = Index{32} << 20;
  constexpr Index always_fits = Index{256} << 10;
  return bytes > always_fits && tunable("stores pass the cache",
                                        bytes > std::min(runtime_info().host_cache_bytes, most_within_reach));
}

}  // namespace foveal
