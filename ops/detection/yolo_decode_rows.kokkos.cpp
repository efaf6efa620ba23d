// yolo_decode's GPU kernel, for when nms does not follow at once.
#include "backends/gpu_address.hpp"
#include "backends/gpu_loops.hpp"
#include "ops/detection/yolo_decode.hpp"

namespace foveal {
namespace {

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
    const nms::Box box = task.rows.boxes.at(image, first + lesser(thread, entries - 1));
    if (task.scores != nullptr) {
      T* scores = task.scores + first_row * task.rows.classes;
      const int count = entries * task.rows.classes;
      if (task.rows.scoring == nms::Scoring::objectness && task.rows.strides.channel == 1) {
        weigh_scores(task.rows.values + task.rows.strides.at(image, first), scores, thread, count);
      } else {
        FOVEAL_NO_UNROLL
        for (int next = thread; next < count; next += team_threads) {
          const Divisor::Result place = classes.divide(next);
          const Entry entry(task.rows, image, first + place.quotient);
          const nms::Labels labels = entry.labels();
          const bool has_score = place.remainder >= labels.begin && place.remainder < labels.end;
          scores[next] = narrow<T>(has_score ? entry.score(place.remainder) : 0);
        }
      }
    }
    if (thread < entries) store_values(task.boxes + 4 * (first_row + thread), box);
  }

  // What Entry::score gives, with several loads in flight.
  FOVEAL_FUNCTION void weigh_scores(const T* from, T* to, int thread, int count) const {
    const auto pitch = static_cast<int>(task.rows.strides.entry);
    FOVEAL_NO_UNROLL
    for (int next = thread; next < count; next += at_once * team_threads) {
      T factors[at_once]{};
      T values[at_once]{};
      FOVEAL_UNROLL
      for (int i = 0; i < at_once; ++i) {
        if (next + i * team_threads >= count) break;
        const Divisor::Result place = classes.divide(next + i * team_threads);
        const T* row = stepped(from, place.quotient, pitch);
        factors[i] = row[-1];
        values[i] = *stepped(row, place.remainder, 1);
      }
      FOVEAL_UNROLL
      for (int i = 0; i < at_once; ++i) {
        if (next + i * team_threads >= count) break;
        to[next + i * team_threads] =
            narrow<T>(nms::weighted_score(widen<RealOf<T>>(factors[i]), widen<RealOf<T>>(values[i])));
      }
    }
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
