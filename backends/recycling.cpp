#include "backends/recycling.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <new>
#include <utility>

namespace foveal {
namespace {

// AddressSanitizer sees a use after free only in memory that went back to the heap.
#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t most_kept_bytes = 0;
#else
constexpr std::size_t most_kept_bytes = std::size_t{8} << 20;
#endif

struct Block {
  Block* next;
};

// Without a destructor, so that it can be used by those of static objects.
struct Shelves {
  std::array<Block*, 64> by_size;  // blocks of 2^n bytes
  std::size_t room;
  bool is_open;
};
constinit thread_local Shelves shelves{};

struct Closer {
  ~Closer() {
    shelves.room = 0;
    for (Block*& first : shelves.by_size) {
      while (first != nullptr) operator delete(std::exchange(first, first->next));
    }
  }
};

std::size_t shelf_for(std::size_t bytes) { return std::bit_width(std::max<std::size_t>(bytes, 64) - 1); }

}  // namespace

void* take_recycled(std::size_t bytes) {
  if (bytes > most_kept_bytes) return operator new(bytes);
  const std::size_t shelf = shelf_for(bytes);
  Block*& first = shelves.by_size[shelf];
  if (first != nullptr) {
    shelves.room += std::size_t{1} << shelf;
    return std::exchange(first, first->next);
  }
  if (!std::exchange(shelves.is_open, true)) {
    thread_local const Closer closer;
    shelves.room = most_kept_bytes;
  }
  return operator new(std::size_t{1} << shelf);
}

void recycle(void* block, std::size_t bytes) noexcept {
  const std::size_t shelf = shelf_for(bytes);
  if (std::size_t{1} << shelf > shelves.room) return operator delete(block);
  shelves.room -= std::size_t{1} << shelf;
  shelves.by_size[shelf] = new (block) Block{shelves.by_size[shelf]};
}

}  // namespace foveal
