// What the two halves of NMS on a GPU hand over: one kernel lists candidates, and the next selects among
// them.
#pragma once

#include "ops/detection/nms/rule.hpp"

namespace foveal::nms {

/// From one image's count to the next. Atomics on one cache line would take turns.
inline constexpr Index count_pitch = 64;

/// One sample's. Each array has a part for each image.
struct CandidateLists {
  Output output;
  Index room;          // the keys of an image's part: enough for every candidate that there could be
  Key* keys;           // in no order
  int* counts;         // of keys
  Box* boxes;          // upright; set only for entries with a candidate
  int* kept_of_class;  // working memory; null without max_per_class
};

void select_on_gpu(Context& context, const Rule& rule, std::span<const CandidateLists> samples);

}  // namespace foveal::nms
