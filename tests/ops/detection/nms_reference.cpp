#include "tests/ops/detection/nms_reference.hpp"

#include <algorithm>
#include <array>
#include <map>

namespace foveal::test {
namespace {

struct Candidate {
  float score;
  Index entry;
  Index label;
  std::array<float, 4> box;
};

float iou(const std::array<float, 4>& a, const std::array<float, 4>& b) {
  const float width = std::min(a[2], b[2]) - std::max(a[0], b[0]);
  const float height = std::min(a[3], b[3]) - std::max(a[1], b[1]);
  if (width <= 0 || height <= 0) return 0;
  const float inter = width * height;
  return inter / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - inter);
}

// Of one image, in their order.
std::vector<Candidate> candidates_of(const double* boxes, const double* scores, Index entries, Index classes,
                                     const NmsSettings& settings) {
  std::vector<Candidate> all;
  for (Index entry = 0; entry < entries; ++entry) {
    const auto at = [&](Index i) { return static_cast<float>(boxes[4 * entry + i]); };
    const std::array box{std::min(at(0), at(2)), std::min(at(1), at(3)), std::max(at(0), at(2)),
                         std::max(at(1), at(3))};
    for (Index label = 0; label < classes; ++label) {
      const auto score = static_cast<float>(scores[entry * classes + label]);
      if (!(score > static_cast<float>(settings.score_threshold))) continue;
      if (settings.multi_label || all.empty() || all.back().entry != entry) {
        all.push_back({score, entry, label, box});
      } else if (score > all.back().score) {
        all.back() = {score, entry, label, box};
      }
    }
  }
  std::ranges::sort(all, {}, [](const Candidate& c) { return std::tuple(-c.score, c.entry, c.label); });
  return all;
}

}  // namespace

Arguments NmsSettings::arguments() const {
  Arguments given{{"iou_threshold", iou_threshold},
                  {"score_threshold", score_threshold},
                  {"max_detections", max_detections},
                  {"class_agnostic", class_agnostic},
                  {"multi_label", multi_label}};
  if (max_per_class) given.push_back({"max_per_class", *max_per_class});
  return given;
}

NmsSettings random_nms_settings(Random& random) {
  return {pick<double>(random, {0, 0.3, 0.45, 0.7, 1}),
          pick<double>(random, {0, 0.001, 0.25, 0.5, 0.9}),
          pick<Index>(random, {0, 1, 7, 300, 100'000, 100'000}),
          pick<std::optional<Index>>(random, {{}, {}, {}, 0, 1, 5, 40}),
          draw(random, 0, 2) == 0,
          draw(random, 0, 2) > 0};
}

Kept naive_nms(const Tensor& boxes, const Tensor& scores, const NmsSettings& settings) {
  const Index entries = scores.shape[1];
  const Index classes = scores.shape[2];
  const std::vector<double> corners = values_of(boxes);
  const std::vector<double> values = values_of(scores);
  std::vector<double> rows;
  Index images_cut = 0;
  for (Index image = 0; image < scores.shape[0]; ++image) {
    std::vector<Candidate> kept;
    for (const Candidate& next :
         candidates_of(corners.data() + image * entries * 4, values.data() + image * entries * classes,
                       entries, classes, settings)) {
      const auto removes = [&](const Candidate& earlier) {
        return (settings.class_agnostic || earlier.label == next.label) &&
               iou(earlier.box, next.box) > static_cast<float>(settings.iou_threshold);
      };
      if (std::ranges::none_of(kept, removes)) kept.push_back(next);
    }
    std::map<Index, Index> seen;
    Index listed = 0;
    for (const Candidate& c : kept) {
      if (++seen[c.label] > settings.max_per_class.value_or(entries) || listed == settings.max_detections)
        continue;
      ++listed;
      rows.insert(rows.end(), {static_cast<double>(image), c.box[0], c.box[1], c.box[2], c.box[3], c.score,
                               static_cast<double>(c.label), static_cast<double>(c.entry)});
    }
    images_cut += listed < std::ssize(kept) ? 1 : 0;
  }
  return {tensor_of(DType::f32, {std::ssize(rows) / 8, 8}, rows), images_cut};
}

Tensor clustered_boxes(Random& random, DType dtype, Index images, Index entries, Index crowd) {
  std::uniform_real_distribution<double> place(0, 600);
  std::uniform_real_distribution<double> size(10, 120);
  std::normal_distribution<double> jitter(0, 8);
  std::vector<std::array<double, 4>> objects(1 + entries / crowd);
  for (auto& object : objects) {
    object = {place(random), place(random), size(random), size(random)};
    object[2] += object[0];
    object[3] += object[1];
  }
  std::vector<double> values;
  for (Index i = 0; i < images * entries; ++i) {
    std::array<double, 4> box = pick(random, objects);
    for (double& corner : box) corner += jitter(random);
    if (draw(random, 0, 9) == 0) std::swap(box[0], box[2]);
    values.insert(values.end(), box.begin(), box.end());
  }
  return tensor_of(dtype, {images, entries, 4}, values);
}

Tensor sparse_scores(Random& random, DType dtype, const Dims& shape, double share, Index steps) {
  std::bernoulli_distribution is_set(share);
  std::vector<double> values(shape.product());
  for (double& value : values) {
    if (is_set(random)) value = static_cast<double>(draw(random, 1, steps)) / static_cast<double>(steps);
  }
  return tensor_of(dtype, shape, values);
}

}  // namespace foveal::test
