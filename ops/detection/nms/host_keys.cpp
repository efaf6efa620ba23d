#include "ops/detection/nms/host_keys.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "backends/host_loops.hpp"

namespace foveal::nms {

void Candidates::reset(const Rule& rule, const Output& output) {
  threshold_ = rule.score_threshold;
  multi_label_ = rule.multi_label;
  output_ = output;
  count_ = 0;
  if (!multi_label_) best_.assign(output.entries, 0);
}

void Candidates::make_room() {
  constexpr std::size_t least_keys = 2048;
  if (multi_label_ || keys_.empty()) return keys_.resize(std::max(2 * keys_.size(), least_keys));
  keep_best_of_each_box();
}

void Candidates::keep_best_of_each_box() {
  for (const Key key : std::span(keys_.data(), count_)) {
    Key& best = best_[output_.box_of(key)];
    best = std::max(best, key);
  }
  count_ = 0;
}

void Candidates::close() {
  if (!multi_label_ && !keys_.empty()) {
    keep_best_of_each_box();
    keys_.resize(std::max(keys_.size(), best_.size()));
    count_ = std::ranges::remove_copy(best_, keys_.begin(), Key{0}).out - keys_.begin();
  }
  given_ = 0;
  ends_.assign(1, count_);
}

std::span<const Key> Candidates::next() {
  if (given_ == count_) return {};
  while (ends_.back() - given_ > most_at_once) split(ends_.back());
  const std::span part(keys_.data() + given_, keys_.data() + ends_.back());
  given_ = ends_.back();
  ends_.pop_back();
  // After a split, few keys are out of place.
  for (auto next = part.begin(); next != part.end(); ++next) {
    const Key key = *next;
    auto to = next;
    for (; to != part.begin() && to[-1] < key; --to) *to = to[-1];
    *to = key;
  }
  return part;
}

// Deals the first part's keys into buckets of equal range, and makes parts of those. Keys differ, so there
// are at least two. Unlike a sort by comparisons, it has no branch that depends on a key.
void Candidates::split(Index end) {
  const std::span keys(keys_.data() + given_, keys_.data() + end);
  Key least = highest_of<Key>;
  Key most = 0;
  for (const Key key : keys) {
    least = std::min(least, key);
    most = std::max(most, key);
  }
  const int bucket_bits = std::min(static_cast<int>(std::bit_width(keys.size())) + 1, 11);
  const int shift = std::max(static_cast<int>(std::bit_width(most - least)) - bucket_bits, 0);
  const auto bucket_of = [=](Key key) { return static_cast<Index>((most - key) >> shift); };

  HostScratch scratch;
  const std::span unsorted(scratch.take<Key>(std::ssize(keys)), keys.size());
  const std::span starts(scratch.take<int>(bucket_of(least) + 1), bucket_of(least) + 1);
  std::ranges::copy(keys, unsorted.begin());
  std::ranges::fill(starts, 0);
  for (const Key key : unsorted) ++starts[bucket_of(key)];
  std::inclusive_scan(starts.begin(), starts.end(), starts.begin());
  for (const Key key : unsorted) keys[--starts[bucket_of(key)]] = key;

  // From the back, a part is as many whole buckets as `next` can give, or one that is larger.
  for (Index left = std::ssize(keys); left > most_at_once;) {
    const Index bucket = bucket_of(keys[left - most_at_once - 1]);
    left = starts[bucket == bucket_of(keys[left - 1]) ? bucket : bucket + 1];
    if (left > 0) ends_.push_back(given_ + left);
  }
}

}  // namespace foveal::nms
