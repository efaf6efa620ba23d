#include "ops/volume/moments.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/lines.hpp"

namespace foveal {
namespace {

constexpr Index block_values = 2048;  // as doubles, they stay in the first cache between the two passes
constexpr Index lanes = 16;

// Each lane is summed on its own, so the loops vectorise, and the order is the same for any width of SIMD.
using Lanes = std::array<double, lanes>;

template <class Body>
void for_each_value(const double* values, Index count, const Body& body) {
  Index first = 0;
  for (; first + lanes <= count; first += lanes) {
    for (Index lane = 0; lane < lanes; ++lane) body(lane, values[first + lane]);
  }
  for (Index lane = 0; first + lane < count; ++lane) body(lane, values[first + lane]);
}

double total(const Lanes& sums) { return std::accumulate(sums.begin(), sums.end(), 0.0); }

Moments moments_of(const double* values, Index count) {
  if (count == 0) return {};
  Lanes sums{};
  Lanes least{};
  least.fill(values[0]);
  Lanes most = least;
  for_each_value(values, count, [&](Index lane, double value) {
    sums[lane] += value - values[0];  // which keeps the mean of equal values exact
    least[lane] = value < least[lane] ? value : least[lane];
    most[lane] = value > most[lane] ? value : most[lane];
  });
  const double mean = values[0] + total(sums) / static_cast<double>(count);
  Lanes squares{};
  for_each_value(values, count,
                 [&](Index lane, double value) { squares[lane] += (value - mean) * (value - mean); });
  return {count, 0, mean, total(squares), std::ranges::min(least), std::ranges::max(most)};
}

Moments moments_of_finite(double* values, Index count) {
  Moments moments = moments_of(values, count);
  if (std::isfinite(moments.mean)) return moments;
  const double* end =
      std::remove_if(values, values + count, [](double value) { return !std::isfinite(value); });
  moments = moments_of(values, end - values);
  moments.left_out = count - moments.count;
  return moments;
}

// A channel's values from its `first` on. They lie in runs of `run`, which start `pitch` apart.
template <class T>
void load(const T* channel, Index run, Index pitch, Index first, Index count, double* to) {
  if (run == 1) {
    for (Index i = 0; i < count; ++i) to[i] = widen<double>(channel[(first + i) * pitch]);
    return;
  }
  for (Index done = 0; done < count;) {
    const Index within = (first + done) % run;
    const Index length = std::min(run - within, count - done);
    widen_line(channel + (first + done) / run * pitch + within, to + done, length);
    done += length;
  }
}

}  // namespace

void Moments::add(const Moments& other) {
  left_out += other.left_out;
  if (other.count == 0) return;
  const auto before = static_cast<double>(count);
  count += other.count;
  const double share = static_cast<double>(other.count) / static_cast<double>(count);
  const double gap = other.mean - mean;
  mean += gap * share;
  squares += other.squares + gap * (gap * before * share);
  least = std::min(least, other.least);
  most = std::max(most, other.most);
}

std::vector<Moments> channel_moments(const Tensor& tensor) {
  const Index channels = tensor.extent('C');
  std::vector<Moments> moments(channels);
  if (tensor.size() == 0) return moments;
  const Index each = tensor.size() / channels;
  const Index run = channels == 1 ? each : tensor.stride('C');
  alignas(64) double block[block_values];
  for (Index first = 0; first < each; first += block_values) {
    const Index count = std::min(block_values, each - first);
    for (Index channel = 0; channel < channels; ++channel) {
      with_type(tensor.dtype, [&]<class T>(T) {
        load(tensor.as<const T>() + channel * run, run, run * channels, first, count, block);
      });
      moments[channel].add(moments_of_finite(block, count));
    }
  }
  return moments;
}

}  // namespace foveal
