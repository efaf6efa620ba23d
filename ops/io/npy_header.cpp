#include "ops/io/npy_header.hpp"

#include <fmt/format.h>

#include <charconv>
#include <set>

#include "core/error.hpp"

namespace foveal {
namespace {

// NumPy's codes, in the order of DType. It has no bf16, which ml_dtypes therefore saves as two raw bytes.
constexpr std::array<std::string_view, 10> type_codes{"u1", "i1", "u2", "i2", "i4",
                                                      "i8", "f2", "V2", "f4", "f8"};

[[noreturn]] void refuse_as_damaged() { throw InputError("the .npy header is damaged"); }

// Reads the few Python literals that a header holds.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) refuse_as_damaged();
  }

  std::string_view quoted() {
    const std::string_view quote = take("\"") ? "\"" : "'";
    if (quote == "'") expect(quote);
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  bool boolean() {
    if (take("True")) return true;
    expect("False");
    return false;
  }

  Index length() {
    skip_spaces();
    Index value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc() || value < 0) refuse_as_damaged();
    rest_.remove_prefix(end - rest_.data());
    take("L");  // Python 2's long integers
    return value;
  }

  // Calls `item` for each entry between the brackets. A comma may follow the last.
  void each(std::string_view open, std::string_view close, FunctionRef<> item) {
    expect(open);
    while (!take(close)) {
      item();
      if (!take(",")) return expect(close);
    }
  }

 private:
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  std::string_view rest_;
};

void parse_type(Scanner& scanner, NpyHeader& header) {
  if (scanner.take("[")) {
    throw InputError("holds a structured array; save each field as an array of its own");
  }
  const std::string_view type = scanner.quoted();
  header.big_endian = type.starts_with('>');
  std::string_view code = type.substr(type.find_first_of("<>|=") == 0 ? 1 : 0);
  if (code == "b1") code = "u1";
  const auto* const found = std::ranges::find(type_codes, code);
  if (found == type_codes.end()) {
    throw InputError(
        "holds NumPy dtype {:?}; convert it with astype to bool, uint8, int8, uint16, int16, int32, int64, "
        "float16, bfloat16, float32 or float64",
        type.substr(0, 16));
  }
  header.dtype = static_cast<DType>(found - type_codes.begin());
}

void parse_shape(Scanner& scanner, Dims& shape) {
  scanner.each("(", ")", [&] {
    if (shape.size() == max_rank) throw InputError("has more than {} axes, the most there can be", max_rank);
    shape.push_back(scanner.length());
  });
}

}  // namespace

NpyHeader parse_npy_header(std::string_view dictionary) {
  NpyHeader header;
  Scanner scanner(dictionary);
  std::set<std::string_view> keys;
  scanner.each("{", "}", [&] {
    const std::string_view key = scanner.quoted();
    scanner.expect(":");
    if (!keys.insert(key).second) refuse_as_damaged();
    if (key == "descr") {
      parse_type(scanner, header);
    } else if (key == "fortran_order") {
      header.fortran_order = scanner.boolean();
    } else if (key == "shape") {
      parse_shape(scanner, header.shape);
    } else {
      refuse_as_damaged();
    }
  });
  if (keys.size() != 3) refuse_as_damaged();
  return header;
}

std::string format_npy_header(DType dtype, const Dims& shape) {
  return fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                     size_of(dtype) == 1 ? '|' : '<', type_codes.at(static_cast<std::size_t>(dtype)),
                     fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

}  // namespace foveal
