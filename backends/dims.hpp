// A shape or its strides, held without allocating.
#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>
#include <stdexcept>

#include "backends/portable.hpp"

namespace foveal {

inline constexpr int max_rank = 8;

class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<Index> values) : Dims(values.begin(), values.end()) {}
  template <class Iterator>
  Dims(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(*first);
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Index& operator[](int axis) { return values_[axis]; }
  Index operator[](int axis) const { return values_[axis]; }
  Index& back() { return values_[size_ - 1]; }
  Index back() const { return values_[size_ - 1]; }
  const Index* begin() const { return values_.data(); }
  const Index* end() const { return values_.data() + size_; }

  void push_back(Index value) {
    if (size_ == max_rank) throw std::invalid_argument("a tensor has at most 8 axes");
    values_[size_++] = value;
  }
  void pop_back() { --size_; }

  Index product() const {
    if (std::find(begin(), end(), 0) != end()) return 0;
    Index result = 1;
    for (const Index value : *this) result *= value;
    return result;
  }

  friend bool operator==(const Dims& a, const Dims& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::array<Index, max_rank> values_{};
  int size_ = 0;
};

}  // namespace foveal
