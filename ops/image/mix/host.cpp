// channel_mix on the host, for few channels. A piece of pixels becomes a line for each channel, and a result
// is a sum of whole lines.
#include "backends/host_loops.hpp"
#include "backends/lines.hpp"
#include "backends/simd.hpp"
#include "ops/image/mix/job.hpp"

namespace foveal::mix {
namespace {

// Lines are `pitch` apart, which is a multiple of two vectors.
template <class Real>
void mix_block(const Real* table, int inputs, const Real* lines, Index pitch, Index count, Real* results) {
  const Lanes<Real> lanes;
  for (Index i = 0; i < count; i += 2 * lane_count<Real>) {
    Vector<Real> sums[block_outputs][2];
    for (int k = 0; k < block_outputs; ++k) sums[k][0] = sums[k][1] = simd::Set(lanes, table[k]);
    for (int input = 0; input < inputs; ++input) {
      for (int half = 0; half < 2; ++half) {
        const auto values = simd::Load(lanes, lines + input * pitch + i + half * lane_count<Real>);
        for (int k = 0; k < block_outputs; ++k)
          sums[k][half] =
              simd::MulAdd(simd::Set(lanes, table[(input + 1) * block_outputs + k]), values, sums[k][half]);
      }
    }
    for (int k = 0; k < block_outputs; ++k) {
      for (int half = 0; half < 2; ++half)
        simd::Store(sums[k][half], lanes, results + k * pitch + i + half * lane_count<Real>);
    }
  }
}

template <class Real>
struct MixPieces {
  const Job* job;
  const Weights<Real>* weights;
  bool past_cache;
  Index pitch = std::clamp<Index>(4096 / weights->inputs / 16 * 16, 16, 256);  // the pixels of a piece

  Index pieces() const { return divide_up(job->pixels(), pitch); }
  Index size() const { return job->images() * pieces(); }
  Index bytes() const {
    return job->outer * job->inner *
           (weights->inputs * size_of(weights->from) + weights->outputs * size_of(fractional(weights->from)));
  }

  template <class T>
  void mix(Index begin, Index end) const {
    using Result = FractionalOf<T>;
    const int inputs = weights->inputs;
    const int outputs = weights->outputs;
    HostScratch scratch;
    auto* lines = scratch.take<Real>(inputs * pitch);
    auto* sums = scratch.take<Real>(block_outputs * pitch);
    auto* picked = scratch.take<T>(inputs * pitch);
    auto* planes = scratch.take<Result>(outputs * pitch);
    auto* joined = scratch.take<Result>(outputs * pitch);
    std::fill_n(lines, inputs * pitch, 0);  // vectors reach past a short piece
    const bool has_pixels = job->has_pixels();
    LineWriter writer(job->to, past_cache);
    for (Index piece = begin; piece < end; ++piece) {
      const Index image = piece / pieces();
      const Index first = piece % pieces() * pitch;
      const Index count = std::min(pitch, job->pixels() - first);
      const T* from = static_cast<const T*>(job->from) + job->offset(image, first, inputs);
      Result* to = static_cast<Result*>(job->to) + job->offset(image, first, outputs);
      if (has_pixels) transpose(from, inputs, picked, pitch, count, inputs);
      for (int input = 0; input < inputs; ++input)
        widen_line(has_pixels ? picked + input * pitch : from + input * job->inner, lines + input * pitch,
                   count);
      for (int output = 0; output < outputs; ++output) {
        if (output % block_outputs == 0)
          mix_block(weights->of_block(output), inputs, lines, pitch, count, sums);
        if (!has_pixels) writer.seek(to + output * job->inner);
        narrow_line(sums + output % block_outputs * pitch,
                    has_pixels ? planes + output * pitch : writer.piece<Result>(), count);
        if (!has_pixels) writer.advance(count * Index{sizeof(Result)});
      }
      if (!has_pixels) continue;
      transpose(planes, pitch, joined, outputs, outputs, count);
      writer.seek(to);
      writer.append(joined, count * outputs * Index{sizeof(Result)});
    }
  }

  void operator()(Index begin, Index end) const {
    with_type(weights->from, [&]<class T>(T) {
      if constexpr (std::is_same_v<RealOf<T>, Real>) mix<T>(begin, end);
    });
  }
};

}  // namespace

template <class Real>
void run_on_host(const Context& context, const Weights<Real>& weights, std::span<const Job> jobs) {
  PooledVector<MixPieces<Real>> work;
  work.reserve(jobs.size());
  Index bytes = 0;
  for (const Job& job : jobs) {
    work.push_back({&job, &weights, false});
    bytes += work.back().bytes();
  }
  for (MixPieces<Real>& part : work) part.past_cache = exceeds_cache(bytes);
  for_each_span<MixPieces<Real>>(context, {label, "few channels; lines with SIMD"}, work);
}

template void run_on_host(const Context&, const Weights<float>&, std::span<const Job>);
template void run_on_host(const Context&, const Weights<double>&, std::span<const Job>);

}  // namespace foveal::mix
