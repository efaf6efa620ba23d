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
    const auto reserve = [&](int count) {
      return lists.keys + image * lists.room +
             Kokkos::atomic_fetch_add(lists.counts + image * count_pitch, count);
    };
    if (list_candidates(rule, entry, box * lists.output.classes.value(), static_cast<int>(item) & (lanes - 1),
                        lanes, reserve)) {
      lists.boxes[image * lists.output.entries + box] = upright(entry.box());
    }
  }
};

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
