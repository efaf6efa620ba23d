// The yolo_box op, declared here so that its kernels and fusion rules can reach it.
#pragma once

#include "core/prepared.hpp"
#include "ops/detection/yolo_head.hpp"

namespace foveal {

class YoloBox : public ReusableOp {
 public:
  explicit YoloBox(const Parameters& parameters);

  void infer(Inputs inputs, Outputs outputs) const override;
  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override;

  std::size_t head_count() const { return heads_.size(); }

  /// The heads of one sample that has passed `infer`, ready for a kernel. T stores their dtype.
  template <class T>
  PooledVector<YoloHead<T>> heads(Context& context, Inputs inputs) const;

 private:
  struct HeadSettings {
    Index ratio;
    Index anchor_count;
    Index first_anchor;  // among those of all heads
  };

  Index entries_of(Inputs inputs, std::size_t head) const;
  void check_sizes(Inputs inputs) const;
  Geometry frame_of(Inputs inputs) const;

  std::vector<HeadSettings> heads_;
  std::tuple<std::vector<float>, std::vector<double>> anchors_;  // of all heads, in cells
  Index classes_;
  YoloRule<double> rule_;
};

/// A head, and the outputs of its sample.
template <class T>
struct YoloTask {
  YoloHead<T> head;
  RealOf<T>* boxes;
  T* scores;  // null where only boxes were asked for
};

// One launch each. No head is empty, and all have the same classes.
template <class T>
void decode_yolo_on_host(const Context& context, std::span<const YoloTask<T>> tasks);
template <class T>
void decode_yolo_on_gpu(Context& context, std::span<const YoloTask<T>> tasks);

}  // namespace foveal
