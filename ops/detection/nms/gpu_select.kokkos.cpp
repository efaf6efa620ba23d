// NMS on a GPU, second half: one team takes an image's candidates to its detections, in rounds.
//
// A round takes the best of the candidates that are left, as many as the team has threads at most, and
// settles them among themselves in scratch. Those that it keeps then strike out what they remove from the
// list. So a round's best candidate is always kept, and no round needs to know of an earlier one.
#include "backends/gpu_loops.hpp"
#include "ops/detection/nms/gpu_lists.hpp"

namespace foveal::nms {
namespace {

constexpr int threads = 1024;
constexpr int bin_bits = 10;  // one bin a thread
constexpr int bins_in_sum = 32;

enum class Verdict : std::uint8_t { open, removed, kept };

struct Scratch {
  // The round's candidates, by group and then best first.
  Box boxes[threads];
  Key keys[threads];
  int groups[threads];
  std::int16_t cursors[threads];  // the next earlier candidate that each has to look at
  Verdict verdicts[threads];
  Verdict next_verdicts[threads];
  std::int16_t kept[threads];  // the places of the kept ones, rising
  bool listed[threads];        // of each in `kept`: whether max_per_class lets it through

  int bins[threads];
  int sums[threads / bins_in_sum];
  int whole_bins;  // that fit the round
  int counter;
};
static_assert(sizeof(Scratch) <= most_scratch_bytes);

class ImageSelection {
 public:
  FOVEAL_FUNCTION ImageSelection(const Team<threads>& team, const Rule& rule, const CandidateLists& lists,
                                 int image)
      : team_(team),
        rule_(rule),
        output_(lists.output),
        scratch_(*team.scratch<Scratch>()),
        image_(image),
        keys_(lists.keys + image * lists.room),
        length_(lists.counts[image * count_pitch]),
        boxes_(lists.boxes + Index{image} * lists.output.entries),
        kept_of_class_(lists.kept_of_class == nullptr
                           ? nullptr
                           : lists.kept_of_class + Index{image} * lists.output.classes.value()) {}

  FOVEAL_FUNCTION void run() const {
    int listed = 0;
    bool was_cut = false;
    Key highest = ~Key{0};
    for (int left = length_; left > 0;) {
      const Key lowest = left <= threads ? 1 : lowest_of_round(highest);
      highest = lowest - 1;
      const int taken = take(lowest);
      sort(taken);
      settle(taken);
      const int kept = gather_kept(taken);
      const int written = lesser(write(kept, listed), output_.capacity - listed);
      listed += written;
      was_cut = was_cut || written < kept;
      left = left == taken || (was_cut && listed == output_.capacity) ? 0 : strike_out(kept);
    }
    team_.each_thread([&](int thread) { output_.close(image_, listed, was_cut, thread, threads); });
  }

 private:
  // Calls `body(i)` for each i below `count`, and waits for the team.
  template <class Body>
  FOVEAL_FUNCTION void each(int count, const Body& body) const {
    team_.each_thread([&](int thread) {
      for (auto i = static_cast<unsigned>(thread); i < static_cast<unsigned>(count); i += threads)
        body(static_cast<int>(i));
    });
    team_.barrier();
  }

  // The same, giving how often `body` called `next`.
  template <class Body>
  FOVEAL_FUNCTION int counted(int count, const Body& body) const {
    team_.barrier();  // every thread has read the last count
    each(1, [&](int) { scratch_.counter = 0; });
    each(count, body);
    return scratch_.counter;
  }
  FOVEAL_FUNCTION int next() const { return Kokkos::atomic_fetch_add(&scratch_.counter, 1); }

  // A key from which up to `highest` the list has between half a round and a whole one. It narrows a
  // histogram down to the bin that does not fit; keys are distinct, so that ends.
  FOVEAL_FUNCTION Key lowest_of_round(Key highest) const {
    int room = threads;
    int shift = 0;
    for (Key span = (highest - key_of(rule_.score_threshold, highest_of<int>)) >> bin_bits; span != 0;
         span >>= 1)
      ++shift;
    for (;; shift = greater(shift - bin_bits, 0)) {
      each(threads, [&](int bin) { scratch_.bins[bin] = 0; });
      each(length_, [&](int i) {
        const Key key = keys_[i];
        const Key bin = (highest - key) >> shift;
        if (key != 0 && key <= highest && bin < threads) Kokkos::atomic_fetch_add(&scratch_.bins[bin], 1);
      });
      room -= fit_bins(room);
      highest -= static_cast<Key>(scratch_.whole_bins) << shift;
      if (room <= threads / 2) return highest + 1;
    }
  }

