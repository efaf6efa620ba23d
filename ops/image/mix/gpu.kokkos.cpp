// channel_mix on a GPU, for few channels. A thread takes four pixels, a block of outputs at a time.
#include "backends/divisor.hpp"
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
  Divisor tiles;  // of one image

  Index size() const { return job.pixels() == 0 ? 0 : job.images() * tiles.value() * team_threads; }

  FOVEAL_FUNCTION void operator()(Index item) const {
    constexpr int inputs_at_once = sizeof(Real) == 4 ? 4 : 2;
    const auto thread = static_cast<std::uint64_t>(item);
    const Divisor::Result tile = tiles.divide(static_cast<int>(thread / team_threads));
    const Index image = tile.quotient;
    const Index first = tile.remainder * tile_pixels + static_cast<int>(thread % team_threads);
    if (first >= job.pixels()) return;
    const int count =
        divide_up<int>(static_cast<int>(lesser(job.pixels() - first, tile_pixels)), team_threads);
    Index sources[thread_pixels];
    FOVEAL_UNROLL
    for (int i = 0; i < thread_pixels; ++i)
      sources[i] = lesser(i, count - 1) * team_threads * job.pixel_stride(weights.inputs);
    const Index to_step = job.pixel_stride(weights.outputs) * team_threads;
    FOVEAL_NO_UNROLL
    for (int output = 0; output < weights.outputs; output += block_outputs) {
      const Real* table = weights.of_block(output);
      Pack<Real, block_outputs> sums[thread_pixels];
      FOVEAL_UNROLL
      for (auto& own : sums) own = load_pack<block_outputs>(table);
      const T* from = static_cast<const T*>(job.from) + job.offset(image, first, weights.inputs);
      FOVEAL_NO_UNROLL
      for (int input = 0; input < weights.inputs; input += inputs_at_once) {
        T values[inputs_at_once][thread_pixels]{};
        FOVEAL_UNROLL
        for (int k = 0; k < inputs_at_once; ++k, from += job.inner) {
          FOVEAL_UNROLL
          for (int i = 0; i < thread_pixels; ++i) {
            if (input + k < weights.inputs) values[k][i] = from[sources[i]];
          }
        }
        FOVEAL_UNROLL
        for (int k = 0; k < inputs_at_once; ++k) {
          if (input + k >= weights.inputs) break;
          const auto row = load_pack<block_outputs>(table + (input + k + 1) * block_outputs);
          FOVEAL_UNROLL
          for (int i = 0; i < thread_pixels; ++i) {
            const auto value = widen<Real>(values[k][i]);
            FOVEAL_UNROLL
            for (int j = 0; j < block_outputs; ++j) sums[i][j] = std::fma(row[j], value, sums[i][j]);
          }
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
      for (const Job& job : jobs)
        work.push_back({job, weights, Divisor(divide_up(job.pixels(), tile_pixels))});
      for_each_gpu_item<MixPixels<T>>(context, {label, "few channels; four pixels a thread"}, work);
    }
  });
}

template void run_on_gpu(Context&, const Weights<float>&, std::span<const Job>);
template void run_on_gpu(Context&, const Weights<double>&, std::span<const Job>);

}  // namespace foveal::mix
