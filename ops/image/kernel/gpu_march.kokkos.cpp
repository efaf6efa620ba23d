// The volume kernel on a GPU, for filters of at most two taps. A thread follows four voxels of a slice
// through a slab, and keeps what it has resampled from the last two source slices in registers.
#include "backends/pack.hpp"
#include "backends/per_thread.hpp"
#include "backends/small_integers.hpp"
#include "ops/image/kernel/gpu_march_grid.hpp"

namespace foveal {
namespace march {
namespace {

constexpr int resident_teams = 4;
constexpr int sector_bytes = 32;  // memory takes a store that covers part of one much more slowly
constexpr int staged_bytes = tile_voxels * sizeof(float) + sector_bytes;

// The steps of a Program that `is_window`, for one lane. A clamp and an affine step at their start are held
// in registers.
template <class Form>
class WindowSteps {
 public:
  WindowSteps() = default;
  FOVEAL_FUNCTION WindowSteps(const Program<float>& program, int lane) : rest_(program.rounds ? 1 : 0) {
    const auto take = [&](bool clamps, float& shift, float& scale) {
      if (rest_ == program.lane_steps || program.lane_step(rest_, lane).clamps != clamps) return;
      shift = program.lane_step(rest_, lane).shift;
      scale = program.lane_step(rest_++, lane).scale;
    };
    take(true, low_, high_);
    take(false, shift_, scale_);
  }

  FOVEAL_FUNCTION void operator()(const Program<float>& program, int lane,
                                  float (&values)[thread_voxels]) const {
    FOVEAL_UNROLL
    for (float& value : values) {
      // Without a negative weight nothing saturates, and without NaN a clamp is two instructions.
      value = Form::from_integers ? std::fmin(std::fmax(round_small(value), low_), high_)
                                  : clamped(value, low_, high_);
      value = ValueStep<float>::affine(value, shift_, scale_);
    }
    FOVEAL_NO_UNROLL
    for (int step = rest_; step < program.lane_steps; ++step)
      apply_step<Form>(program.lane_step(step, lane), values);
  }

 private:
  int rest_ = 0;
  float low_ = -INFINITY;
  float high_ = INFINITY;
  float shift_ = 0;
  float scale_ = 1;
};

FOVEAL_FUNCTION float blend(const float (&weights)[2], float a, float b) {
  return Blend<float>::add(Blend<float>::start(weights[0], a, 2), weights[1], b);
}

// A plain form reads rows forwards, writes dense slices and has a window for its steps, but any number of
// pads. Realigns is for plain slices without pads that do not start at a sector: results then go through
// scratch.
template <class Form, bool Realigns>
struct MarchTaps : Grid {
  static constexpr int staging_bytes = Realigns ? 2 * staged_bytes : 0;

  using Grid::Grid;

  int scratch_bytes() const { return staging_bytes + table_bytes(); }

  template <class T>
  static FOVEAL_FUNCTION const T* past(const T* start, unsigned bytes) {
    return reinterpret_cast<const T*>(reinterpret_cast<const std::byte*>(start) + bytes);
  }

  // A tap that is not read counts as -0, which changes no sum.
  template <class T>
  FOVEAL_FUNCTION void resample(const T* slice, const Voxel (&voxels)[thread_voxels],
                                float (&values)[thread_voxels]) const {
    const Index step = Form::plain ? 1 : job.slices.x.from_stride;
    const T* const starts[2]{slice, slice + job.slices.y.from_stride};
    float taps[thread_voxels][2][2];
    FOVEAL_UNROLL
    for (int i = 0; i < thread_voxels; ++i) {
      FOVEAL_UNROLL
      for (int row = 0; row < 2; ++row) {
        const T* left = past(starts[row], voxels[i].from);
        const bool has_left = Form::from_integers || row == 0 || voxels[i].down[1] != 0;
        const bool has_right = Form::from_integers || (has_left && voxels[i].across[1] != 0);
        taps[i][row][0] = has_left ? widen_quickly(left[0]) : -0.0F;
        taps[i][row][1] = has_right ? widen_quickly(left[step]) : -0.0F;
      }
    }
    FOVEAL_UNROLL
    for (int i = 0; i < thread_voxels; ++i) {
      values[i] = blend(voxels[i].down, blend(voxels[i].across, taps[i][0][0], taps[i][0][1]),
                        blend(voxels[i].across, taps[i][1][0], taps[i][1][1]));
    }
  }