  // Finds how many bins from the first hold at most `room` keys together, and gives their keys' number.
  FOVEAL_FUNCTION int fit_bins(int room) const {
    each(threads / bins_in_sum, [&](int part) {
      int sum = 0;
      // Each thread starts at another bin, and so in another bank.
      for (int i = 0; i < bins_in_sum; ++i)
        sum += scratch_.bins[part * bins_in_sum + (i + part) % bins_in_sum];
      scratch_.sums[part] = sum;
    });
    each(1, [&](int) {
      int bin = 0;
      int total = 0;
      for (; bin < threads && total + scratch_.sums[bin / bins_in_sum] <= room; bin += bins_in_sum)
        total += scratch_.sums[bin / bins_in_sum];
      for (; bin < threads && total + scratch_.bins[bin] <= room; ++bin) total += scratch_.bins[bin];
      scratch_.whole_bins = bin;
      scratch_.counter = total;
    });
    return scratch_.counter;
  }

  // Moves the keys from `lowest` up out of the list.
  FOVEAL_FUNCTION int take(Key lowest) const {
    return counted(length_, [&](int i) {
      const Key key = keys_[i];
      if (key < lowest) return;
      keys_[i] = 0;
      const int place = next();
      scratch_.keys[place] = key;
      scratch_.groups[place] = rule_.group_of(output_.label_of(key));
    });
  }

  // A bitonic sort in which every step sorts the same way, so that places past the end need no padding.
  FOVEAL_FUNCTION void sort(int count) const {
    for (int run = 1; run < count; run *= 2) {
      for (int gap = run; gap > 0; gap /= 2) {
        each(lesser(count, threads / 2), [&](int pair) {
          const int a = 2 * pair - (pair & (gap - 1));
          const int b = a ^ (gap == run ? 2 * gap - 1 : gap);
          if (b >= count) return;
          const Key keys[2]{scratch_.keys[a], scratch_.keys[b]};
          const int groups[2]{scratch_.groups[a], scratch_.groups[b]};
          if (groups[0] < groups[1] || (groups[0] == groups[1] && keys[0] > keys[1])) return;
          scratch_.keys[a] = keys[1];
          scratch_.keys[b] = keys[0];
          scratch_.groups[a] = groups[1];
          scratch_.groups[b] = groups[0];
        });
      }
    }
  }

  // The first of `count` places, which `place_of` gives in rising order, whose group is not below `group`.
  template <class PlaceOf>
  FOVEAL_FUNCTION int first_of_group(int group, int count, const PlaceOf& place_of) const {
    int first = 0;
    while (first < count) {
      const int middle = (first + count) / 2;
      if (scratch_.groups[place_of(middle)] < group) {
        first = middle + 1;
      } else {
        count = middle;
      }
    }
    return first;
  }

  // Each candidate looks through the better ones of its group, and waits at one that would remove it if kept.
  FOVEAL_FUNCTION void settle(int count) const {
    each(count, [&](int i) {
      scratch_.boxes[i] = boxes_[output_.box_of(scratch_.keys[i])];
      scratch_.cursors[i] =
          static_cast<std::int16_t>(first_of_group(scratch_.groups[i], i, [](int k) { return k; }));
      scratch_.verdicts[i] = Verdict::open;
    });
    for (int waiting = count; waiting > 0;) {
      waiting = counted(count, [&](int i) {
        if (scratch_.verdicts[i] != Verdict::open) return;
        const Box box = scratch_.boxes[i];
        int other = scratch_.cursors[i];
        while (other < i &&
               (scratch_.verdicts[other] == Verdict::removed || !rule_.removes(scratch_.boxes[other], box)))
          ++other;
        scratch_.cursors[i] = static_cast<std::int16_t>(other);
        const bool waits = other < i && scratch_.verdicts[other] == Verdict::open;
        scratch_.next_verdicts[i] = waits ? Verdict::open : (other < i ? Verdict::removed : Verdict::kept);
        if (waits) next();
      });
      each(count, [&](int i) { scratch_.verdicts[i] = scratch_.next_verdicts[i]; });
    }
  }

