// NMS on a GPU, first half: all threads look through the scores and list each image's candidates.
#include "backends/gpu_loops.hpp"
#include "ops/detection/nms/gpu_lists.hpp"
#include "ops/detection/nms/head_entries.hpp"
#include "ops/detection/nms/score_rows.hpp"

namespace foveal::nms {
namespace {

struct ClearCounts {
  int* counts;
  Index length;

  Index size() const { return length; }
  FOVEAL_FUNCTION void operator()(Index i) const { counts[i] = 0; }
};

FOVEAL_FUNCTION Key* reserve_keys(const CandidateLists& lists, Index image, int count) {
  return lists.keys + image * lists.room +
         Kokkos::atomic_fetch_add(lists.counts + image * count_pitch, count);
}

template <class Source>
struct Collect {
  Source source;
  CandidateLists lists;
  Rule rule;
  int lane_bits;  // 1 << lane_bits threads share an entry's classes

  Index size() const { return lists.output.images * source.entries() << lane_bits; }

  FOVEAL_FUNCTION void operator()(Index item) const {
    const int lanes = 1 << lane_bits;
    const Index image = (item >> lane_bits) / source.entries();
    const auto number = static_cast<int>((item >> lane_bits) - image * source.entries());
    const typename Source::Entry entry(source, image, number);
    const int box = source.first_entry() + number;
    const auto reserve = [&](int count) { return reserve_keys(lists, image, count); };
    if (list_candidates(rule, entry, box * lists.output.classes.value(), static_cast<int>(item) & (lanes - 1),
                        lanes, reserve)) {
      lists.boxes[image * lists.output.entries + box] = upright(entry.box());
    }
  }
};

// Where an image's scores are one run of plain numbers, threads take it in aligned packs, and only the few
// that pass find out what they belong to.
template <class T>
struct CollectFromRun {
  static constexpr int width = pack_bytes / sizeof(T);
  static constexpr int depth = 2;

  ScoreRows<T> source;
  CandidateLists lists;
  float threshold;
  int count;        // of one image
  bool by_entries;  // an entry's classes lie side by side
  Divisor run;
  Divisor blocks;  // of one image

  static bool takes(const ScoreRows<T>& rows) {
    return rows.scoring == Scoring::plain && Index{rows.entry_count} * rows.classes < Index{1} << 30 &&
           ((rows.strides.channel == 1 && rows.strides.entry == rows.classes) ||
            (rows.strides.entry == 1 && rows.strides.channel == rows.entry_count));
  }

  CollectFromRun(const ScoreRows<T>& rows, const CandidateLists& its_lists, const Rule& rule)
      : source(rows),
        lists(its_lists),
        threshold(rule.score_threshold),
        count(rows.entry_count * rows.classes),
        by_entries(rows.strides.channel == 1),
        run(by_entries ? rows.classes : rows.entry_count),
        blocks(divide_up(count + width - 1, width * depth * team_threads)) {}

  Index size() const { return count == 0 ? 0 : lists.output.images * blocks.value() * team_threads; }

  static FOVEAL_FUNCTION float score_of(T stored) { return as_stored<T>(widen<RealOf<T>>(stored)); }

  // `passing` has a bit for each score from `first` on.
  FOVEAL_FUNCTION void list(Index image, const T* scores, int first, unsigned passing) const {
    int passed = 0;
    for (unsigned rest = passing; rest != 0; rest &= rest - 1) ++passed;
    Key* next = reserve_keys(lists, image, passed);
    FOVEAL_NO_UNROLL
    for (int at = first; passing != 0; passing >>= 1, ++at) {
      if ((passing & 1U) == 0) continue;
      const Divisor::Result place = run.divide(at);
      const int entry = by_entries ? place.quotient : place.remainder;
      const int label = by_entries ? place.remainder : place.quotient;
      const Box box = upright(source.boxes.at(image, entry));
      *next++ = key_of(score_of(scores[at]), entry * lists.output.classes.value() + label);
      lists.boxes[image * lists.output.entries + entry] = box;
    }
  }

