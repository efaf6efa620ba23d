// The candidates of one image on the host: gathered in any order, and handed out from the best down.
#pragma once

#include <span>
#include <vector>

#include "ops/detection/nms/rule.hpp"

namespace foveal::nms {

class Candidates {
 public:
  /// The most keys that `next` gives.
  static constexpr int most_at_once = 32;

  void reset(const Rule& rule, const Output& output);

  int classes() const { return output_.classes.value(); }

  /// Room for `count` keys, all of which the caller writes.
  Key* reserve(int count) {
    Key* keys = room(count);
    count_ += count;
    return keys;
  }

  /// Adds the scores that pass the threshold, but for the first `skipped`. Their places are `step` apart.
  template <class Real, int Count>
  void add(const Real (&scores)[Count], int skipped, int place, int step) {
    Key keys[Count];
    int passes[Count];
#pragma GCC unroll 1
    for (int i = 0; i < Count; ++i) {
      keys[i] = key_of(static_cast<float>(scores[i]), place + i * step);
      passes[i] = (static_cast<float>(scores[i]) > threshold_ ? 1 : 0) & (i >= skipped ? 1 : 0);
    }
    Key* const first = room(Count);
    Key* next = first;
    for (int i = 0; i < Count; ++i) {
      *next = keys[i];
      next += passes[i];
    }
    count_ += next - first;
  }

  /// Ends the gathering.
  void close();

  /// The best keys that are left, in order; none at the end. The list of detections often fills early, so
  /// keys are sorted only as they are asked for.
  std::span<const Key> next();

 private:
  Key* room(int count) {
    if (count_ + count > std::ssize(keys_)) make_room();
    return keys_.data() + count_;
  }
  void make_room();
  void keep_best_of_each_box();
  void split(Index end);

  float threshold_ = 0;
  bool multi_label_ = true;
  Output output_{};
  std::vector<Key> keys_;
  Index count_ = 0;
  std::vector<Key> best_;  // of each box, without multi_label
  Index given_ = 0;
  std::vector<Index> ends_;  // of parts that are in order among themselves; the first part's is at the back
};

}  // namespace foveal::nms
