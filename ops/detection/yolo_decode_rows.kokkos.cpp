// yolo_decode's kernel, for when nms does not follow at once.
#include "backends/gpu_loops.hpp"
#include "ops/detection/yolo_decode.hpp"

namespace foveal {
namespace {

template <class T>
FOVEAL_FUNCTION T stored_score(const typename nms::ScoreRows<T>::Entry& entry, int label) {
  const nms::Labels labels = entry.labels();
  return narrow<T>(label >= labels.begin && label < labels.end ? entry.score(label) : 0);
}

template <class T>
struct DecodeOnHost {
  DecodeTask<T> task;

  Index size() const { return task.images * task.rows.entries(); }
  Index bytes() const {
    return size() * (32 + (task.scores == nullptr ? 0 : 2 * Index{sizeof(T)} * task.rows.classes));
  }

  void operator()(Index begin, Index end) const {
    const DecodeTask<T> own = task;  // no store can change a local, which lets the loops vectorise
    const int classes = own.rows.classes;
    for (Index row = begin; row < end; ++row) {
      const Index image = row / own.rows.entries();
      const typename nms::ScoreRows<T>::Entry entry(own.rows, image,
                                                    static_cast<int>(row - image * own.rows.entries()));
      store_values(own.boxes + 4 * row, entry.box());
      if (own.scores == nullptr) continue;
      T* scores = own.scores + row * classes;
      if (own.rows.scoring == nms::Scoring::objectness && own.rows.strides.channel == 1) {
        for (int label = 0; label < classes; ++label) scores[label] = narrow<T>(entry.score(label));
      } else {
        for (int label = 0; label < classes; ++label) scores[label] = stored_score<T>(entry, label);
      }
    }
  }
};

// A block of threads takes some entries of one image, and their scores as one run.
template <class T>
struct DecodeOnGpu {
  using Entry = typename nms::ScoreRows<T>::Entry;
  static constexpr int at_once = 8;

  DecodeTask<T> task;
  Divisor classes;
  int block_entries;
  Divisor blocks;  // of one image

  explicit DecodeOnGpu(const DecodeTask<T>& given)
      : task(given),
        classes(task.rows.classes),
        block_entries(task.scores == nullptr
                          ? team_threads
                          : std::clamp(at_once * team_threads / classes.value(), 1, team_threads)),
        blocks(divide_up(task.rows.entries(), block_entries)) {}

  Index size() const { return task.images * blocks.value() * team_threads; }

  FOVEAL_FUNCTION void operator()(Index item) const {
    const auto thread = static_cast<int>(static_cast<std::uint64_t>(item) % team_threads);
    const Divisor::Result block =
        blocks.divide(static_cast<int>(static_cast<std::uint64_t>(item) / team_threads));
    const Index image = block.quotient;
    const int first = block.remainder * block_entries;
    const int entries = lesser(block_entries, task.rows.entries() - first);
    const Index first_row = image * task.rows.entries() + first;
    const int count = task.scores == nullptr ? 0 : entries * task.rows.classes;
    FOVEAL_NO_UNROLL
    for (int next = thread; next < count; next += at_once * team_threads) {
      T scores[at_once];
      FOVEAL_UNROLL
      for (int i = 0; i < at_once; ++i) {
        const Divisor::Result place = classes.divide(lesser(next + i * team_threads, count - 1));
        const Entry entry(task.rows, image, first + place.quotient);
        scores[i] = task.rows.scoring == nms::Scoring::labelled ? stored_score<T>(entry, place.remainder)
                                                                : narrow<T>(entry.score(place.remainder));
      }
      FOVEAL_UNROLL
      for (int i = 0; i < at_once; ++i) {
        if (next + i * team_threads < count)
          task.scores[first_row * task.rows.classes + next + i * team_threads] = scores[i];
      }
    }
    if (thread < entries)
      store_values(task.boxes + 4 * (first_row + thread), task.rows.boxes.at(image, first + thread));
  }
};

}  // namespace

template <class T>
void decode_rows(Context& context, std::span<const DecodeTask<T>> tasks) {
  const Kernel kernel{"foveal::yolo_decode", "each entry stands alone"};
  if (context.is_gpu())
    return for_each_gpu_item<DecodeOnGpu<T>>(context, kernel,
                                             PooledVector<DecodeOnGpu<T>>(tasks.begin(), tasks.end()));
  PooledVector<DecodeOnHost<T>> jobs;
  jobs.reserve(tasks.size());
  for (const DecodeTask<T>& task : tasks) jobs.push_back({task});
  for_each_span<DecodeOnHost<T>>(context, kernel, jobs);
}

template void decode_rows(Context&, std::span<const DecodeTask<Half>>);
template void decode_rows(Context&, std::span<const DecodeTask<BFloat16>>);
template void decode_rows(Context&, std::span<const DecodeTask<float>>);
template void decode_rows(Context&, std::span<const DecodeTask<double>>);

}  // namespace foveal
