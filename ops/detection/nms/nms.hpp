// The nms op, declared here so that fusion rules can feed it from a decoder.
#pragma once

#include "core/prepared.hpp"
#include "ops/detection/nms/candidates.hpp"

namespace foveal {

class Nms : public ReusableOp {
 public:
  explicit Nms(const Parameters& parameters);

  void infer(Inputs inputs, Outputs outputs) const override;
  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override;

  const nms::Rule& rule() const { return rule_; }

  /// The work on one sample, whose entries `sources` hold. An entry has at most `scored_classes` scores that
  /// can pass the threshold.
  template <class Source>
  nms::Task<Source> task(PooledVector<Source> sources, Index classes, Index scored_classes,
                         const Tensor& detections) const {
    int entries = 0;
    for (const Source& source : sources) entries += source.entries();
    return {std::move(sources),
            {detections.as<Detection>(), detections.shape[0], entries, Divisor(classes),
             static_cast<int>(detections.shape[1] - 1)},
            entries * (rule_.multi_label ? scored_classes : 1)};
  }

  template <class Source>
  void run_tasks(Context& context, PooledVector<nms::Task<Source>> tasks) const {
    std::erase_if(tasks, [](const nms::Task<Source>& task) { return task.output.images == 0; });
    if (context.is_gpu()) return nms::run_on_gpu<Source>(context, rule_, tasks);
    nms::run_on_host<Source>(context, rule_, tasks);
  }

 private:
  nms::Rule rule_;
};

}  // namespace foveal
