// What a tensor's axes mean.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace foveal {

/// One letter an axis, out of N, C, D, H and W, none twice. Empty where the axes' meaning is unknown.
class Layout {
 public:
  Layout() = default;

  /// Takes either letter case. Throws UsageError.
  explicit Layout(std::string_view letters);

  std::string_view letters() const { return {letters_.data(), size_}; }
  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  char operator[](int axis) const { return letters_[axis]; }

  /// The axis of `letter`, or -1.
  int find(char letter) const {
    for (int axis = 0; axis < size_; ++axis) {
      if (letters_[axis] == letter) return axis;
    }
    return -1;
  }
  bool has(char letter) const { return find(letter) >= 0; }

  friend bool operator==(const Layout&, const Layout&) = default;

 private:
  std::array<char, 5> letters_{};
  std::uint8_t size_ = 0;
};

}  // namespace foveal
