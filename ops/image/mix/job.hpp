// What the direct kernels of channel_mix are told. Both start a result from its offset and add the inputs in
// order, each with one fma, so they give the same bits.
#pragma once

#include <span>

#include "backends/context.hpp"
#include "core/dtype.hpp"

namespace foveal::mix {

/// The outputs whose weights lie together.
inline constexpr int block_outputs = 4;

template <class Real>
struct Weights {
  DType from;
  int inputs;
  int outputs;
  const Real* table;  // [block of outputs][the offset, then each input][output]; zeros fill the last block

  FOVEAL_FUNCTION const Real* of_block(int first_output) const {
    return table + Index{first_output} * (inputs + 1);
  }
};

/// One sample, as [outer][channel][inner].
struct Job {
  const void* from;
  void* to;
  Index outer;
  Index inner;

  /// Channels come last: there is one image, of `outer` pixels. Otherwise there are `outer` images of planes.
  FOVEAL_FUNCTION bool has_pixels() const { return inner == 1; }
  FOVEAL_FUNCTION Index images() const { return has_pixels() ? 1 : outer; }
  FOVEAL_FUNCTION Index pixels() const { return has_pixels() ? outer : inner; }

  FOVEAL_FUNCTION Index pixel_stride(int channels) const { return has_pixels() ? channels : 1; }
  FOVEAL_FUNCTION Index offset(Index image, Index pixel, int channels) const {
    return image * channels * inner + pixel * pixel_stride(channels);
  }
};

inline constexpr const char* label = "foveal::channel_mix";

/// Real is the RealOf of `weights.from`.
template <class Real>
void run_on_host(const Context& context, const Weights<Real>& weights, std::span<const Job> jobs);
template <class Real>
void run_on_gpu(Context& context, const Weights<Real>& weights, std::span<const Job> jobs);

}  // namespace foveal::mix
