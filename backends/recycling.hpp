// Small blocks that each thread keeps for reuse, so that a warm call never goes to the heap.
#pragma once

#include <cstddef>
#include <vector>

namespace foveal {

void* take_recycled(std::size_t bytes);

/// From any thread, with the size that was asked for.
void recycle(void* block, std::size_t bytes) noexcept;

template <class T>
struct Recycling {
  using value_type = T;

  Recycling() = default;
  template <class Other>
  Recycling(const Recycling<Other>& /*other*/) {}

  T* allocate(std::size_t count) {
    static_assert(alignof(T) <= alignof(std::max_align_t));
    return static_cast<T*>(take_recycled(count * element_bytes()));
  }
  void deallocate(T* block, std::size_t count) noexcept {
    recycle(static_cast<void*>(block), count * element_bytes());
  }

  friend bool operator==(const Recycling&, const Recycling&) { return true; }

 private:
  static constexpr std::size_t element_bytes() { return sizeof(T[1]); }
};

/// For the lists that every call or batch builds.
template <class T>
using PooledVector = std::vector<T, Recycling<T>>;

}  // namespace foveal
