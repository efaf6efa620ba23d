// channel_mix on a GPU, for few channels. A thread takes four pixels, a block of outputs at a time.
#include "backends/gpu_loops.hpp"
#include "backends/pack.hpp"
#include "ops/image/mix/job.hpp"

namespace foveal::mix {
namespace {

constexpr int thread_pixels = 4;
constexpr Index tile_pixels = thread_pixels * team_threads;

template <class T>
struct MixPixels {
  using Real = RealOf<T>;
  using Result = FractionalOf<T>;

  Job job;
  Weights<Real> weights;
  Index tiles;  // of one image

  Index size() const { return job.images() * tiles * team_threads; }

  FOVEAL_FUNCTION void operator()(Index item) const {
    const Index image = item / team_threads / tiles;
    const Index first = item / team_threads % tiles * tile_pixels + item % team_threads;
    const Index count = divide_up<Index>(greater<Index>(job.pixels() - first, 0), team_threads);
    const Index from_step = job.pixel_stride(weights.inputs) * team_threads;
    const Index to_step = job.pixel_stride(weights.outputs) * team_threads;
    if (count == 0) return;
    FOVEAL_NO_UNROLL
    for (int output = 0; output < weights.outputs; output += block_outputs) {
      const Real* table = weights.of_block(output);
      Pack<Real, block_outputs> sums[thread_pixels];
      FOVEAL_UNROLL
      for (auto& own : sums) own = load_pack<block_outputs>(table);
      const T* from = static_cast<const T*>(job.from) + job.offset(image, first, weights.inputs);
      for (int input = 1; input <= weights.inputs; ++input, from += job.inner) {
        const auto row = load_pack<block_outputs>(table + input * block_outputs);
        FOVEAL_UNROLL
        for (int i = 0; i < thread_pixels; ++i) {
          const auto value = widen<Real>(from[i < count ? i * from_step : 0]);
          FOVEAL_UNROLL
          for (int k = 0; k < block_outputs; ++k) sums[i][k] = std::fma(row[k], value, sums[i][k]);
        }
      }
      Result* to =
          static_cast<Result*>(job.to) + (job.offset(image, first, weights.outputs) + output * job.inner);
      FOVEAL_UNROLL
      for (int i = 0; i < thread_pixels; ++i) {
        FOVEAL_UNROLL
        for (int k = 0; k < block_outputs; ++k) {
          if (i < count && output + k < weights.outputs)
            to[i * to_step + k * job.inner] = narrow<Result>(sums[i][k]);
        }
      }
    }
  }
};

}  // namespace

template <class Real>
void run_on_gpu(Context& context, const Weights<Real>& weights, std::span<const Job> jobs) {
  with_type(weights.from, [&]<class T>(T) {
    if constexpr (std::is_same_v<RealOf<T>, Real>) {
      PooledVector<MixPixels<T>> work;
      work.reserve(jobs.size());
      for (const Job& job : jobs) work.push_back({job, weights, divide_up(job.pixels(), tile_pixels)});
      for_each_gpu_item<MixPixels<T>>(context, {label, "few channels; four pixels a thread"}, work);
    }
  });
}

template void run_on_gpu(Context&, const Weights<float>&, std::span<const Job>);
template void run_on_gpu(Context&, const Weights<double>&, std::span<const Job>);

}  // namespace foveal::mix
