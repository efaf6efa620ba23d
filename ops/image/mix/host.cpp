// channel_mix on the host, for few channels. A piece of pixels becomes a line for each channel, and a result
// is a sum of whole lines.
#include "backends/host_loops.hpp"
#include "backends/lines.hpp"
#include "backends/vector_dtypes.hpp"
#include "ops/image/mix/job.hpp"

namespace foveal::mix {
namespace {

// Up to block_outputs lines of results. `count` is a multiple of two vectors.
template <class T, class Result, class Real = RealOf<T>>
void mix_block(const Real* table, int inputs, const T* from, Index from_pitch, int outputs, Result* to,
               Index to_pitch, Index count) {
  const Lanes<Real> lanes;
  for (Index i = 0; i < count; i += 2 * lane_count<Real>) {
    Vector<Real> sums[block_outputs][2];
    for (int k = 0; k < block_outputs; ++k) sums[k][0] = sums[k][1] = simd::Set(lanes, table[k]);
    for (int input = 0; input < inputs; ++input) {
      Vector<Real> values[2];
      load_vectors<Real>(from + input * from_pitch + i, values);
      for (int k = 0; k < block_outputs; ++k) {
        const auto weight = simd::Set(lanes, table[(input + 1) * block_outputs + k]);
        for (int half = 0; half < 2; ++half)
          sums[k][half] = simd::MulAdd(weight, values[half], sums[k][half]);
      }
    }
    unrolled<block_outputs>([&](int k) {
      if (k < outputs) store_vectors<Real>(sums[k], to + k * to_pitch + i);
    });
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
    // Lines lie a little further apart than they are long, so that they do not compete for the cache's sets.
    const Index apart = pitch + 16;
    auto* lines = scratch.take<T>(inputs * apart);
    auto* planes = scratch.take<Result>(outputs * apart);
    auto* joined = scratch.take<Result>(outputs * pitch);
    const bool has_pixels = job->has_pixels();
    LineWriter writer(job->to, past_cache);
    for (Index piece = begin; piece < end; ++piece) {
      const Index image = piece / pieces();
      const Index first = piece % pieces() * pitch;
      const Index count = std::min(pitch, job->pixels() - first);
      const T* from = static_cast<const T*>(job->from) + job->offset(image, first, inputs);
      Result* to = static_cast<Result*>(job->to) + job->offset(image, first, outputs);
      const Index whole = round_up<Index>(count, 2 * lane_count<Real>);
      const bool reads_lines = has_pixels || whole != count;
      const bool writes_planes = reads_lines || past_cache;
      if (has_pixels) transpose(from, inputs, lines, apart, count, inputs);
      for (int input = 0; input < inputs && whole != count; ++input) {
        if (!has_pixels) std::copy_n(from + input * job->inner, count, lines + input * apart);
        std::fill_n(lines + input * apart + count, whole - count, T{});
      }
      for (int output = 0; output < outputs; output += block_outputs) {
        mix_block(weights->of_block(output), inputs, reads_lines ? lines : from,
                  reads_lines ? apart : job->inner, outputs - output,
                  writes_planes ? planes + output * apart : to + output * job->inner,
                  writes_planes ? apart : job->inner, whole);
      }
      const auto write = [&](const Result* results, Result* target, Index values) {
        writer.seek(target);
        writer.append(results, values * Index{sizeof(Result)});
      };
      if (has_pixels) transpose(planes, apart, past_cache ? joined : to, outputs, outputs, count);
      if (has_pixels && past_cache) write(joined, to, count * outputs);
      for (int output = 0; output < outputs && writes_planes && !has_pixels; ++output)
        write(planes + output * apart, to + output * job->inner, count);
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
