// The image kernel on a GPU, where nothing is resampled. A thread takes aligned packs of an output row, so
// stores are whole at any width, and gathers their elements from wherever they lie.
#include <algorithm>

#include "backends/gpu_loops.hpp"
#include "backends/pack.hpp"
#include "ops/image/kernel/values.hpp"

namespace foveal {
namespace {

constexpr int width = 4;  // elements in a pack
constexpr int depth = 2;  // packs that a thread has in flight

// With Interleaved, an output row holds whole pixels, and a pack spans channels. Otherwise it lies in one
// plane.
template <class Form, bool Interleaved>
struct Pointwise {
  using Real = typename Form::Real;
  ImageJob job;
  Program<Real> program;
  int to_phase;  // how many elements the output starts past an aligned pack
  int row_elements;
  int packs;            // of one plane, over all images
  int planes_at_once;   // that a thread takes in turn
  bool reads_in_order;  // a pack's elements are adjacent in the source too
  Divisor plane_groups;
  Divisor row_packs;
  Divisor height;
  Divisor channels;

  Pointwise(const ImageJob& given, const Program<Real>& values, bool fills_gpu)
      : job(given), program(values) {
    // Positions are made to count from the output's corner.
    for (Axis* axis : {&job.y, &job.x}) {
      job.from_offset += axis->origin * axis->from_stride;
      axis->from_stride *= axis->direction;
    }
    const int planes = Interleaved ? 1 : program.channels;
    row_elements = job.x.length * (Interleaved ? program.channels : 1);
    const Index strides = job.to_image_stride | job.y.to_stride | (Interleaved ? 0 : job.to_channel_stride);
    to_phase = misalignment(job.to, 32) / size_of(program.to) % width;
    const bool aligned = strides % width == 0 && to_phase == 0;
    row_packs = Divisor(divide_up(row_elements + (aligned ? 0 : width - 1), width));
    packs = static_cast<int>(job.images * job.y.length * row_packs.value());
    // Planes that share the source's cache lines go to one thread, unless that would leave the GPU idle.
    planes_at_once = fills_gpu && std::abs(job.from_lane_stride) <= 1 ? std::min(planes, 16) : 1;
    plane_groups = Divisor(divide_up(planes, planes_at_once));
    reads_in_order = Interleaved ? job.x.from_stride == program.channels && job.from_lane_stride == 1
                                 : job.x.from_stride == 1;
    height = Divisor(job.y.length);
    channels = Divisor(program.channels);
  }

  Index size() const {
    return Index{divide_up(packs, depth * team_threads)} * plane_groups.value() * team_threads;
  }

  struct Place {
    Index from;  // offsets of the row in plane 0
    Index to;
    int y;
    int pack;  // within the row; far outside it for a thread without work
  };

  FOVEAL_FUNCTION Place locate(int pack) const {
    const auto [row, within] = row_packs.divide(pack);
    const auto [image, y] = height.divide(row);
    return {job.from_offset + image * job.from_image_stride + y * job.y.from_stride,
            image * job.to_image_stride + y * job.y.to_stride, y, pack < packs ? within : -2};
  }

  // The pixel and the channel of an element of a row. Packs start at most two before the row does.
  FOVEAL_FUNCTION Divisor::Result pixel_of(int element, int plane) const {
    if constexpr (Interleaved) return channels.divide(greater(element, 0));
    return {element, plane};
  }

  // Which of a pack's elements show the source, a bit each.
  FOVEAL_FUNCTION unsigned shown(const Place& place, int first) const {
    if (!job.y.frames.content().holds(place.y)) return 0;
    const int scale = Interleaved ? program.channels : 1;
    const int begin = clamped(job.x.frames.content().begin * scale - first, 0, width);
    const int end = clamped(job.x.frames.content().end * scale - first, 0, width);
    return (1U << end) - (1U << begin);
  }

  template <class T>
  FOVEAL_FUNCTION Pack<T, width> read_pack(const Place& place, int first, unsigned mask, int lane) const {
    const T* row = static_cast<const T*>(job.from) + (place.from + lane * job.from_lane_stride);
    if (reads_in_order && mask == (1U << width) - 1 && is_pack_aligned<width>(row + first)) {
      return load_pack<width>(row + first);
    }
    Pack<T, width> pack{};
    const auto pixel_stride = static_cast<int>(job.x.from_stride);
    FOVEAL_UNROLL
    for (int k = 0; k < width; ++k) {
      const auto [x, channel] = pixel_of(first + k, 0);
      if ((mask >> k & 1U) != 0) pack[k] = row[Index{x} * pixel_stride + channel * job.from_lane_stride];
    }
    return pack;
  }

  template <class T>
  FOVEAL_FUNCTION void write_pack(T* row, int first, const Real* values) const {
    Pack<T, width> pack;
    FOVEAL_UNROLL
    for (int k = 0; k < width; ++k) pack[k] = narrow<T>(values[k]);
    if (first >= 0 && first + width <= row_elements) return store_pack(row + first, pack);
    FOVEAL_UNROLL
    for (int k = 0; k < width; ++k) {
      if (first + k >= 0 && first + k < row_elements) row[first + k] = pack[k];
    }
  }

