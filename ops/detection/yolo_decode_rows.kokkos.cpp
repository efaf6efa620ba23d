// yolo_decode's kernel, for when nms does not follow at once.
#include "backends/gpu_loops.hpp"
#include "ops/detection/yolo_decode.hpp"

namespace foveal {
namespace {

template <class T>
struct DecodeRows {
  using Entry = typename nms::ScoreRows<T>::Entry;

  DecodeTask<T> task;
  int lane_bits;  // on a GPU, 1 << lane_bits threads share an entry's classes

  Index size() const { return task.images * task.rows.entries() << lane_bits; }
  Index bytes() const {
    return size() * (32 + (task.scores == nullptr ? 0 : 2 * Index{sizeof(T)} * task.rows.classes));
  }

  FOVEAL_FUNCTION void operator()(Index item) const {
    const int lanes = 1 << lane_bits;
    const Index row = item >> lane_bits;
    const int lane = static_cast<int>(item) & (lanes - 1);
    const Index image = row / task.rows.entries();
    const Entry entry(task.rows, image, static_cast<int>(row - image * task.rows.entries()));
    if (lane == 0) store_values(task.boxes + 4 * row, entry.box());
    if (task.scores == nullptr) return;
    T* scores = task.scores + row * task.rows.classes;
    const nms::Labels labels = entry.labels();
    if (lanes == 1 && task.rows.scoring == nms::Scoring::objectness && task.rows.strides.channel == 1) {
      // The same as below, in a form that vectorises.
      for (int label = 0; label < labels.end; ++label) scores[label] = narrow<T>(entry.score(label));
      return;
    }
    for (int label = lane; label < task.rows.classes; label += lanes)
      scores[label] = narrow<T>(label >= labels.begin && label < labels.end ? entry.score(label) : 0);
  }
};

}  // namespace

template <class T>
void decode_rows(Context& context, std::span<const DecodeTask<T>> tasks) {
  PooledVector<DecodeRows<T>> jobs;
  jobs.reserve(tasks.size());
  for (const DecodeTask<T>& task : tasks) {
    const bool shares = context.is_gpu() && task.scores != nullptr && task.rows.classes >= 16;
    jobs.push_back({task, shares ? 3 : 0});
  }
  for_each_item<DecodeRows<T>>(context, {"foveal::yolo_decode", "each entry stands alone"}, jobs);
}

template void decode_rows(Context&, std::span<const DecodeTask<Half>>);
template void decode_rows(Context&, std::span<const DecodeTask<BFloat16>>);
template void decode_rows(Context&, std::span<const DecodeTask<float>>);
template void decode_rows(Context&, std::span<const DecodeTask<double>>);

}  // namespace foveal