  // Neighbouring threads share cache lines, so each asks ahead for only one of its eight source rows.
  FOVEAL_FUNCTION unsigned row_to_ask_for(const Tile& tile, int thread) const {
    const Voxel voxel =
        locate(tile, tile.first + (thread >> 1 & (thread_voxels - 1)) * team_threads + thread);
    const bool lower = (thread & 1) != 0 && voxel.down[1] != 0;
    return voxel.from + (lower ? static_cast<unsigned>(job.slices.y.from_stride) * size_of(program.from) : 0);
  }

  // What a thread carries from slice to slice.
  struct Marcher {
    Voxel voxels[thread_voxels];
    int shown = 0;  // a bit a voxel
    unsigned asked;
    WindowSteps<Form> window;
    float near[thread_voxels]{};
    float far[thread_voxels]{};
    int held = -1;  // the source slice in `far`
    Index from;     // its offset
    int last;       // of the slab's source slices
  };

  FOVEAL_FUNCTION void start(const Tile& tile, int thread, Marcher& own) const {
    FOVEAL_UNROLL
    for (int i = 0; i < thread_voxels; ++i) {
      own.voxels[i] = locate(tile, tile.first + i * team_threads + thread);
      own.shown |= own.voxels[i].is_shown ? 1 << i : 0;
    }
    own.asked = row_to_ask_for(tile, thread);
    if constexpr (Form::plain) own.window = WindowSteps<Form>(program, tile.lane);
    own.from = job.slices.from_offset + tile.volume * job.slices.from_image_stride +
               tile.lane * job.slices.from_lane_stride + lowest + own.held * job.z.from_stride;
    own.last = tile.depths[tile.shown.length()].positions[1];
  }

  // Computes the thread's voxels of the next slice, which has this number among those shown.
  FOVEAL_FUNCTION void advance(const Tile& tile, int number, Marcher& own,
                               float (&values)[thread_voxels]) const {
    const auto step = static_cast<int>(job.z.from_stride);
    const TwoTaps<float> taps = tile.depths[number];
    FOVEAL_NO_UNROLL
    while (own.held < taps.positions[1]) {
      const int held = greater(own.held + 1, taps.positions[0]);
      own.from += Index{held - own.held} * step;
      own.held = held;
      const int next = greater(held + 1, held < taps.positions[1] ? 0 : tile.depths[number + 1].positions[0]);
      FOVEAL_UNROLL
      for (int i = 0; i < thread_voxels; ++i) own.near[i] = own.far[i];
      Form::with_from(program, [&](auto zero) {
        const auto* source = static_cast<const decltype(zero)*>(job.slices.from) + own.from;
        prefetch_on_gpu(past(stepped(source, lesser(next, own.last) - held, step), own.asked));
        resample(source, own.voxels, own.far);
      });
    }
    FOVEAL_UNROLL
    for (int i = 0; i < thread_voxels; ++i)
      values[i] = Form::from_integers || taps.weights[0] != 0 ? blend(taps.weights, own.near[i], own.far[i])
                                                              : own.far[i];
    if constexpr (Form::plain) {
      own.window(program, tile.lane, values);
    } else {
      compute_channel<Form>(program, tile.lane, values, [](int, float (&)[thread_voxels]) {});
    }
  }

  // Offsets are carried along, since a GPU compiler would rather compute them anew for every slice.
  FOVEAL_FUNCTION Index first_output(const Tile& tile) const {
    return to_start(tile) + shown_slice(tile, 0) * job.z.to_stride;
  }
  FOVEAL_FUNCTION int output_step() const { return static_cast<int>(job.z.to_stride) * job.z.direction; }

