// The image kernel on a GPU, where nothing is resampled. A thread takes aligned packs of an output row, so
// stores are whole at any width, and gathers their elements from wherever they lie.
#include "backends/gpu_address.hpp"
#include "backends/gpu_loops.hpp"
#include "backends/pack.hpp"
#include "ops/image/kernel/values.hpp"

namespace foveal {
namespace {

constexpr int width = 4;  // elements in a pack

// Offsets within a job are ints, which halves the address arithmetic.
constexpr Index most_span = Index{1} << 30;

// The most elements between any two that one image of the job touches, in the source or in the output.
Index span_of_image(const ImageJob& job) {
  const auto span = [&](Index Axis::* stride) {
    return (job.y.length - 1) * std::abs(job.y.*stride) + Index{job.x.length} * std::abs(job.x.*stride);
  };
  return std::max(span(&Axis::from_stride), span(&Axis::to_stride));
}

// With Interleaved, an output row holds whole pixels, and a pack spans channels. Otherwise it lies in one
// plane.
template <class Form, bool Interleaved>
struct Pointwise {
  using Real = typename Form::Real;
  static constexpr int depth = 2;  // packs that a thread has in flight

  ImageJob job;
  Program<Real> program;
  int row_elements;
  int packs;            // of one plane, over all images
  int planes_at_once;   // that a thread takes in turn
  bool reads_in_order;  // a pack's elements are adjacent in the source too
  bool widens_bytes;    // of small pixels, to planes of 32 bits or more: stores then set the pace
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
    const bool aligned =
        strides % width == 0 && misalignment(job.to, Index{width} * size_of(program.to)) == 0;
    row_packs = Divisor(divide_up(row_elements + (aligned ? 0 : width - 1), width));
    packs = static_cast<int>(job.images * job.y.length * row_packs.value());
    const bool shares_lines = fills_gpu && std::abs(job.from_lane_stride) <= 1;
    widens_bytes = shares_lines && !Interleaved && program.from == DType::u8 && size_of(program.to) >= 4 &&
                   std::abs(job.x.from_stride) <= 8;
    // Planes that share the source's cache lines go to one thread, unless that would leave the GPU idle. But
    // memory takes stores fastest from a team that keeps to one plane.
    planes_at_once =
        std::min(planes, tunable("planes a thread", shares_lines && !widens_bytes ? 16 : 1, {1, 4, 16}));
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
    int from;  // offsets of the row within a plane
    int to;
    int y;
    int element;  // where the pack starts if the row is aligned; before the row for a thread without work
  };

  // What lies in the border reads the nearest pixel of the content, so that loads need no branch.
  FOVEAL_FUNCTION Place locate(int pack) const {
    const auto [row, within] = row_packs.divide(lesser(pack, packs - 1));
    const auto [image, y] = height.divide(row);
    const int shown = clamped(y, job.y.frames.content().begin, job.y.frames.content().end - 1);
    return {image * static_cast<int>(job.from_image_stride) + shown * static_cast<int>(job.y.from_stride),
            image * static_cast<int>(job.to_image_stride) + y * static_cast<int>(job.y.to_stride), y,
            pack < packs ? within * width : -width};
  }

  // The pixel and the channel of an element of a row.
  FOVEAL_FUNCTION Divisor::Result pixel_of(int element, int plane) const {
    if constexpr (Interleaved) return channels.divide(greater(element, 0));
    return {element, plane};
  }

  FOVEAL_FUNCTION Frames::Span shown_elements() const {
    const int scale = Interleaved ? program.channels : 1;
    return {job.x.frames.content().begin * scale, job.x.frames.content().end * scale};
  }

