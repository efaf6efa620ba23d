// The image kernel on a GPU, where every value keeps its place. A sample is then one run, whatever its shape.
#include "backends/gpu_address.hpp"
#include "backends/gpu_loops.hpp"
#include "backends/pack.hpp"
#include "ops/image/kernel/gpu_simple.hpp"
#include "ops/image/kernel/words.hpp"

namespace foveal {
namespace {

// The job's elements, if they are a run that lies alike on both sides; else 0.
Index run_length(const ImageJob& job, int channels) {
  const Index count = job.images * job.y.length * job.x.length * channels;
  Index span = 1;
  bool is_alike = !job.resamples() && job.x.frames.pads == 0;
  const auto add = [&](Index length, Index from_stride, Index to_stride) {
    is_alike = is_alike && (length == 1 || from_stride == to_stride);
    span += (length - 1) * to_stride;
  };
  add(job.images, job.from_image_stride, job.to_image_stride);
  add(channels, job.from_lane_stride, job.to_channel_stride);
  for (const Axis& axis : {job.y, job.x}) add(axis.length, axis.from_stride * axis.direction, axis.to_stride);
  return is_alike && span == count && count <= longest_side ? count : 0;
}

// From and To are words. Only conversions depend on the dtypes, so one kernel serves all of a size.
template <class From, class To>
struct Stream {
  static constexpr int width = pack_bytes / greater(sizeof(From), sizeof(To));
  static constexpr int at_once = sizeof(From) == 4 ? 8 : 16;
  static constexpr int depth = at_once / width;

  const From* from;
  To* to;
  const ValueStep<float>* steps;
  int step_count;
  int count;
  Divisor channel_run;
  Divisor channels;
  DType from_dtype;
  DType to_dtype;

  Stream(const ImageJob& job, const Program<float>& program, bool has_like_channels)
      : from(static_cast<const From*>(job.from) +
             (job.from_offset + job.y.origin * job.y.from_stride + job.x.origin * job.x.from_stride)),
        to(static_cast<To*>(job.to)),
        steps(program.steps),
        step_count(program.lane_steps),
        count(static_cast<int>(run_length(job, program.channels))),
        channel_run(has_like_channels ? highest_of<int> : job.to_channel_stride),
        channels(program.channels),
        from_dtype(program.from),
        to_dtype(program.to) {}

  bool is_aligned() const { return is_pack_aligned<width>(from) && is_pack_aligned<width>(to); }
  Index size() const { return Index{divide_up(count, at_once * team_threads)} * team_threads; }

  // Takes the elements from `first` on through the steps. With OneChannel, they are known to share theirs.
  template <bool OneChannel, int N>
  FOVEAL_FUNCTION Pack<To, N> compute(int first, const Pack<From, N>& stored) const {
    float values[N];
    with_type_stored_as<From, float>(from_dtype, [&](auto zero) {
      FOVEAL_UNROLL
      for (int k = 0; k < N; ++k) values[k] = widen<float>(bits_as<decltype(zero)>(stored[k]));
    });
    int own[N];
    FOVEAL_UNROLL
    for (int k = 0; k < N; ++k)
      own[k] = channels.divide(channel_run.divide(first + (OneChannel ? 0 : k)).quotient).remainder;
    const ValueStep<float>* step = steps;
    FOVEAL_NO_UNROLL
    for (int left = step_count; left > 0; --left, step += channels.value()) {
      Pack<float, 2> operands[N];
      FOVEAL_UNROLL
      for (int k = 0; k < N; ++k) operands[k] = load_pack<2>(&stepped(step, own[k], 1)->shift);
      if (step->clamps) {
        FOVEAL_UNROLL
        for (int k = 0; k < N; ++k) values[k] = clamped(values[k], operands[k][0], operands[k][1]);
      } else {
        FOVEAL_UNROLL
        for (int k = 0; k < N; ++k)
          values[k] = ValueStep<float>::affine(values[k], operands[k][0], operands[k][1]);
      }
    }
    Pack<To, N> results;
    with_type_stored_as<To, float>(to_dtype, [&](auto zero) {
      FOVEAL_UNROLL
      for (int k = 0; k < N; ++k) results[k] = bits_as<To>(narrow<decltype(zero)>(values[k]));
    });
    return results;
  }

  FOVEAL_FUNCTION void operator()(Index item) const {
    const auto thread = static_cast<unsigned>(item);
    const auto start =
        static_cast<int>((thread / team_threads * depth * team_threads + thread % team_threads) * width);
    if (thread == 0 && step_count > 0)
      prefetch_on_gpu(steps);  // a small call then waits for memory only once
    // As words, so that narrow values are not taken apart while later loads wait.
    Pack<std::uint32_t, width * sizeof(From) / 4> words[depth]{};
    FOVEAL_UNROLL
    for (int i = 0; i < depth; ++i) {
      const int first = start + i * width * team_threads;
      if (first + width <= count)
        words[i] = load_pack<width * sizeof(From) / 4>(reinterpret_cast<const std::uint32_t*>(from + first));
    }
    FOVEAL_UNROLL
    for (int i = 0; i < depth; ++i) {
      const int first = start + i * width * team_threads;
      if (first + width > count) break;
      const auto stored = bits_as<Pack<From, width>>(words[i]);
      const bool is_one_channel = width <= channel_run.value() - channel_run.divide(first).remainder;
      store_pack(to + first, is_one_channel ? compute<true>(first, stored) : compute<false>(first, stored));
    }
    // The last threads of the first block have the least else to do.
    const auto spare = team_threads - 1 - thread;
    if (spare < static_cast<unsigned>(count) % width) {
      const int last = count - 1 - static_cast<int>(spare);
      to[last] = compute<true>(last, Pack<From, 1>{{from[last]}})[0];
    }
  }
};

}  // namespace

bool run_stream_on_gpu(Context& context, const Program<float>& program, std::span<const ImageJob> jobs,
                       bool has_like_channels) {
  const auto is_run = [&](const ImageJob& job) { return run_length(job, program.channels) > 0; };
  if (program.mixes || program.rounds || !std::all_of(jobs.begin(), jobs.end(), is_run)) return false;
  bool takes = false;
  with_word<float>(program.from, [&](auto from) {
    with_word<float>(program.to, [&](auto to) {
      using Job = Stream<decltype(from), decltype(to)>;
      PooledVector<Job> work;
      work.reserve(jobs.size());
      for (const ImageJob& job : jobs) {
        if (!work.emplace_back(job, program, has_like_channels).is_aligned()) return;
      }
      takes = tunable("one run a sample", true);
      if (takes)
        for_each_gpu_item<Job>(context, {image_label, "every value keeps its place; one run a sample"}, work);
    });
  });
  return takes;
}

}  // namespace foveal
