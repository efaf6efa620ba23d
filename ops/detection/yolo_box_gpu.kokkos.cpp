// yolo_box on a GPU. Neighbouring threads read neighbouring cells, but scores are stored with classes side by
// side, so a team turns a tile of them over in its scratch memory.
#include "backends/gpu_loops.hpp"
#include "ops/detection/yolo_box.hpp"

namespace foveal {
namespace {

// With no more classes than this, a thread's scores lie close enough to its neighbour's to be stored
// directly.
constexpr int few_classes = 3;

// The logits that one thread loads together, before it needs any of them.
template <class T, int Most, int Step = 1>
struct ClassLogits {
  T values[Most]{};

  // `count` is a multiple of Step.
  FOVEAL_FUNCTION ClassLogits(const YoloHead<T>& head, const YoloEntry<T>& entry, int first_class,
                              int count) {
    const T* first = entry.address(YoloChannel::first_class + first_class);
    // Unsigned, so that each address takes one instruction.
    const auto stride = static_cast<std::uint32_t>(head.cells.value());
    FOVEAL_UNROLL
    for (int i = 0; i < Most; ++i) {
      if (i - i % Step < count) values[i] = first[std::size_t{stride} * i];
    }
  }

  FOVEAL_FUNCTION T score(const YoloHead<T>& head, RealOf<T> confidence, int i) const {
    return narrow<T>(head.rule.score(confidence, widen<RealOf<T>>(values[i])));
  }
};

// A thread for each entry, over as many images as an int can count the entries of.
template <class T>
struct Entries {
  YoloTask<T> task;
  Index first_image;
  Index images;
  Divisor entries;

  Index size() const { return images * entries.value(); }

  FOVEAL_FUNCTION void operator()(Index item) const {
    const YoloHead<T>& head = task.head;
    const Divisor::Result place = entries.divide(static_cast<int>(item));
    const Index image = first_image + place.quotient;
    const YoloEntry<T> entry(head, image, place.remainder);
    const int count = task.scores == nullptr ? 0 : head.classes;
    const ClassLogits<T, few_classes> logits(head, entry, 0, count);
    const auto box_logits = entry.box_logits();
    const auto confidence = entry.confidence();
    const Index row = head.output_row(image, place.remainder);
    FOVEAL_UNROLL
    for (int i = 0; i < few_classes; ++i) {
      if (i < count) task.scores[row * count + i] = logits.score(head, confidence, i);
    }
    store_values(task.boxes + row * 4, entry.box(confidence, box_logits));
  }
};

template <class T>
void decode_entries(Context& context, std::span<const YoloTask<T>> tasks) {
  PooledVector<Entries<T>> jobs;
  for (const YoloTask<T>& task : tasks) {
    const Index most_images = highest_of<int> / task.head.entries();
    for (Index first = 0; first < task.head.images; first += most_images) {
      jobs.push_back(
          {task, first, lesser(most_images, task.head.images - first), Divisor(task.head.entries())});
    }
  }
  for_each_gpu_item<Entries<T>>(context, {"foveal::yolo_box", "too few classes to need transposing"}, jobs);
}

// A team for each tile: a run of one image's entries, by a band of classes. Its threads form groups, each
// with a thread for every entry and a share of the band. Scores move in packs of Width classes.
template <class T, int Width>
class Tiles {
 public:
  explicit Tiles(const YoloTask<T>& task) : task_(task) {
    constexpr int least_run_shift = 5;  // shorter runs would read parts of cache lines
    const int classes = task.head.classes;
    const int bands = divide_up(classes, most_share * (team_threads >> least_run_shift));
    const int band = round_up(divide_up(classes, bands), Width);
    while (most_share * (team_threads >> run_shift_) < band) --run_shift_;
    share_ = round_up(divide_up(band, team_threads >> run_shift_), Width);
    band_packs_ = Divisor(band / Width);
    // Rows of a multiple of four values would put neighbouring entries into the same banks of the scratch
    // memory.
    pitch_ = band % 4 == 0 ? (band / Width) | 1 : band;
    bands_ = Divisor(divide_up(classes, band));
    runs_ = Divisor(divide_up(task.head.entries(), 1 << run_shift_));
  }

  Index size() const { return task_.head.images * runs_.value() * bands_.value(); }
  int scratch_bytes() const { return (pitch_ << run_shift_) * static_cast<int>(sizeof(Scores)) + pack_bytes; }

  FOVEAL_FUNCTION void operator()(const Team<>& team, int number) const {
    const Divisor::Result band = bands_.divide(number);
    const Divisor::Result run = runs_.divide(band.quotient);
    const int first_entry = run.remainder << run_shift_;
    const int first_class = band.remainder * band_packs_.value() * Width;
    Tile tile{run.quotient,
              first_entry,
              lesser(1 << run_shift_, task_.head.entries() - first_entry),
              first_class,
              lesser(band_packs_.value() * Width, task_.head.classes - first_class),
              nullptr};
    tile.scores = team.scratch<Scores>(Width == 1 ? misalignment(destination(tile), pack_bytes) : 0);
    team.each_thread([&](int thread) { decode(tile, thread); });
    team.barrier();
    team.each_thread([&](int thread) {
      if constexpr (Width == 1) {
        if (bands_.value() == 1 && pitch_ == task_.head.classes) return store_gapless(tile, thread);
      }
      store_rows(tile, thread);
    });
  }