  template <class T>
  FOVEAL_FUNCTION void read_packs(const T* plane, const Place (&places)[depth], const int (&firsts)[depth],
                                  Real (&values)[depth * width]) const {
    const Frames::Span shown = shown_elements();
    bool whole = reads_in_order;
    FOVEAL_UNROLL
    for (int i = 0; i < depth && reads_in_order; ++i) {
      whole = whole & (firsts[i] >= shown.begin) & (firsts[i] + width <= shown.end) &
              is_pack_aligned<width>(plane + (places[i].from + firsts[i]));
    }
    if (whole) {
      FOVEAL_UNROLL
      for (int i = 0; i < depth; ++i) {
        const Pack<T, width> pack = load_pack<width>(plane + (places[i].from + firsts[i]));
        FOVEAL_UNROLL
        for (int k = 0; k < width; ++k) values[i * width + k] = widen<Real>(pack[k]);
      }
      return;
    }
    FOVEAL_UNROLL
    for (int k = 0; k < depth * width; ++k) {
      const auto [x, channel] =
          pixel_of(clamped(firsts[k / width] + k % width, shown.begin, shown.end - 1), 0);
      values[k] = widen<Real>(plane[places[k / width].from + x * static_cast<int>(job.x.from_stride) +
                                    channel * static_cast<int>(job.from_lane_stride)]);
    }
  }

  template <class T>
  FOVEAL_FUNCTION void write_pack(T* to, int first, const Real* values) const {
    Pack<T, width> pack;
    FOVEAL_UNROLL
    for (int k = 0; k < width; ++k) pack[k] = narrow<T>(values[k]);
    if (first >= 0 && first + width <= row_elements) return store_pack(to, pack);
    FOVEAL_UNROLL
    for (int k = 0; k < width; ++k) {
      if (first + k >= 0 && first + k < row_elements) to[k] = narrow<T>(values[k]);
    }
  }

