// Element types, as run-time values.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backends/number.hpp"

namespace foveal {

enum class DType : std::uint8_t { u8, i8, u16, i16, i32, i64, f16, bf16, f32, f64 };

/// Calls `body(T{})` with the C++ type that stores `dtype`.
template <class Body>
FOVEAL_FUNCTION constexpr decltype(auto) with_type(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::u8: return body(std::uint8_t{});
    case DType::i8: return body(std::int8_t{});
    case DType::u16: return body(std::uint16_t{});
    case DType::i16: return body(std::int16_t{});
    case DType::i32: return body(std::int32_t{});
    case DType::i64: return body(std::int64_t{});
    case DType::f16: return body(Half{});
    case DType::bf16: return body(BFloat16{});
    case DType::f32: return body(float{});
    default: return body(double{});
  }
}

/// The bytes of one element.
FOVEAL_FUNCTION constexpr int size_of(DType dtype) {
  if (dtype == DType::i64 || dtype == DType::f64) return 8;
  if (dtype == DType::i32 || dtype == DType::f32) return 4;
  return dtype == DType::u8 || dtype == DType::i8 ? 1 : 2;
}

FOVEAL_FUNCTION constexpr bool is_float(DType dtype) { return dtype >= DType::f16; }

/// Whether a float cannot hold every value, so that arithmetic needs doubles.
FOVEAL_FUNCTION constexpr bool needs_double(DType dtype) {
  return size_of(dtype) >= 4 && dtype != DType::f32;
}

/// `value` as storing it in `dtype` and loading it again would leave it.
template <class Real>
FOVEAL_FUNCTION Real round_to(DType dtype, Real value) {
  if (dtype == DType::f16) return to_float(narrow<Half>(value));
  if (dtype == DType::bf16) return to_float(narrow<BFloat16>(value));
  if (is_float(dtype)) return dtype == DType::f32 ? narrow<float>(value) : value;
  const auto half_range = static_cast<Real>(std::uint64_t{1} << (8 * size_of(dtype) - 1));
  const bool is_signed = dtype != DType::u8 && dtype != DType::u16;
  // Adding zero turns -0 into the +0 that an integer loads as.
  return round_within<Real>(value, is_signed ? -half_range : 0, (is_signed ? 1 : 2) * half_range - 1) + 0;
}

/// What an op gives whose results have fractions: floats keep their dtype, and integers give f32.
constexpr DType fractional(DType dtype) { return is_float(dtype) ? dtype : DType::f32; }

/// In the order of the enumeration.
const std::vector<std::string>& dtype_names();

std::string_view name_of(DType dtype);

/// Throws UsageError.
DType parse_dtype(std::string_view name);

}  // namespace foveal
