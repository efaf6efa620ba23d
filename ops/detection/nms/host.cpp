// NMS on the host: one thread takes an image from its scores to its detections.
#include <algorithm>
#include <functional>

#include "backends/host_loops.hpp"
#include "ops/detection/nms/host_screening.hpp"

namespace foveal::nms {
namespace {

// The kept boxes of each group, in blocks that one round of SIMD tests.
class KeptBoxes {
 public:
  void reset(int groups) {
    blocks_.clear();
    newest_.assign(groups, -1);
  }

  bool remove(const Rule& rule, int group, const Box& box) const {
    for (int at = newest_[group]; at >= 0; at = blocks_[at].older) {
      const auto& corners = blocks_[at].corners;
      int removers = 0;
#pragma GCC unroll 1
      for (int i = 0; i < Block::width; ++i)
        removers += rule.removes({{corners[0][i], corners[1][i], corners[2][i], corners[3][i]}}, box) ? 1 : 0;
      if (removers > 0) return true;
    }
    return false;
  }

  void add(int group, const Box& box) {
    int& at = newest_[group];
    if (at < 0 || blocks_[at].count == Block::width) {
      blocks_.push_back({.older = at});
      at = static_cast<int>(blocks_.size()) - 1;
    }
    Block& block = blocks_[at];
    for (int corner = 0; corner < 4; ++corner) block.corners[corner][block.count] = box[corner];
    ++block.count;
  }

 private:
  struct Block {
    static constexpr int width = 8;
    float corners[4][width]{};  // an unused place is a box without area, which removes nothing
    int count = 0;
    int older;
  };

  std::vector<Block> blocks_;
  std::vector<int> newest_;
};

// Each thread keeps its own, so a warm call allocates nothing.
struct Workspace {
  std::vector<Key> keys;
  KeptBoxes kept;
  std::vector<int> kept_of_class;
};

thread_local Workspace workspace;

void select(const Rule& rule, const Output& output, Index image, const Box* boxes) {
  auto& [keys, kept, kept_of_class] = workspace;
  kept.reset(rule.group_of(output.classes.value() - 1) + 1);
  kept_of_class.assign(output.classes.value(), 0);
  int listed = 0;
  bool was_cut = false;
  auto sorted_end = keys.begin();
  for (auto next = keys.begin(); next != keys.end() && !(was_cut && listed == output.capacity); ++next) {
    if (next == sorted_end) {
      // The list often fills early, so candidates are sorted only as they are needed, in growing parts.
      sorted_end += std::min(keys.end() - next, 1024 + 3 * (next - keys.begin()));
      std::nth_element(next, sorted_end, keys.end(), std::greater());
      std::sort(next, sorted_end, std::greater());
    }
    const int label = output.label_of(*next);
    const Box box = boxes[output.box_of(*next)];
    if (rule.is_closed(kept_of_class[label]) || kept.remove(rule, rule.group_of(label), box)) continue;
    kept.add(rule.group_of(label), box);
    if (kept_of_class[label]++ < rule.max_per_class && listed < output.capacity) {
      output.write(image, listed++, *next, box);
    } else {
      was_cut = true;
    }
  }
  output.close(image, listed, was_cut);
}

template <class Source>
struct HostImages {
  const Task<Source>* task;
  Rule rule;

  Index size() const { return task->output.images; }
  Index bytes() const { return size() * task->most_candidates * Index{sizeof(float)}; }

  void operator()(Index begin, Index end) const {
    HostScratch scratch;
    auto* boxes = scratch.take<Box>(task->output.entries);
    for (Index image = begin; image < end; ++image) {
      workspace.keys.clear();
      for (const Source& source : task->sources) collect(source, image, boxes);
      select(rule, task->output, image, boxes);
    }
  }

  void collect(const Source& source, Index image, Box* boxes) const {
    constexpr int run = 2048;
    std::vector<Key>& keys = workspace.keys;
    const auto reserve = [&keys](int count) {
      keys.resize(keys.size() + count);
      return &*(keys.end() - count);
    };
    HostScratch scratch;
    auto* blocks = scratch.take<Blocks>(run);
    for (int first = 0; first < source.entries(); first += run) {
      const int count = std::min(run, source.entries() - first);
      screen(source, image, first, rule.score_threshold, std::span(blocks, count));
      for_each_screened({blocks, blocks + count}, [&](int i) {
        const typename Source::Entry entry(source, image, first + i);
        const int box = source.first_entry() + first + i;
        if (list_candidates(rule, entry, box * task->output.classes.value(), 0, 1, reserve, blocks[i]))
          boxes[box] = upright(entry.box());
      });
    }
  }
};

}  // namespace

template <class Source>
void run_on_host(const Context& context, const Rule& rule, Tasks<Source> tasks) {
  PooledVector<HostImages<Source>> jobs;
  jobs.reserve(tasks.size());
  for (const Task<Source>& task : tasks) jobs.push_back({&task, rule});
  for_each_span<HostImages<Source>>(context, {"foveal::nms", "one task an image"}, jobs);
}

#define FOVEAL_INSTANTIATE(Source) template void run_on_host(const Context&, const Rule&, Tasks<Source>);
FOVEAL_FOR_NMS_SOURCES(FOVEAL_INSTANTIATE)

}  // namespace foveal::nms