  FOVEAL_FUNCTION void march(const Tile& tile, int thread) const {
    Marcher own;
    start(tile, thread, own);
    Index at = first_output(tile) + (Form::plain ? tile.first : 0);
    FOVEAL_NO_UNROLL
    for (int number = 0; number < tile.shown.length(); ++number, at += output_step()) {
      float values[thread_voxels];
      advance(tile, number, own, values);
      Form::with_to(program, [&](auto zero) {
        using T = decltype(zero);
        T* to = static_cast<T*>(job.slices.to) + at + (Form::plain ? thread : 0);
        FOVEAL_UNROLL
        for (int i = 0; i < thread_voxels; ++i) {
          const T value = narrow<T>(values[i]);
          if ((own.shown >> i & 1) != 0) to[Form::plain ? i * team_threads : own.voxels[i].to] = value;
        }
      });
    }
  }

  // Two places in scratch take turns, so that a slice needs only one barrier.
  template <class T>
  FOVEAL_FUNCTION void march_realigning(const Team<>& team, const Tile& tile) const {
    constexpr int pack = pack_bytes / sizeof(T);
    constexpr int sector = sector_bytes / sizeof(T);
    const int count = lesser(tile_voxels, slice_voxels - tile.first);
    PerThread<Marcher> marchers;
    team.each_thread([&](int thread) { start(tile, thread, marchers[thread]); });
    Index at = first_output(tile) + tile.first;
    FOVEAL_NO_UNROLL
    for (int number = 0; number < tile.shown.length(); ++number, at += output_step()) {
      T* to = static_cast<T*>(job.slices.to) + at;
      const auto phase = static_cast<int>(misalignment(to, sector_bytes) / sizeof(T));
      T* staged = team.scratch<T>((number & 1) * staged_bytes) + phase;
      team.each_thread([&](int thread) {
        float values[thread_voxels];
        advance(tile, number, marchers[thread], values);
        FOVEAL_UNROLL
        for (int i = 0; i < thread_voxels; ++i) staged[i * team_threads + thread] = narrow<T>(values[i]);
      });
      team.barrier();
      team.each_thread([&](int thread) {
        const int head = -phase & (sector - 1);
        if (const int i = head + thread * pack; i + pack <= count)
          store_pack(to + i, load_pack<pack>(staged + i));
        // The last threads take what lies before and after the packs.
        const int edge = team_threads - 1 - thread;
        if (edge >= sector + pack) return;
        const int i = edge < head ? edge : edge + (greater(count - head, 0) & -pack);
        if (i < count) to[i] = staged[i];
      });
    }
  }