  FOVEAL_FUNCTION int gather_kept(int count) const {
    const auto kept_among = [&](int begin, int end) {
      int kept = 0;
      for (int i = begin; i < end; ++i) kept += scratch_.verdicts[i] == Verdict::kept ? 1 : 0;
      return kept;
    };
    each(divide_up(count, bins_in_sum), [&](int part) {
      scratch_.sums[part] = kept_among(part * bins_in_sum, lesser((part + 1) * bins_in_sum, count));
    });
    return counted(count, [&](int i) {
      if (scratch_.verdicts[i] != Verdict::kept) return;
      int place = kept_among(i - i % bins_in_sum, i);
      for (int part = 0; part < i / bins_in_sum; ++part) place += scratch_.sums[part];
      scratch_.kept[place] = static_cast<std::int16_t>(i);
      next();
    });
  }

  // Writes the kept ones from row `first_row` on, best first, as far as there is room. Gives the number of
  // those that max_per_class lets through.
  FOVEAL_FUNCTION int write(int kept, int first_row) const {
    const auto key_at = [&](int i) { return scratch_.keys[scratch_.kept[i]]; };
    each(kept, [&](int i) {
      int earlier = 0;
      if (kept_of_class_ != nullptr) {
        const Key key = key_at(i);
        const int label = output_.label_of(key);
        earlier = kept_of_class_[label];
        for (int k = 0; k < kept; ++k)
          earlier += key_at(k) > key && output_.label_of(key_at(k)) == label ? 1 : 0;
      }
      scratch_.listed[i] = earlier < rule_.max_per_class;
    });
    return counted(kept, [&](int i) {
      const Key key = key_at(i);
      if (kept_of_class_ != nullptr) Kokkos::atomic_fetch_add(kept_of_class_ + output_.label_of(key), 1);
      if (!scratch_.listed[i]) return;
      next();
      int row = first_row;
      for (int k = 0; k < kept; ++k) row += (scratch_.listed[k] ? 1 : 0) & (key_at(k) > key ? 1 : 0);
      if (row < output_.capacity) output_.write(image_, row, key, scratch_.boxes[scratch_.kept[i]]);
    });
  }

  // Gives the number of candidates that are left.
  FOVEAL_FUNCTION int strike_out(int kept) const {
    const auto place_of = [&](int k) -> int { return scratch_.kept[k]; };
    return counted(length_, [&](int i) {
      const Key key = keys_[i];
      if (key == 0) return;
      const int label = output_.label_of(key);
      const int group = rule_.group_of(label);
      const Box box = boxes_[output_.box_of(key)];
      bool goes = kept_of_class_ != nullptr && rule_.is_closed(kept_of_class_[label]);
      for (int k = first_of_group(group, kept, place_of);
           !goes && k < kept && scratch_.groups[place_of(k)] == group; ++k)
        goes = rule_.removes(scratch_.boxes[place_of(k)], box);
      if (goes) {
        keys_[i] = 0;
      } else {
        next();
      }
    });
  }

  const Team<threads>& team_;
  const Rule& rule_;
  const Output& output_;
  Scratch& scratch_;
  int image_;
  Key* keys_;  // 0 once taken or struck out
  int length_;
  const Box* boxes_;
  int* kept_of_class_;
};

struct Select {
  CandidateLists lists;
  Rule rule;

  Index size() const { return lists.output.images; }
  FOVEAL_FUNCTION void operator()(const Team<threads>& team, int image) const {
    ImageSelection(team, rule, lists, image).run();
  }
};

}  // namespace

void select_on_gpu(Context& context, const Rule& rule, std::span<const CandidateLists> samples) {
  PooledVector<Select> jobs;
  jobs.reserve(samples.size());
  for (const CandidateLists& lists : samples) jobs.push_back({lists, rule});
  for_each_gpu_team<threads, 1, Select>(context, {"foveal::nms_select", "one team an image"}, jobs,
                                        sizeof(Scratch));
}

}  // namespace foveal::nms