 private:
  using Real = RealOf<T>;
  using Scores = Pack<T, Width>;

  // The most classes of one thread: enough loads under way to keep memory busy, and few enough for registers.
  static constexpr int most_share = sizeof(T) == 8 ? 10 : sizeof(Scores) == 2 ? 16 : 20;

  struct Tile {
    Index image;
    int first_entry, entries;
    int first_class, classes;
    Scores* scores;  // in scratch; single values are misaligned there just as at their destination
  };

  FOVEAL_FUNCTION T* destination(const Tile& tile) const {
    return task_.scores + task_.head.output_row(tile.image, tile.first_entry) * task_.head.classes +
           tile.first_class;
  }

  FOVEAL_FUNCTION void decode(const Tile& tile, int thread) const {
    const YoloHead<T>& head = task_.head;
    const int position = thread & ((1 << run_shift_) - 1);
    const int first = (thread >> run_shift_) * share_;
    const int count = lesser(share_, tile.classes - first);
    if (position >= tile.entries || count <= 0) return;

    const YoloEntry<T> entry(head, tile.image, tile.first_entry + position);
    const ClassLogits<T, most_share, Width> logits(head, entry, tile.first_class + first, count);
    const bool has_box = tile.first_class + first == 0;
    const Pack<Real, 4> box_logits = has_box ? entry.box_logits() : Pack<Real, 4>{};
    const Real confidence = entry.confidence();

    Scores* to = tile.scores + position * pitch_ + first / Width;
    FOVEAL_UNROLL
    for (int pack = 0; pack < most_share / Width; ++pack) {
      if (pack * Width >= count) break;
      Scores scores;
      FOVEAL_UNROLL
      for (int i = 0; i < Width; ++i) scores[i] = logits.score(head, confidence, pack * Width + i);
      to[pack] = scores;
    }
    if (has_box) {
      store_values(task_.boxes + head.output_row(tile.image, tile.first_entry + position) * 4,
                   entry.box(confidence, box_logits));
    }
  }

  // Where scratch holds the very bytes of the output, wide packs may straddle entries.
  FOVEAL_FUNCTION void store_gapless(const Tile& tile, int thread) const {
    constexpr int wide = pack_bytes / sizeof(T);
    const auto* from = reinterpret_cast<const T*>(tile.scores);
    T* to = destination(tile);
    const int count = tile.entries * tile.classes;
    const int lead = misalignment(to, pack_bytes) / static_cast<int>(sizeof(T));
    for (int first = thread * wide - lead; first < count; first += team_threads * wide) {
      if (first >= 0 && first + wide <= count) {
        store_pack(to + first, load_pack<wide>(from + first));
      } else {
        for (int i = greater(first, 0); i < lesser(first + wide, count); ++i) to[i] = from[i];
      }
    }
  }

  FOVEAL_FUNCTION void store_rows(const Tile& tile, int thread) const {
    const int classes = task_.head.classes;
    T* to = destination(tile);
    const Divisor packs = band_packs_;
    const int row_pitch = pitch_;
    for (int i = thread; i < tile.entries * packs.value(); i += team_threads) {
      const Divisor::Result place = packs.divide(i);
      if (place.remainder * Width >= tile.classes) continue;
      store_pack(to + (place.quotient * classes + place.remainder * Width),
                 tile.scores[place.quotient * row_pitch + place.remainder]);
    }
  }

  YoloTask<T> task_;
  int run_shift_ = 8;  // a run has 2^run_shift_ entries
  int share_;          // the classes of one thread
  int pitch_;          // from entry to entry in scratch, in packs
  Divisor band_packs_;
  Divisor bands_;
  Divisor runs_;  // of one image
  static_assert(team_threads == 1 << 8 && most_share % Width == 0);
};

template <class T, int Width>
void decode_tiles(Context& context, std::span<const YoloTask<T>> tasks, const char* why) {
  constexpr int resident = sizeof(T) == 8 ? 2 : 4;
  const PooledVector<Tiles<T, Width>> jobs(tasks.begin(), tasks.end());
  for_each_gpu_team<team_threads, resident, Tiles<T, Width>>(context, {"foveal::yolo_box", why}, jobs,
                                                             jobs[0].scratch_bytes());
}

}  // namespace

template <class T>
void decode_yolo_on_gpu(Context& context, std::span<const YoloTask<T>> tasks) {
  const int classes = tasks[0].head.classes;
  if (classes <= few_classes || tasks[0].scores == nullptr) return decode_entries(context, tasks);
  if constexpr (sizeof(T) < 8) {
    bool fits_packs = classes % 4 == 0;
    for (const YoloTask<T>& task : tasks) fits_packs = fits_packs && is_pack_aligned<4>(task.scores);
    if (fits_packs) return decode_tiles<T, 4>(context, tasks, "scores transposed in tiles, four at a time");
  }
  decode_tiles<T, 1>(context, tasks, "scores transposed in tiles");
}

template void decode_yolo_on_gpu(Context&, std::span<const YoloTask<Half>>);
template void decode_yolo_on_gpu(Context&, std::span<const YoloTask<BFloat16>>);
template void decode_yolo_on_gpu(Context&, std::span<const YoloTask<float>>);
template void decode_yolo_on_gpu(Context&, std::span<const YoloTask<double>>);

}  // namespace foveal