  FOVEAL_FUNCTION void operator()(Index item) const {
    const auto thread = static_cast<int>(static_cast<std::uint64_t>(item) % team_threads);
    const Divisor::Result block =
        blocks.divide(static_cast<int>(static_cast<std::uint64_t>(item) / team_threads));
    const T* scores = source.values + block.quotient * source.strides.image;
    const int start = (block.remainder * depth * team_threads + thread) * width -
                      misalignment(scores, pack_bytes) / static_cast<int>(sizeof(T));
    // As words, so that narrow values are not taken apart while later loads wait.
    Pack<std::uint32_t, 4> words[depth]{};
    const auto is_whole = [&](int first) { return first >= 0 && first + width <= count; };
    FOVEAL_UNROLL
    for (int i = 0; i < depth; ++i) {
      const int first = start + i * team_threads * width;
      if (is_whole(first)) words[i] = load_pack<4>(reinterpret_cast<const std::uint32_t*>(scores + first));
    }
    FOVEAL_UNROLL
    for (int i = 0; i < depth; ++i) {
      const int first = start + i * team_threads * width;
      if (first >= count) return;
      auto pack = bits_as<Pack<T, width>>(words[i]);
      unsigned within = ~0U;
      if (!is_whole(first)) {
        FOVEAL_UNROLL
        for (int k = 0; k < width; ++k) {
          const int at = clamped(first + k, 0, count - 1);
          pack[k] = scores[at];
          within &= at == first + k ? ~0U : ~(1U << k);
        }
      }
      unsigned passing = 0;
      FOVEAL_UNROLL
      for (int k = 0; k < width; ++k) passing |= score_of(pack[k]) > threshold ? 1U << k : 0;
      if ((passing & within) != 0) list(block.quotient, scores, first, passing & within);
    }
  }
};

template <class Source>
bool collect_from_runs(Context& /*context*/, const Rule& /*rule*/, Tasks<Source> /*tasks*/,
                       std::span<const CandidateLists> /*samples*/) {
  return false;
}

template <class T>
bool collect_from_runs(Context& context, const Rule& rule, Tasks<ScoreRows<T>> tasks,
                       std::span<const CandidateLists> samples) {
  PooledVector<CollectFromRun<T>> jobs;
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    for (const ScoreRows<T>& source : tasks[i].sources) {
      if (!CollectFromRun<T>::takes(source) || (!rule.multi_label && source.classes > 1)) return false;
      jobs.emplace_back(source, samples[i], rule);
    }
  }
  if (!tunable("scores as one run", true)) return false;
  for_each_gpu_item<CollectFromRun<T>>(context, {"foveal::nms_collect", "an image's scores are one run"},
                                       jobs);
  return true;
}

// Gives the lists memory, which the result owns, and empties them.
Buffer prepare(Context& context, const Rule& rule, std::span<CandidateLists> samples) {
  Index images = 0;
  Index boxes = 0;
  Index keys = 0;
  Index tallies = 0;
  const auto tallies_of = [&](const Output& output) {
    return rule.max_per_class == Rule::no_limit ? 0 : output.images * output.classes.value();
  };
  for (const CandidateLists& lists : samples) {
    images += lists.output.images;
    boxes += lists.output.images * lists.output.entries;
    keys += lists.output.images * lists.room;
    tallies += tallies_of(lists.output);
  }
  Buffer block = context.allocate(boxes * Index{sizeof(Box)} + keys * Index{sizeof(Key)} +
                                  (images * count_pitch + tallies) * Index{sizeof(int)});
  auto* next_box = static_cast<Box*>(block.get());
  auto* next_key = reinterpret_cast<Key*>(next_box + boxes);
  auto* next_count = reinterpret_cast<int*>(next_key + keys);
  int* next_tally = next_count + images * count_pitch;
  const ClearCounts clear{next_count, images * count_pitch + tallies};
  for (CandidateLists& lists : samples) {
    const Output& output = lists.output;
    lists.boxes = std::exchange(next_box, next_box + output.images * output.entries);
    lists.keys = std::exchange(next_key, next_key + output.images * lists.room);
    lists.counts = std::exchange(next_count, next_count + output.images * count_pitch);
    if (tallies > 0) lists.kept_of_class = std::exchange(next_tally, next_tally + tallies_of(output));
  }
  for_each_gpu_item<ClearCounts>(context, {"foveal::nms_clear", "one count an image"}, {&clear, 1});
  return block;
}

}  // namespace

template <class Source>
void run_on_gpu(Context& context, const Rule& rule, Tasks<Source> tasks) {
  PooledVector<CandidateLists> samples;
  samples.reserve(tasks.size());
  for (const Task<Source>& task : tasks)
    samples.push_back({task.output, task.most_candidates, nullptr, nullptr, nullptr, nullptr});
  const Buffer memory = prepare(context, rule, samples);

  if (collect_from_runs(context, rule, tasks, samples)) return select_on_gpu(context, rule, samples);
  PooledVector<Collect<Source>> jobs;
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    for (const Source& source : tasks[i].sources) {
      // Neighbouring threads should read neighbouring scores.
      const bool shares =
          source.has_adjacent_classes() && rule.multi_label && tasks[i].output.classes.value() >= 32;
      jobs.push_back({source, samples[i], rule, shares ? 3 : 0});
    }
  }
  for_each_gpu_item<Collect<Source>>(context, {"foveal::nms_collect", "each entry stands alone"}, jobs);
  select_on_gpu(context, rule, samples);
}

#define FOVEAL_INSTANTIATE(Source) template void run_on_gpu(Context&, const Rule&, Tasks<Source>);
FOVEAL_FOR_NMS_SOURCES(FOVEAL_INSTANTIATE)

}  // namespace foveal::nms