  FOVEAL_FUNCTION void operator()(const Team<>& team, int number) const {
    const Tile tile = tile_at(number, team.scratch<TwoTaps<float>>(staging_bytes));
    if (job.z.frames.pads > 0) team.each_thread([&](int thread) { fill_border<Form>(tile, thread); });
    if (tile.shown.length() == 0) return;
    team.each_thread([&](int thread) { fill_tables<Form>(tile, thread); });
    team.barrier();
    if constexpr (Realigns) {
      Form::with_to(program, [&](auto zero) { march_realigning<decltype(zero)>(team, tile); });
    } else {
      team.each_thread([&](int thread) { march(tile, thread); });
    }
  }
};

// Each slab sets up anew and reads one slice again, so slabs are deep. Their teams take equally long, so
// there are just too few to start another round on the GPU.
int slabs_for(const Context& context, int lanes, std::span<const VolumeJob> jobs) {
  const Index usual_depth = tunable("slices a team", 48, {12, 24, 48, 96});
  Index tiles = 0;
  Index work = 0;
  for (const VolumeJob& job : jobs) {
    const Index own =
        job.slices.images * lanes * divide_up(job.slices.y.length * job.slices.x.length, tile_voxels);
    tiles += own;
    work += own * job.z.length;
  }
  const Index at_once = std::max(context.concurrency() / team_threads / 2, 1);
  const Index rounds = divide_up(work, usual_depth * at_once);
  return static_cast<int>(std::clamp<Index>(rounds * at_once / tiles, 1, longest_side));
}

template <class Form, bool Realigns = false>
void launch(Context& context, const Program<float>& program, std::span<const VolumeJob> jobs) {
  using Job = MarchTaps<Form, Realigns>;
  const int slabs = slabs_for(context, program.lanes, jobs);
  PooledVector<Job> work;
  work.reserve(jobs.size());
  int scratch_bytes = 0;
  for (const VolumeJob& job : jobs)
    scratch_bytes = std::max(scratch_bytes, work.emplace_back(job, program, slabs).scratch_bytes());
  const char* why = Realigns ? "at most two taps; threads march along D, and realign their stores"
                             : "at most two taps; threads march along D";
  for_each_gpu_team<team_threads, Form::plain ? resident_teams : 2, Job>(context, {volume_label, why}, work,
                                                                         scratch_bytes);
}

template <class From, class To>
void launch_plain(Context& context, const Program<float>& program, std::span<const VolumeJob> jobs) {
  using Form = PlainForm<From, To, true>;
  if constexpr (std::is_same_v<From,
                               std::int16_t>) {  // each form costs compile time, so only that of CT scans
    const auto is_misaligned = [](const VolumeJob& job) {
      return job.z.to_stride * sizeof(To) % sector_bytes != 0;
    };
    const auto has_pads = [](const VolumeJob& job) { return job.z.frames.pads > 0; };
    if (std::any_of(jobs.begin(), jobs.end(), is_misaligned) &&
        std::none_of(jobs.begin(), jobs.end(), has_pads))
      return launch<Form, true>(context, program, jobs);
  }
  launch<Form>(context, program, jobs);
}

template <class From>
bool launch_from(Context& context, const Program<float>& program, std::span<const VolumeJob> jobs) {
  if (program.to == DType::f32) {
    launch_plain<From, float>(context, program, jobs);
  } else if (program.to == DType::f16) {
    launch_plain<From, Half>(context, program, jobs);
  } else if (program.to == program.from) {
    launch_plain<From, From>(context, program, jobs);
  } else {
    return false;
  }
  return true;
}

bool fits(const VolumeJob& job) {
  const ImageJob& slices = job.slices;
  return job.has_content() && job.z.filter.is_narrow() && slices.y.filter.is_narrow() &&
         slices.x.filter.is_narrow() && slices.x.source_frames.pads == 0 && has_small_offsets(slices) &&
         std::max(std::abs(job.z.from_stride), job.z.to_stride) <= longest_side / 4;
}

bool has_plain_slices(const VolumeJob& job) {
  const Axis& y = job.slices.y;
  const Axis& x = job.slices.x;
  return x.from_stride == 1 && x.to_stride == 1 && y.to_stride == x.length && y.filter.from() > 1 &&
         x.filter.from() > 1;
}

}  // namespace
}  // namespace march

bool run_march_on_gpu(Context& context, const Program<float>& program, std::span<const VolumeJob> jobs) {
  using namespace march;
  if (program.rounds_between_passes || program.mixes || !std::all_of(jobs.begin(), jobs.end(), fits))
    return false;
  bool launched = false;
  if (program.is_window && std::all_of(jobs.begin(), jobs.end(), has_plain_slices)) {
    if (program.from == DType::u8) launched = launch_from<std::uint8_t>(context, program, jobs);
    if (program.from == DType::u16) launched = launch_from<std::uint16_t>(context, program, jobs);
    if (program.from == DType::i16) launched = launch_from<std::int16_t>(context, program, jobs);
    if (program.from == DType::f32) launched = launch_from<float>(context, program, jobs);
  }
  if (!launched) launch<AnyForm<float>>(context, program, jobs);
  return true;
}

}  // namespace foveal
