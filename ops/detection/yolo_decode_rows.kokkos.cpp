// yolo_decode's GPU kernel, for when nms does not follow at once.
#include "backends/gpu_loops.hpp"
#include "ops/detection/yolo_decode.hpp"

namespace foveal {
namespace {

template <class T>
FOVEAL_FUNCTION T stored_score(const typename nms::ScoreRows<T>::Entry& entry, int label) {
  const nms::Labels labels = entry.labels();
  return narrow<T>(label >= labels.begin && label < labels.end ? entry.score(label) : 0);
}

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
void decode_rows_on_gpu(Context& context, std::span<const DecodeTask<T>> tasks) {
  for_each_gpu_item<DecodeOnGpu<T>>(context, {"foveal::yolo_decode", "each entry stands alone"},
                                    PooledVector<DecodeOnGpu<T>>(tasks.begin(), tasks.end()));
}

template void decode_rows_on_gpu(Context&, std::span<const DecodeTask<Half>>);
template void decode_rows_on_gpu(Context&, std::span<const DecodeTask<BFloat16>>);
template void decode_rows_on_gpu(Context&, std::span<const DecodeTask<float>>);
template void decode_rows_on_gpu(Context&, std::span<const DecodeTask<double>>);

}  // namespace foveal
