#include "backends/host_loops.hpp"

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
  return bytes > std::min(runtime_info().host_cache_bytes, most_within_reach);
}

}  // namespace foveal
