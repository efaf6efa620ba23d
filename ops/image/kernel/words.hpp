// For kernels that are compiled once for each size of element, and hold elements as unsigned words.
#pragma once

#include "core/dtype.hpp"

namespace foveal {

/// Calls `body(Word{})` with the word of the size of `dtype`, which Real must be able to hold.
template <class Real, class Body>
void with_word(DType dtype, const Body& body) {
  if (size_of(dtype) == 1) return body(std::uint8_t{});
  if (size_of(dtype) == 2) return body(std::uint16_t{});
  if constexpr (sizeof(Real) == 8) {
    if (size_of(dtype) == 8) return body(std::uint64_t{});
  }
  body(std::uint32_t{});
}

/// Calls `body(T{})` with the type of `dtype`, among those of Word's size that Real holds.
template <class Word, class Real, class Body>
FOVEAL_FUNCTION void with_type_stored_as(DType dtype, const Body& body) {
  if constexpr (sizeof(Word) == 1) {
    dtype == DType::u8 ? body(std::uint8_t{}) : body(std::int8_t{});
  } else if constexpr (sizeof(Word) == 2) {
    if (dtype == DType::f16) return body(Half{});
    if (dtype == DType::bf16) return body(BFloat16{});
    dtype == DType::u16 ? body(std::uint16_t{}) : body(std::int16_t{});
  } else if constexpr (sizeof(Word) == 4) {
    sizeof(Real) == 4 || dtype == DType::f32 ? body(float{}) : body(std::int32_t{});
  } else {
    dtype == DType::f64 ? body(double{}) : body(std::int64_t{});
  }
}

}  // namespace foveal
