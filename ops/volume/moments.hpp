// The count, mean, spread and range of many values, in a form that can be merged.
#pragma once

#include <limits>
#include <vector>

#include "core/tensor.hpp"

namespace foveal {

struct Moments {
  Index count = 0;     // of finite values, which alone enter the rest
  Index left_out = 0;  // NaN and infinities
  double mean = 0;
  double squares = 0;  // the sum of squared distances from the mean
  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();

  /// Chan's update, which loses no digits where the mean is far from 0.
  void add(const Moments& other);
};

/// For each channel of a dense host tensor, on this thread. The place of C in the layout changes no bit.
std::vector<Moments> channel_moments(const Tensor& tensor);

}  // namespace foveal