  FOVEAL_FUNCTION void do_plane(const Place (&places)[depth], int plane) const {
    const Index to_start = plane * job.to_channel_stride;
    unsigned phase = 0;  // how many elements the plane starts past an aligned pack
    Form::with_to(program, [&](auto zero) {
      phase = misalignment(static_cast<decltype(zero)*>(job.to) + to_start, 32) / sizeof(zero);
    });
    int firsts[depth];
    FOVEAL_UNROLL
    for (int i = 0; i < depth; ++i)
      firsts[i] = places[i].element - static_cast<int>((phase + places[i].to) % width);

    Real values[depth * width];
    const auto read = [&](int lane, Real(&into)[depth * width]) {
      Form::with_from(program, [&](auto zero) {
        read_packs(
            static_cast<const decltype(zero)*>(job.from) + (job.from_offset + lane * job.from_lane_stride),
            places, firsts, into);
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
        const auto [x, channel] = pixel_of(firsts[k / width] + k % width, plane);
        const int y = places[k / width].y;
        if (!job.x.frames.content().holds(x) || !job.y.frames.content().holds(y))
          values[k] = fill_at<Form>(program, job, channel, y, x);
      }
    }
    Form::with_to(program, [&](auto zero) {
      auto* to = static_cast<decltype(zero)*>(job.to) + to_start;
      FOVEAL_UNROLL
      for (int i = 0; i < depth; ++i)
        write_pack(to + (places[i].to + firsts[i]), firsts[i], values + i * width);
    });
  }

  // For a team that starts a little later. Much further ahead, the stores would evict it first.
  FOVEAL_FUNCTION void prefetch_source(int tile, int thread) const {
    constexpr int tiles_ahead = 128;
    const int pack = thread * 8;
    if (pack >= depth * team_threads) return;
    const Place later = locate((tile + tiles_ahead) * depth * team_threads + pack);
    const int x = clamped(later.element, shown_elements().begin, shown_elements().end - 1);
    prefetch_on_gpu(static_cast<const std::byte*>(job.from) +
                    (job.from_offset + later.from + x * job.x.from_stride));
  }

  FOVEAL_FUNCTION void operator()(Index item) const {
    const auto thread = static_cast<std::uint64_t>(item);
    const auto [tile, group] = plane_groups.divide(static_cast<int>(thread / team_threads));
    if constexpr (Form::plain && !Interleaved) {
      if (widens_bytes && group == 0) prefetch_source(tile, static_cast<int>(thread % team_threads));
    }
    if (thread == 0 && program.lane_steps > 0) prefetch_on_gpu(program.steps);  // as in gpu_stream
    Place places[depth];
    FOVEAL_UNROLL
    for (int i = 0; i < depth; ++i)
      places[i] = locate((tile * depth + i) * team_threads + static_cast<int>(thread % team_threads));
    const int end = Interleaved ? 1 : lesser((group + 1) * planes_at_once, program.channels);
    FOVEAL_NO_UNROLL
    for (int plane = group * planes_at_once; plane < end; ++plane) do_plane(places, plane);
  }
};

template <bool Interleaved, class Real>
void launch(Context& context, const Program<Real>& program, std::span<const ImageJob> jobs, const char* why) {
  const auto launch_as = [&](auto form) {
    using Job = Pointwise<decltype(form), Interleaved>;
    const bool fills_gpu = pixels_of(jobs) >= Index{context.concurrency()} * Job::depth * width;
    PooledVector<Job> work;
    work.reserve(jobs.size());
    for (const ImageJob& job : jobs) {
      const Index at_once = std::max<Index>(
          most_span / std::max({span_of_image(job), std::abs(job.from_image_stride), job.to_image_stride}) /
              2,
          1);
      for (Index image = 0; image < job.images; image += at_once) {
        work.emplace_back(job.part(image, std::min(at_once, job.images - image), size_of(program.to)),
                          program, fills_gpu);
      }
    }
    for_each_gpu_item<Job>(context, {image_label, why}, work);
  };
  if constexpr (std::is_same_v<Real, float>) {
    if (program.from == DType::u8 && program.to == DType::bf16 && is_plain(program, jobs))
      return launch_as(PlainForm<std::uint8_t, BFloat16>{});
    if (program.from == DType::u8) return with_u8_form(program, jobs, launch_as);
    if (program.from == program.to && is_plain(program, jobs)) {
      if (program.to == DType::f32) return launch_as(PlainForm<float, float>{});
      if (program.to == DType::f16) return launch_as(PlainForm<Half, Half>{});
    }
    if constexpr (!Interleaved) {  // CT scans and their windows
      if (program.from == DType::i16 && is_plain(program, jobs, true)) {
        if (program.to == DType::f32) return launch_as(PlainForm<std::int16_t, float, true>{});
        if (program.to == DType::i16) return launch_as(PlainForm<std::int16_t, std::int16_t, true>{});
      }
    }
  }
  launch_as(AnyForm<Real>{});
}

}  // namespace

template <class Real>
bool run_pointwise_on_gpu(Context& context, const Program<Real>& program, std::span<const ImageJob> jobs) {
  const auto all = [&](const auto& holds) { return std::all_of(jobs.begin(), jobs.end(), holds); };
  if (!all([](const ImageJob& job) {
        // Even the border reads a pixel. The slices that pad a volume have no content, but a row to read.
        const bool can_read =
            job.has_content() || (job.y.from_stride == 0 && job.x.frames.content().length() > 0);
        return !job.resamples() && can_read && span_of_image(job) <= most_span;
      }))
    return false;
  if (all([](const ImageJob& job) { return job.writes_planes(); })) {
    launch<false>(context, program, jobs, "nothing is resampled; packs of a plane");
    return true;
  }
  const auto writes_pixels = [&](const ImageJob& job) {
    return job.writes_pixels(program.channels) &&
           std::abs(job.from_lane_stride) * (program.channels - 1) < most_span;
  };
  if (program.mixes || !all(writes_pixels)) return false;
  launch<true>(context, program, jobs, "nothing is resampled; packs of pixels");
  return true;
}

template bool run_pointwise_on_gpu(Context&, const Program<float>&, std::span<const ImageJob>);
template bool run_pointwise_on_gpu(Context&, const Program<double>&, std::span<const ImageJob>);

}  // namespace foveal