  FOVEAL_FUNCTION void do_plane(const Place (&places)[depth], int plane) const {
    Index rows[depth];
    int firsts[depth];
    unsigned masks[depth];
    FOVEAL_UNROLL
    for (int i = 0; i < depth; ++i) {
      rows[i] = places[i].to + plane * job.to_channel_stride;
      firsts[i] = places[i].pack * width - static_cast<int>((to_phase + rows[i]) & (width - 1));
      masks[i] = shown(places[i], firsts[i]);
    }

    Real values[depth * width];
    const auto read = [&](int lane, Real(&into)[depth * width]) {
      Form::with_from(program, [&](auto zero) {
        Pack<decltype(zero), width> loaded[depth];
        FOVEAL_UNROLL
        for (int i = 0; i < depth; ++i)
          loaded[i] = read_pack<decltype(zero)>(places[i], firsts[i], masks[i], lane);
        FOVEAL_UNROLL
        for (int k = 0; k < depth * width; ++k) into[k] = widen<Real>(loaded[k / width][k % width]);
      });
    };
    if constexpr (Interleaved) {
      read(0, values);
      FOVEAL_NO_UNROLL
      for (int step = 0; step < program.lane_steps; ++step) {
        FOVEAL_UNROLL
        for (int k = 0; k < depth * width; ++k) {
          Real one[1]{values[k]};
          apply_step<Form>(program.lane_step(step, pixel_of(firsts[k / width] + k % width, 0).remainder),
                           one);
          values[k] = one[0];
        }
      }
    } else {
      compute_channel<Form>(program, plane, values, read);
    }

    if (job.x.frames.pads > 0) {
      FOVEAL_UNROLL
      for (int k = 0; k < depth * width; ++k) {
        if ((masks[k / width] >> k % width & 1U) != 0) continue;
        const auto [x, channel] = pixel_of(firsts[k / width] + k % width, plane);
        values[k] = fill_at<Form>(program, job, channel, places[k / width].y, x);
      }
    }
    Form::with_to(program, [&](auto zero) {
      FOVEAL_UNROLL
      for (int i = 0; i < depth; ++i)
        write_pack(static_cast<decltype(zero)*>(job.to) + rows[i], firsts[i], values + i * width);
    });
  }

  FOVEAL_FUNCTION void operator()(Index item) const {
    const auto thread = static_cast<std::uint64_t>(item);
    const auto [tile, group] = plane_groups.divide(static_cast<int>(thread / team_threads));
    Place places[depth];
    FOVEAL_UNROLL
    for (int i = 0; i < depth; ++i) {
      places[i] = locate((tile * depth + i) * team_threads + static_cast<int>(thread % team_threads));
    }
    const int end = Interleaved ? 1 : lesser((group + 1) * planes_at_once, program.channels);
    FOVEAL_NO_UNROLL
    for (int plane = group * planes_at_once; plane < end; ++plane) do_plane(places, plane);
  }
};

template <bool Interleaved, class Real>
void launch(Context& context, const Program<Real>& program, std::span<const ImageJob> jobs, const char* why) {
  Index pixels = 0;
  for (const ImageJob& job : jobs) pixels += job.images * job.y.length * job.x.length;
  const bool fills_gpu = pixels >= Index{context.concurrency()} * depth * width;
  const auto launch_as = [&](auto form) {
    using Job = Pointwise<decltype(form), Interleaved>;
    std::vector<Job> work;
    work.reserve(jobs.size());
    for (const ImageJob& job : jobs) work.emplace_back(job, program, fills_gpu);
    for_each_gpu_item<Job>(context, {image_label, why}, work);
  };
  if constexpr (std::is_same_v<Real, float>) {
    if (program.from == DType::u8) return with_u8_form(program, jobs, launch_as);
    if (program.from == program.to && is_plain(program, jobs)) {
      if (program.to == DType::f32) return launch_as(PlainForm<float, float>{});
      if (program.to == DType::f16) return launch_as(PlainForm<Half, Half>{});
    }
  }
  launch_as(AnyForm<Real>{});
}

}  // namespace

template <class Real>
bool run_pointwise_on_gpu(Context& context, const Program<Real>& program, std::span<const ImageJob> jobs) {
  const auto all = [&](const auto& holds) { return std::all_of(jobs.begin(), jobs.end(), holds); };
  const auto fits = [&](const ImageJob& job) {
    const Index row = Index{job.x.length} * (job.writes_planes() ? 1 : program.channels);
    return !job.resamples() && row <= longest_side && std::abs(job.x.from_stride) <= longest_side &&
           job.images * job.y.length * (row / width + 2) <= longest_side;
  };
  if (!all(fits)) return false;
  if (all([](const ImageJob& job) { return job.writes_planes(); })) {
    launch<false>(context, program, jobs, "nothing is resampled; packs of a plane");
    return true;
  }
  if (program.mixes || !all([&](const ImageJob& job) { return job.writes_pixels(program.channels); }))
    return false;
  launch<true>(context, program, jobs, "nothing is resampled; packs of pixels");
  return true;
}

template bool run_pointwise_on_gpu(Context&, const Program<float>&, std::span<const ImageJob>);
template bool run_pointwise_on_gpu(Context&, const Program<double>&, std::span<const ImageJob>);

}  // namespace foveal
