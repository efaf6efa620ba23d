// The rule that merges a box decoder with nms, so that the dense scores are never written.
#include "core/registry.hpp"
#include "ops/detection/nms/head_entries.hpp"
#include "ops/detection/nms/nms.hpp"
#include "ops/detection/yolo_box.hpp"
#include "ops/detection/yolo_decode.hpp"

namespace foveal {
namespace {

template <class T>
auto task_of(const YoloBox& decoder, const Nms& nms, Context& context, Inputs inputs,
             const Tensor& detections) {
  PooledVector<nms::HeadEntries<T>> sources;
  for (const YoloHead<T>& head : decoder.heads<T>(context, inputs)) sources.push_back({head});
  const Index classes = sources.front().head.classes;
  return nms.task(std::move(sources), classes, classes, detections);
}

template <class T>
auto task_of(const YoloDecode& decoder, const Nms& nms, Context& /*context*/, Inputs inputs,
             const Tensor& detections) {
  const nms::ScoreRows<T> rows = decoder.rows<T>(inputs[0]);
  return nms.task(PooledVector<nms::ScoreRows<T>>{rows}, rows.classes,
                  rows.scoring == nms::Scoring::labelled ? 1 : rows.classes, detections);
}

template <class Decoder>
class DecodeAndSuppress : public Op {
 public:
  DecodeAndSuppress(Decoder decoder, Nms nms) : decoder_(std::move(decoder)), nms_(std::move(nms)) {}

  void infer(Inputs inputs, Outputs outputs) const override {
    Batches decoded(2, Batch{outputs[0]});
    decoder_.infer(inputs, {decoded, 0});
    outputs[0].geometry = decoded[0][0].geometry;
    nms_.infer({decoded, 0}, outputs);
  }

  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override {
    with_float_type(inputs[0][0].tensor.dtype, [&]<class T>(T) {
      const auto task = [&](std::size_t i) {
        return task_of<T>(decoder_, nms_, context, {inputs, i}, outputs[0][i].tensor);
      };
      PooledVector<decltype(task(0))> tasks;
      tasks.reserve(inputs[0].size());
      for (std::size_t i = 0; i < inputs[0].size(); ++i) tasks.push_back(task(i));
      nms_.run_tasks(context, std::move(tasks));
    });
  }

 private:
  Decoder decoder_;
  Nms nms_;
};

template <class Decoder>
Fusion merge(const Op& first, const Op& second) {
  const auto* decoder = dynamic_cast<const Decoder*>(&first);
  const auto* nms = dynamic_cast<const Nms*>(&second);
  if (decoder == nullptr || nms == nullptr) return {};
  if (nms->rule().score_threshold < 0)
    return {nullptr, "with a negative score_threshold, nms needs every score"};
  return {std::make_shared<DecodeAndSuppress<Decoder>>(*decoder, *nms)};
}

const bool registered =
    Registry::add(FusionRule(merge<YoloBox>)) && Registry::add(FusionRule(merge<YoloDecode>));

}  // namespace
}  // namespace foveal
