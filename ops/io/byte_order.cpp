#include "ops/io/byte_order.hpp"

#include <cstring>
#include <utility>

namespace foveal {
namespace {

// With the width as a constant, the compiler vectorises the loops.
template <class Body>
void with_width(int width, const Body& body) {
  if (width == 2) body(std::integral_constant<int, 2>());
  if (width == 4) body(std::integral_constant<int, 4>());
  if (width == 8) body(std::integral_constant<int, 8>());
}

template <int Width>
void join(const std::uint8_t* __restrict planes, Index pitch, std::uint8_t* __restrict values, Index count) {
  for (Index i = 0; i < count; ++i) {
    for (int k = 0; k < Width; ++k) values[i * Width + k] = planes[k * pitch + i];
  }
}

}  // namespace

void swap_bytes(void* values, int width, Index count) {
  with_width(width, [=](auto size) {
    auto* value = static_cast<std::uint8_t*>(values);
    for (Index left = count; left > 0; --left, value += size) {
      for (int k = 0; k < size / 2; ++k) std::swap(value[k], value[size - 1 - k]);
    }
  });
}

void join_byte_planes(const std::uint8_t* planes, Index pitch, std::uint8_t* values, int width, Index count) {
  if (width == 1) std::memcpy(values, planes, count);
  with_width(width, [=](auto size) { join<size>(planes, pitch, values, count); });
}

}  // namespace foveal
