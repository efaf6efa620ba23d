// The image kernel on a GPU, where every value keeps its place. A sample is then one run, whatever its shape.
#include "backends/gpu_address.hpp"
#include "backends/gpu_loops.hpp"
#include "backends/pack.hpp"
#include "ops/image/kernel/job.hpp"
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
  bool is_aligned;

  Stream(const ImageJob& job, const Program<float>& program)
      : from(static_cast<const From*>(job.from) +
             (job.from_offset + job.y.origin * job.y.from_stride + job.x.origin * job.x.from_stride)),
        to(static_cast<To*>(job.to)),
        steps(program.steps),
        step_count(program.lane_steps),
        count(static_cast<int>(run_length(job, program.channels))),
        channel_run(program.channels == 1 ? highest_of<int> : job.to_channel_stride),
        channels(program.channels),
        from_dtype(program.from),
        to_dtype(program.to),
        is_aligned(is_pack_aligned<width>(from) && is_pack_aligned<width>(to)) {}

  Index size() const { return Index{divide_up(count, at_once * team_threads)} * team_threads; }

  FOVEAL_FUNCTION bool is_whole(int first) const { return is_aligned && first + width <= count; }

  FOVEAL_FUNCTION Pack<From, width> load(int first) const {
    if (is_whole(first)) return load_pack<width>(from + first);
    Pack<From, width> pack{};
    if (first >= count) return pack;
    FOVEAL_UNROLL
    for (int k = 0; k < width; ++k) pack[k] = from[lesser(first + k, count - 1)];
    return pack;
  }

  FOVEAL_FUNCTION void apply(const ValueStep<float>* step, int first, float (&values)[width]) const {
    const Divisor::Result run = channel_run.divide(first);
    int channel = channels.divide(run.quotient).remainder;
    const ValueStep<float> own = step[channel];
    const bool is_one_channel = width <= channel_run.value() - run.remainder;
    const auto compute = [&](const auto& operation) {
      if (is_one_channel) {
        FOVEAL_UNROLL
        for (float& value : values) value = operation(value, own.shift, own.scale);
        return;
      }
      int place = run.remainder;
      FOVEAL_UNROLL
      for (float& value : values) {
        const auto operands = load_pack<2>(&step[channel].shift);
        value = operation(value, operands[0], operands[1]);
        if (++place < channel_run.value()) continue;
        place = 0;
        channel = channel + 1 == channels.value() ? 0 : channel + 1;
      }
    };
    if (own.clamps)
      return compute([](float value, float low, float high) { return clamped(value, low, high); });
    compute(
        [](float value, float shift, float scale) { return ValueStep<float>::affine(value, shift, scale); });
    if (!own.rounds()) return;
    FOVEAL_UNROLL
    for (float& value : values) value = round_to(own.rounds_to, value);
  }

  FOVEAL_FUNCTION void store(int first, const float (&values)[width]) const {
    Pack<To, width> pack;
    with_type_stored_as<To, float>(to_dtype, [&](auto zero) {
      FOVEAL_UNROLL
      for (int k = 0; k < width; ++k) pack[k] = bits_as<To>(narrow<decltype(zero)>(values[k]));
    });
    if (is_whole(first)) return store_pack(to + first, pack);
    FOVEAL_UNROLL
    for (int k = 0; k < width; ++k) {
      if (first + k < count) to[first + k] = pack[k];
    }
  }

  FOVEAL_FUNCTION void operator()(Index item) const {
    const auto thread = static_cast<unsigned>(item);
    const auto start =
        static_cast<int>((thread / team_threads * depth * team_threads + thread % team_threads) * width);
    if (start >= count) return;
    if (thread == 0 && step_count > 0)
      prefetch_on_gpu(steps);  // a small call then waits for memory only once
    Pack<From, width> packs[depth];
    FOVEAL_UNROLL
    for (int i = 0; i < depth; ++i) packs[i] = load(start + i * width * team_threads);
    FOVEAL_UNROLL
    for (int i = 0; i < depth; ++i) {
      const int first = start + i * width * team_threads;
      if (first >= count) return;
      float values[width];
      with_type_stored_as<From, float>(from_dtype, [&](auto zero) {
        FOVEAL_UNROLL
        for (int k = 0; k < width; ++k) values[k] = widen<float>(bits_as<decltype(zero)>(packs[i][k]));
      });
      FOVEAL_NO_UNROLL
      for (int step = 0; step < step_count; ++step) apply(steps + step * channels.value(), first, values);
      store(first, values);
    }
  }
};

}  // namespace

bool run_stream_on_gpu(Context& context, const Program<float>& program, std::span<const ImageJob> jobs) {
  const auto is_run = [&](const ImageJob& job) { return run_length(job, program.channels) > 0; };
  if (program.mixes || !std::all_of(jobs.begin(), jobs.end(), is_run) || !tunable("one run a sample", true))
    return false;
  with_word<float>(program.from, [&](auto from) {
    with_word<float>(program.to, [&](auto to) {
      using Job = Stream<decltype(from), decltype(to)>;
      PooledVector<Job> work;
      work.reserve(jobs.size());
      for (const ImageJob& job : jobs) work.emplace_back(job, program);
      for_each_gpu_item<Job>(context, {image_label, "every value keeps its place; one run a sample"}, work);
    });
  });
  return true;
}

}  // namespace foveal
